"""Backups: JSON Lines that either database can write and read. docs/backups.md gives the format."""

import hashlib
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import BinaryIO, Literal, TypeVar

import msgspec
from msgspec import Struct

from longwatch.errors import Code, Conflict, Invalid, NotFound, Unavailable
from longwatch.home import Home
from longwatch.store import schema
from longwatch.store.database import Store
from longwatch.store.tables import Meter, Progress, Table, Values, clear, count_rows, rows_of, tables_of
from longwatch.store.transaction import Connection, Transaction
from longwatch.texts import Phrase

T = TypeVar("T")
_encode = msgspec.json.Encoder().encode
_CHUNK = 2**20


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


def back_up(store: Store, file: Path, progress: Progress | None = None) -> Backup:
    """A copy of one moment. Writers carry on meanwhile."""
    with store.transaction(write=False) as tx:
        return write_backup(tx.connection, schema.VERSION, file, progress)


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
        out.write(_last_line(checksum.hexdigest()))
        size = out.tell()
    return Backup(str(file), version, header.created, header.rows, size, checksum.hexdigest())


def verify(file: Path, progress: Progress | None = None) -> Backup:
    with _open(file) as source:
        return _verify(file, source, progress)


def restore(
    store: Store, file: Path, settle: Callable[[Transaction], T], progress: Progress | None = None
) -> tuple[Backup, T]:
    """Fill an empty store, whole or not at all. `settle` sees it before anybody else does."""
    with _open(file) as source:
        backup = _verify(file, source, progress)
        with store.connection() as connection:
            version, fence, now = connection.begin(write=True)
            if fence:
                raise Unavailable(Code.STORE_MOVED, fence)
            clear(
                store.backend, connection, version, "restore into a new LONGWATCH_HOME or an empty database"
            )
            schema.migrate(store.backend, connection, 0, backup.format)
            meter = Meter(progress, "Restoring", backup.rows)
            for table, rows in _sections(file, source, tables_of(backup.format)):
                connection.load(table.table, table.columns, meter.over(rows))
            schema.migrate(store.backend, connection, backup.format, schema.VERSION)
            settled = settle(Transaction(connection, now))
            connection.commit(wake=True)
    return backup, settled


@contextmanager
def _new_file(file: Path) -> Iterator[BinaryIO]:
    """It has mode 0600, and is named only once it is whole: by a link, which replaces nothing."""
    taken = Conflict(
        Code.EXISTS, "{} exists already, and a backup never overwrites; choose another name", file
    )
    if os.path.lexists(file):
        raise taken
    if file.name.endswith(("-wal", "-shm", "-journal")):
        message = "SQLite would take {} for a file of its own; choose another name"
        raise Invalid(Code.BAD_NAME, message, file.name)
    try:
        with tempfile.NamedTemporaryFile(dir=file.parent, prefix=".longwatch-", suffix=".partial") as draft:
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


def _open(file: Path) -> BinaryIO:
    if not file.is_file():
        raise NotFound(Code.NOT_FOUND, "there is no file {}; check the path", file)
    return file.open("rb")


def _last_line(checksum: str) -> bytes:
    return _encode({"sha256": checksum}) + b"\n"


def _verify(file: Path, source: BinaryIO, progress: Progress | None) -> Backup:
    try:
        header = msgspec.json.decode(source.readline(1000), type=Header)
    except (msgspec.DecodeError, UnicodeError):
        cause = Phrase("{} is not a longwatch backup, or its start is damaged", file)
        raise Invalid(Code.BAD_BACKUP, "{}; unpack it if it is compressed, or use another", cause) from None
    size, checksum = os.fstat(source.fileno()).st_size, hashlib.sha256()
    covered = size - len(_last_line(checksum.hexdigest()))
    source.seek(0)
    while chunk := source.read(max(0, min(_CHUNK, covered - source.tell()))):
        checksum.update(chunk)
        if progress:
            progress("Verifying", source.tell(), covered)
    if source.read() != _last_line(checksum.hexdigest()):
        message = "{} is damaged or cut short (its checksum is wrong); use another"
        raise Invalid(Code.BAD_BACKUP, message, file)
    if header.format > schema.VERSION:
        raise Unavailable(Code.NEWER_BACKUP, "{} was written by a newer longwatch; upgrade this one", file)
    return Backup(str(file), header.format, header.created, header.rows, size, checksum.hexdigest())


def _sections(
    file: Path, source: BinaryIO, tables: Sequence[Table]
) -> Iterator[tuple[Section, Iterator[Values]]]:
    """Names go into SQL, so only those of the backup's format pass."""
    source.seek(0)
    source.readline()
    decode = msgspec.json.Decoder().decode
    for table in tables:
        try:
            section = msgspec.json.decode(source.readline(), type=Section)
        except msgspec.DecodeError:
            section = None
        if section is None or (section.table, section.columns) != (table.name, table.columns):
            cause = Phrase("{} does not hold the table {} as its format has it", file, table.name)
            raise Invalid(Code.BAD_BACKUP, "{}; restore it with the longwatch that wrote it", cause)
        yield section, map(decode, islice(source, section.rows))
