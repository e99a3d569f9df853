"""The service's own log. It tells of turns and faults; what people and agents say is in the store."""

import logging
import os
import re
import sys
from contextlib import suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path

from longwatch.errors import Invalid
from longwatch.home import Home
from longwatch.secrets import read_secrets
from longwatch.text import printable, storable

_FILE_BYTES = 2 * 2**20
_OLDER_FILES = 4
_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD", re.IGNORECASE)
_SHORTEST_SECRET = 8  # a value such as "1" would blot out every digit
_CREDENTIAL = re.compile(
    r"(?<=://)[^/\s]+(?=@)|(?<=Bearer )\S+"
    r"|(?:(?<=code=)|(?<=key=)|(?<=ticket=)|(?<=token=)|(?<=password=))[^&\s]+"
)


class Discreet(logging.Formatter):
    """Blots out secrets, which an error from a library or a host may quote."""

    def __init__(self, home: Home) -> None:
        super().__init__("%(asctime)s %(levelname)s %(message)s")
        self._home = home
        self._secrets = {value for name, value in os.environ.items() if _SECRET_NAME.search(name)}

    def format(self, record: logging.LogRecord) -> str:
        with suppress(Invalid, OSError):
            self._secrets |= set(read_secrets(self._home).values())
        text = super().format(record)
        for secret in sorted(self._secrets, key=len, reverse=True):
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, "[hidden]")
        return printable(storable(_CREDENTIAL.sub("[hidden]", text)))


class _File(RotatingFileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """Drop the line if the disk is full. The default would print a traceback for each one."""
        if not isinstance(sys.exception(), OSError):
            super().handleError(record)


def start_logging(home: Home, to_terminal: bool) -> Path:
    home.logs.mkdir(mode=0o700, exist_ok=True)
    path, formatter = home.logs / "serve.log", Discreet(home)
    file = _File(path, maxBytes=_FILE_BYTES, backupCount=_OLDER_FILES, encoding="utf-8")
    terminal = logging.StreamHandler()
    terminal.setLevel(logging.WARNING)
    for handler in (file, terminal) if to_terminal else (file,):
        handler.setFormatter(formatter)
        logging.getLogger().addHandler(handler)
    logging.getLogger("longwatch").setLevel(logging.INFO)
    return path
