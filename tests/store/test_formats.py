"""Every format still opens, and a migration loses nothing."""

import json
import shutil

import pytest

from longwatch.core.goals import goals
from longwatch.core.views import status
from longwatch.errors import Unavailable
from longwatch.store import schema
from longwatch.store.backup import back_up, restore, verify
from longwatch.store.tables import tables_of
from tests.store.sample import AWKWARD, FORMATS, contents, fill, row_kinds

STALE = "if this format is not released yet, run `python -m tests.store.sample`"


@pytest.mark.parametrize("version", range(1, schema.VERSION + 1))
def test_a_store_of_each_format_opens_whole(store, version):
    fixture = FORMATS / f"{version}.jsonl"
    lines = map(json.loads, fixture.read_bytes().splitlines())
    sections = [line for line in lines if isinstance(line, dict) and "table" in line]
    layout = [(table.name, list(table.columns)) for table in tables_of(version)]
    assert [(each["table"], each["columns"]) for each in sections] == layout, STALE

    restore(store, fixture, lambda tx: None)

    found = contents(store)
    assert all(found[each["table"]][0] == each["rows"] > 0 for each in sections)
    for kind in row_kinds().values():
        assert len(store.read(lambda tx, kind=kind: tx.all(kind, "TRUE"))) == found[kind.table][0]
    assert store.read(goals.list_goals).items[0].objective == AWKWARD
    assert store.read(status.status).undelivered


@pytest.fixture
def release(tmp_path, monkeypatch):
    """Makes this a later longwatch, with one more migration for each {file name: SQL}."""
    folder = shutil.copytree(schema.MIGRATIONS, tmp_path / "migrations")

    def add(*migrations):
        for number, scripts in enumerate(migrations, schema.VERSION + 1):
            (folder / f"{number:04}").mkdir()
            for name, sql in scripts.items():
                (folder / f"{number:04}" / name).write_text(sql)
            monkeypatch.setattr(schema, "VERSION", number)
        monkeypatch.setattr(schema, "MIGRATIONS", folder)

    yield add
    tables_of.cache_clear()


TRAIL = {
    "2_second.sql": "UPDATE trail SET steps = steps || 'b';\n",
    "1_first.sql": "CREATE TABLE trail (steps TEXT PRIMARY KEY);\nINSERT INTO trail VALUES ('a');\n",
}
LATER = {"0_third.sql": "UPDATE trail SET steps = steps || 'c';\nUPDATE notes SET text = 'migrated';\n"}


def test_migrations_run_in_order_after_a_backup_that_restores_into_the_new_format(
    store, release, home, store_at, tmp_path
):
    store.write(fill)
    old = schema.VERSION
    release(TRAIL, LATER)

    assert store.read(lambda tx: tx.column("SELECT steps FROM trail")) == ["abc"]

    (backup,) = (home.state / "backups").iterdir()
    assert verify(backup).format == old
    assert b"migrated" not in backup.read_bytes()
    again = store_at(f"sqlite://{tmp_path}/again.db")
    restore(again, backup, lambda tx: None)
    assert contents(again) == contents(store)


def test_a_migration_that_fails_or_cannot_back_up_first_changes_nothing(
    store, release, monkeypatch, disk_with_room
):
    store.write(fill)
    old, before = schema.VERSION, contents(store)
    release(TRAIL, LATER | {"1_broken.sql": "UPDATE nowhere SET x = 1;\n"})

    with disk_with_room(1000), pytest.raises(Unavailable, match="free disk space"):
        store.read(goals.list_goals)
    with pytest.raises(Exception, match="nowhere"):
        store.read(goals.list_goals)

    monkeypatch.setattr(schema, "VERSION", old)
    assert contents(store) == before
    assert "trail" not in store.read(lambda tx: tx.connection.table_names())


def test_a_newer_store_or_backup_is_refused(store, release, monkeypatch, tmp_path):
    old = schema.VERSION
    release(TRAIL)
    back_up(store, tmp_path / "newer")
    monkeypatch.setattr(schema, "VERSION", old)

    for attempt in (lambda: store.write(fill), lambda: verify(tmp_path / "newer")):
        with pytest.raises(Unavailable, match="newer longwatch; upgrade"):
            attempt()
