"""Writing a backup from a connection, as an upgrade must. docs/reference/backups.md gives the format."""

import fcntl
import hashlib
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Literal

import msgspec
from msgspec import Struct

from longwatch.errors import Code, Conflict, Invalid, Unavailable
from longwatch.home import Home
from longwatch.store.tables import Meter, Progress, count_rows, rows_of, tables_of
from longwatch.store.transaction import Connection
from longwatch.texts import Phrase

_encode = msgspec.json.Encoder().encode


class Header(Struct, frozen=True):
    longwatch: Literal["backup"]
    format: int
    created: float
    rows: int


class Section(Struct, frozen=True):
    table: str
    columns: tuple[str, ...]
    rows: int


class Backup(Struct, frozen=True):
    file: str
    format: int
    created: float
    rows: int
    bytes: int
    sha256: str


def automatic_name(home: Home, occasion: str) -> Path:
    folder = home.state / "backups"
    folder.mkdir(exist_ok=True)
    return folder / f"{time.strftime('%Y%m%d-%H%M%S')}-{occasion}-{os.urandom(2).hex()}.jsonl"


def write_backup(
    connection: Connection, version: int, file: Path, progress: Progress | None = None
) -> Backup:
    tables, checksum = tables_of(version), hashlib.sha256()
    counts = [count_rows(connection, [table]) for table in tables]
    header = Header("backup", version, time.time(), sum(counts))
    meter = Meter(progress, "Backing up", header.rows)
    with _new_file(file) as out:

        def write(line: object) -> None:
            data = _encode(line) + b"\n"
            checksum.update(data)
            out.write(data)

        write(header)
        for table, count in zip(tables, counts, strict=True):
            write(Section(table.name, table.columns, count))
            with rows_of(connection, table) as rows:
                for row in meter.over(rows):
                    write(row)
        out.write(last_line(checksum.hexdigest()))
        size = out.tell()
    return Backup(str(file), version, header.created, header.rows, size, checksum.hexdigest())


@contextmanager
def _new_file(file: Path) -> Iterator[BinaryIO]:
    """Create a file of mode 0600 that gets its name only once it is whole, and replaces nothing."""
    taken = Conflict(
        Code.EXISTS, "{} exists already, and a backup never overwrites; choose another name", file
    )
    if os.path.lexists(file):
        raise taken
    if file.name.endswith(("-wal", "-shm", "-journal")):
        message = "SQLite would take {} for a file of its own; choose another name"
        raise Invalid(Code.BAD_NAME, message, file.name)
    try:
        _remove_dead_drafts(file.parent)
        with tempfile.NamedTemporaryFile(dir=file.parent, prefix=".longwatch-", suffix=".partial") as draft:
            with suppress(OSError):  # where there are no locks, no draft is taken for dead either
                fcntl.flock(draft, fcntl.LOCK_EX)
            yield draft.file  # type: ignore[misc]
            draft.flush()
            os.fsync(draft.fileno())
            os.link(draft.name, file)
        folder = os.open(file.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
    except FileExistsError:
        raise taken from None
    except OSError as error:
        cause = Phrase("can't write {} ({})", file, error.strerror)
        raise Unavailable(Code.NOT_WRITTEN, "{}; check its folder and the free disk space", cause) from None


def _remove_dead_drafts(folder: Path) -> None:
    """Free the room that killed backups took. A live draft is locked before anything is written to it."""
    for path in folder.glob(".longwatch-????????.partial"):
        with suppress(OSError):
            if path.is_file() and path.stat().st_size:
                with path.open("rb") as draft:
                    fcntl.flock(draft, fcntl.LOCK_SH | fcntl.LOCK_NB)
                    path.unlink()


def last_line(checksum: str) -> bytes:
    return _encode({"sha256": checksum}) + b"\n"
