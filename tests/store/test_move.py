"""A move carries everything, and never leaves two stores that can be written."""

import multiprocessing
import os
import re
import signal
from contextlib import closing
from itertools import count
from urllib.parse import urlsplit

import psycopg
import pytest

from longwatch.core.base.actors import OWNER
from longwatch.core.dispatch import dispatch, runners
from longwatch.core.goals import goals, notes
from longwatch.core.turns import conversations
from longwatch.errors import LongwatchError, Unavailable
from longwatch.home import Home
from longwatch.secrets import read_secrets
from longwatch.store import move as moving
from longwatch.store.backup import verify
from longwatch.store.database import Store, backend_at, open_store
from longwatch.store.postgres import PostgresConnection
from longwatch.store.sqlite import SqliteConnection
from tests.store.sample import contents, fill
from tests.support.postgres import free_port
from tests.support.scratch import CHECKOUT


@pytest.fixture
def source(home, store_at):
    store = store_at(f"sqlite://{home.database}")
    store.write(fill)
    return store


def move(home, url, progress=None):
    with closing(open_store(home)) as store:
        return moving.move(home, store, url, lambda tx: None, progress)


def holds_work(url):
    """Whether it can be written, and has the sample. A look must not create a store."""
    with closing(Store(backend_at(url))) as store, store.connection() as connection:
        version, fence, _ = connection.begin(write=False)
        return bool(version and not fence and connection.execute("SELECT 1 FROM goals", ()).fetchall())


def test_a_move_there_and_back_keeps_every_row_and_every_write_between(
    source, home, cli, postgres_url, store_at
):
    source.write(runners.retire, "r1")
    before = contents(source)

    moved = cli("db", "move", "-", "--json", input=postgres_url + "\n")

    there = store_at(postgres_url)
    assert contents(there) == before
    assert verify(home.state / moved.json["backup"]).rows == moved.json["rows"]
    with pytest.raises(Unavailable, match=f"has moved to {moved.json['target']}") as refusal:
        source.read(goals.list_goals)
    assert urlsplit(postgres_url).password not in moved.stdout + moved.stderr + str(refusal.value)
    assert cli.json("todo", "add", "g1", "on PostgreSQL")["id"] == "t4"
    assert "another move" in cli("db", "move", f"sqlite://{home.database}", status=1).stderr
    before = contents(there)
    cli("db", "move", f"sqlite://{home.state}/back.db")
    assert contents(store_at(f"sqlite://{home.state}/back.db")) == before
    assert cli.json("todo", "add", "g1", "on SQLite")["id"] == "t5"
    assert not holds_work(postgres_url)


def move_until_killed(home, url, steps):
    """Each commit is two steps: one just before it, and one just after."""
    left = count(steps, -1)

    def deadly(commit):
        def step():
            if not next(left):
                os.kill(os.getpid(), signal.SIGKILL)

        def patched(connection, wake):
            if wake:
                step()
            commit(connection, wake)
            if wake:
                step()

        return patched

    for kind in (SqliteConnection, PostgresConnection):
        kind.commit = deadly(kind.commit)
    move(home, url)


@pytest.mark.parametrize("to", ["postgres", "sqlite"])
def test_a_move_killed_at_any_step_leaves_one_writable_store_at_most_and_a_rerun_ends_it(
    to, postgres_url, tmp_path
):
    for steps in count():
        home = Home(tmp_path / str(steps))
        home.state.mkdir()
        with psycopg.connect(postgres_url, autocommit=True) as db:
            db.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        old, new = [f"sqlite://{home.database}", postgres_url][:: 1 if to == "postgres" else -1]
        with closing(Store(backend_at(old))) as store:
            store.write(fill)
            before = contents(store)
        moving.join(home, old)

        child = multiprocessing.get_context("fork").Process(target=move_until_killed, args=(home, new, steps))
        child.start()
        child.join()

        assert holds_work(old) + holds_work(new) <= 1
        move(home, new)
        with closing(open_store(home)) as store:
            assert contents(store) == before
        assert (holds_work(old), holds_work(new), read_secrets(home)["database_url"]) == (False, True, new)
        if child.exitcode != -signal.SIGKILL:
            break
    assert (steps, child.exitcode) == (8, 0)


