"""Backing a store up, verifying a backup, and restoring one."""

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import BinaryIO, TypeVar

import msgspec

from longwatch.errors import Code, Invalid, NotFound, Unavailable
from longwatch.store import schema
from longwatch.store.backup_writer import Backup, Header, Section, last_line, write_backup
from longwatch.store.database import Store
from longwatch.store.tables import Meter, Progress, Table, Values, clear, tables_of
from longwatch.store.transaction import Transaction
from longwatch.texts import Phrase

T = TypeVar("T")
_CHUNK = 2**20


def back_up(store: Store, file: Path, progress: Progress | None = None) -> Backup:
    """Write a copy of the store at one moment. Writers carry on meanwhile."""
    with store.transaction(write=False) as tx:
        return write_backup(tx.connection, schema.VERSION, file, progress)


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
            schema.migrate(connection, 0, backup.format)
            meter = Meter(progress, "Restoring", backup.rows)
            for table, rows in _sections(file, source, tables_of(backup.format)):
                connection.load(table.table, table.columns, meter.over(rows))
            schema.migrate(connection, backup.format, schema.VERSION)
            settled = settle(Transaction(connection, now))
            connection.commit(wake=True)
    return backup, settled


def _open(file: Path) -> BinaryIO:
    if not file.is_file():
        raise NotFound(Code.NOT_FOUND, "there is no file {}; check the path", file)
    return file.open("rb")


def _verify(file: Path, source: BinaryIO, progress: Progress | None) -> Backup:
    try:
        header = msgspec.json.decode(source.readline(1000), type=Header)
    except (msgspec.DecodeError, UnicodeError):
        cause = Phrase("{} is not a longwatch backup, or its start is damaged", file)
        raise Invalid(Code.BAD_BACKUP, "{}; unpack it if it is compressed, or use another", cause) from None
    size, checksum = os.fstat(source.fileno()).st_size, hashlib.sha256()
    covered = size - len(last_line(checksum.hexdigest()))
    source.seek(0)
    while chunk := source.read(max(0, min(_CHUNK, covered - source.tell()))):
        checksum.update(chunk)
        if progress:
            progress("Verifying", source.tell(), covered)
    if source.read() != last_line(checksum.hexdigest()):
        message = "{} is damaged or cut short (its checksum is wrong); use another"
        raise Invalid(Code.BAD_BACKUP, message, file)
    if header.format > schema.VERSION:
        raise Unavailable(Code.NEWER_BACKUP, "{} was written by a newer longwatch; upgrade this one", file)
    return Backup(str(file), header.format, header.created, header.rows, size, checksum.hexdigest())


def _sections(
    file: Path, source: BinaryIO, tables: Sequence[Table]
) -> Iterator[tuple[Section, Iterator[Values]]]:
    """Read each table's rows. Names go into SQL, so only those of the backup's format pass."""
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
