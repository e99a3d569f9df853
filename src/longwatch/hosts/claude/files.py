"""Read, Edit and Write for a turn that has a layer. Claude Code's own would use the owner's folder instead.

They take the same names and arguments, and open files only by a command in the turn's sandbox.
"""

import asyncio
import base64
import mimetypes
import os
import shlex
from pathlib import Path

import msgspec
from msgspec import Struct

from longwatch.hosts.claude.shell import run_in_shell
from longwatch.hosts.pipe import Json
from longwatch.hosts.protocol import Tool

_LARGEST = 16 * 2**20  # bytes in a file that is read or edited
_LARGEST_IMAGE = 3 * 2**20  # the API takes 5 MB, once in base 64
_LINES, _WIDTH, _SHOWN = 2000, 2000, 40_000
_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")


class Read(Struct, frozen=True):
    """Read a text file, with numbered lines, or look at an image. offset is the first line, from 1."""

    file_path: str
    offset: int = 1
    limit: int = _LINES


class Edit(Struct, frozen=True):
    """Replace old_string in a file with new_string. It must match exactly, without the line numbers that Read
    adds, and only once unless replace_all is set."""

    file_path: str
    old_string: str
    new_string: str
    replace_all: bool = False


class Write(Struct, frozen=True):
    """Create a file, with any missing folders, or replace all that it holds."""

    file_path: str
    content: str


_KINDS: dict[str, type[Read | Edit | Write]] = {kind.__name__: kind for kind in (Read, Edit, Write)}
NAMES = tuple(_KINDS)


class _Failed(Exception):
    """A tool call is not carried out. The message is for the agent."""


class FileTools:
    def __init__(self, private: Path) -> None:
        self._private = private
        self._one = asyncio.Lock()  # an edit reads and then writes

    @property
    def tools(self) -> list[Tool]:
        schemas = {name: msgspec.json.schema(kind)["$defs"][name] for name, kind in _KINDS.items()}
        return [Tool(name, " ".join(each.pop("description").split()), each) for name, each in schemas.items()]

    async def call(self, name: str, arguments: Json) -> Json:
        """Run a file tool, and give its result in MCP's form."""
        try:
            request = msgspec.convert(arguments, _KINDS[name], strict=False)
            async with self._one:
                return {"content": [await asyncio.to_thread(self._do, request)]}
        except (_Failed, OSError, ValueError, msgspec.ValidationError) as error:
            return {"content": [_text(str(error))], "is_error": True}

    def _do(self, request: Read | Edit | Write) -> Json:
        path = os.path.expanduser(request.file_path)
        match request:
            case Read():
                return _shown(request, self._read(path))
            case Edit(old_string=old) if old or self._run('test -s "$f"; echo $?', path) == b"0\n":
                self._write(path, _edited(request, self._read(path)))
            case Edit(new_string=content) | Write(content=content):
                self._write(path, content.encode())
        return _text(f"{path} has been written.")

    def _read(self, path: str) -> bytes:
        data = self._run(
            f'test -f "$f" || {{ echo "$f is not a file" >&2; exit 1; }}; head -c {_LARGEST + 1} <"$f"', path
        )
        if len(data) > _LARGEST:
            raise _Failed(f"{path} is too large for this tool; use Bash.")
        return data

    def _write(self, path: str, data: bytes) -> None:
        self._run('mkdir -p -- "$(dirname -- "$f")" && cat <&1 >"$f"', path, data)

    def _run(self, script: str, path: str, data: bytes = b"") -> bytes:
        status, output, errors = run_in_shell(self._private, f"f={shlex.quote(path)}; {script}", data)
        if status:
            raise _Failed(errors.decode(errors="replace").strip() or "The sandbox has ended.")
        return output


def _shown(request: Read, data: bytes) -> Json:
    if (kind := mimetypes.guess_type(request.file_path)[0]) in _IMAGES and len(data) <= _LARGEST_IMAGE:
        return {"type": "image", "mimeType": kind, "data": base64.b64encode(data).decode()}
    if b"\0" in data[:8000]:
        raise _Failed(f"{request.file_path} is not text; look at it with Bash.")
    lines = data.decode(errors="replace").removesuffix("\n").split("\n") if data else []
    first, shown, size = max(request.offset, 1), list[str](), 0
    for number, line in enumerate(lines[first - 1 :][: max(request.limit, 1)], first):
        shown.append(f"{number}\t{line.removesuffix(chr(13))[:_WIDTH]}")
        if (size := size + len(shown[-1])) > _SHOWN:
            break
    if not shown or first + len(shown) <= len(lines):
        shown.append(f"[The file has {len(lines):,} lines.]")
    return _text("\n".join(shown))


def _edited(request: Edit, data: bytes) -> bytes:
    old, new = request.old_string.encode(), request.new_string.encode()
    if b"\r\n" in data and b"\r" not in old + new and old.replace(b"\n", b"\r\n") in data:
        old, new = old.replace(b"\n", b"\r\n"), new.replace(b"\n", b"\r\n")
    if not (count := data.count(old) if old else 0):
        raise _Failed("old_string is not in the file. Read it again, and copy the text exactly.")
    if count > 1 and not request.replace_all:
        raise _Failed(
            f"old_string is in the file {count} times. Add more of its context, or set replace_all."
        )
    return data.replace(old, new)


def _text(text: str) -> Json:
    return {"type": "text", "text": text}