def test_a_failure_before_the_switch_reopens_the_source_unchanged(source, home, postgres_url, disk_with_room):
    before = contents(source)

    def interrupt(step, done, total):
        if step == "Copying" and done:
            with pytest.raises(Unavailable, match="is moving to"):
                source.write(notes.add_note, OWNER, "g1", "refused")
            raise KeyboardInterrupt

    def tamper(step, done, total):
        if (step, done) == ("Comparing", 0):
            with psycopg.connect(postgres_url) as db:
                db.execute("UPDATE evidence SET passed = FALSE")

    with pytest.raises(KeyboardInterrupt):
        move(home, postgres_url, interrupt)
    with pytest.raises(Unavailable, match="the table evidence differs"):
        move(home, postgres_url, tamper)
    with disk_with_room(200_000), pytest.raises(Unavailable, match="disk space"):
        move(home, f"sqlite://{home.state}/full.db")

    assert (contents(source), read_secrets(home), holds_work(postgres_url)) == (before, {}, False)
    source.write(notes.add_note, OWNER, "g1", "written since the copy that was left behind")
    move(home, postgres_url)
    with closing(open_store(home)) as store:
        assert contents(store) == contents(source)


def test_a_target_that_will_not_do_is_named_without_its_password(source, home, postgres, postgres_url):
    secret, before = urlsplit(postgres_url).password, contents(source)
    with psycopg.connect(postgres_url) as db:
        db.execute("CREATE TABLE events (id BIGINT)")
    with closing(Store(backend_at(postgres_url))) as theirs, pytest.raises(Unavailable, match="other data"):
        theirs.read(goals.list_goals)
    causes = {
        postgres_url: "holds other data",
        postgres_url.replace(secret, secret + "x"): "password authentication failed",
        postgres_url.replace(str(postgres.port) + "/", f"{free_port()}/"): "Connection refused",
        postgres_url + "?sslmode=require": "does not support SSL",
        postgres_url + "_typo": "does not exist",
        postgres_url + "?colour=red": "malformed",
        postgres_url.replace(secret, f"a@{secret}"): "malformed",
        postgres_url.replace(secret, f"1/{secret}"): "malformed",
        postgres_url.replace(secret, f"%{secret}%"): "malformed",
        postgres_url.replace("postgresql", "mysql"): "must start with",
        f"sqlite://{home.state}/no/folder.db": "check its folder",
        f"sqlite://{home.state}/../{home.state.name}/longwatch.db": "holds other data",
    }

    for url, cause in causes.items():
        with pytest.raises(LongwatchError, match=cause) as refusal:
            move(home, url)
        assert secret[2:] not in refusal.value.message

    assert (contents(source), holds_work(f"sqlite://{home.database}"), read_secrets(home)) == (
        before,
        True,
        {},
    )


def test_a_move_waits_for_a_live_turn_but_not_a_dead_one_and_minds_the_variable(source, cli, postgres_url):
    source.write(conversations.send, OWNER, "c1", "slow")
    source.write(dispatch.take_chat_turn, "r1", "c1")
    source.write(runners.renew, "r1", 600)
    assert "turn u2 is running" in cli("db", "move", postgres_url, status=1).stderr
    source.write(runners.renew, "r1", -1)

    cli("db", "move", postgres_url, env={"LONGWATCH_DATABASE_URL": postgres_url})

    assert holds_work(postgres_url)
    again = cli.json(
        "db", "move", postgres_url, env={"LONGWATCH_DATABASE_URL": f"sqlite://{source.backend.name}"}
    )
    assert "unset it" in again["notes"][0]


def test_an_unreachable_postgresql_is_an_error_and_no_sqlite_takes_its_place(cli, home):
    url = f"postgresql://longwatch:hunter2@127.0.0.1:{free_port()}/longwatch"

    failed = cli("goal", "list", "--json", env={"LONGWATCH_DATABASE_URL": url}, status=1)

    assert failed.json["error"]["code"] == "store_unreachable"
    assert "hunter2" not in failed.stdout + cli("db", "backup", url, status=2).stderr
    assert not home.database.exists()


def test_the_documented_role_is_enough_and_a_weaker_one_is_told_what_it_lacks(
    source, home, postgres, cli, tmp_path
):
    page = (CHECKOUT / "docs/reference/machines.md").read_text()
    name = f"role_{os.urandom(4).hex()}"
    script = re.search(r"```sql\n(.*?)```", page, re.DOTALL)[1].replace("longwatch", name)
    url = f"postgresql://{name}:PASSWORD@127.0.0.1:{postgres.port}/{name}"

    def run(database, statements):
        with psycopg.connect(postgres.url(database), autocommit=True) as db:
            for statement in filter(str.strip, statements.split(";")):
                db.execute(statement)

    outside, inside = script.split(f"\\connect {name}")
    run("postgres", outside)
    with pytest.raises(Unavailable, match="permission denied"):
        move(home, url)
    run(name, inside)

    move(home, url)

    other = {"LONGWATCH_HOME": tmp_path / "other"}
    cli("db", "join", url, env=other)
    cli("db", "prune", env=other)
    assert cli.json("db", "backup", "backup", env=other)["rows"]
    with psycopg.connect(url) as db, pytest.raises(psycopg.errors.InsufficientPrivilege):
        db.execute("CREATE SCHEMA elsewhere")
