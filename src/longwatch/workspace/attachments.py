"""Files that come and go with a conversation's messages."""

import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from longwatch.errors import Code, Invalid
from longwatch.home import Home
from longwatch.text import one_line, printable, storable

ATTACHMENT_LIMIT = 100 * 2**20
_IMAGES = (".png", ".jpg", ".jpeg", ".gif", ".webp")


class Incoming:
    def __init__(self, path: Path, file: BinaryIO) -> None:
        self.path = path
        self._file = file

    def write(self, chunk: bytes) -> int:
        require_size(self.path.name, self._file.tell() + len(chunk))
        return self._file.write(chunk)


def require_size(name: str, size: int) -> None:
    if size > ATTACHMENT_LIMIT:
        raise Invalid(Code.TOO_LARGE, "{} is over the limit of 100 MB; send a smaller file", one_line(name))


@contextmanager
def receiving(home: Home, conversation: str, name: str) -> Iterator[Incoming]:
    """Stream a file in, under a harmless form of its name. On any error nothing is left."""
    folder = Path(tempfile.mkdtemp(prefix="", dir=home.attachments(conversation)))
    name = re.sub(r"[/\\\s]", "_", printable(storable(name))).lstrip("-")
    name = name if name.strip(".") else "file"
    path = folder / name.encode()[-200:].decode(errors="ignore")
    try:
        with path.open("xb") as file:
            yield Incoming(path, file)
    except BaseException:
        shutil.rmtree(folder)
        raise


def attach(home: Home, conversation: str, name: str, source: BinaryIO) -> str:
    with receiving(home, conversation, name) as incoming:
        shutil.copyfileobj(source, incoming)
    return str(incoming.path)


def is_image(path: str) -> bool:
    return path.lower().endswith(_IMAGES)
