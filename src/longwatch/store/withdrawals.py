"""A note, outside the store, of each grant that this machine took back. A restore would give them again."""

import os
from collections.abc import Iterable
from contextlib import suppress

import msgspec

from longwatch.home import Home

_FILE = "withdrawn.jsonl"
Grant = tuple[str, ...]  # its kind, and what names it


def note_withdrawals(home: Home, at: float, grants: Iterable[Grant]) -> None:
    """A full disk must not stop a withdrawal. It may cut a line short, so each starts anew."""
    with suppress(OSError), (home.state / _FILE).open("ab") as file:
        file.write(b"".join(b"\n" + msgspec.json.encode((at, grant)) for grant in grants))
        file.flush()
        os.fsync(file.fileno())


def withdrawals(home: Home) -> list[tuple[float, Grant]]:
    found, file = [], home.state / _FILE
    for line in file.read_bytes().splitlines() if file.exists() else ():
        with suppress(msgspec.DecodeError, UnicodeError):
            found.append(msgspec.json.decode(line, type=tuple[float, Grant]))
    return found
