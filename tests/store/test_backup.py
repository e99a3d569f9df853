"""A backup is whole or absent, and a restore gives nobody work twice."""

import os
import pty
import subprocess
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from longwatch.core.base import attention, tokens
from longwatch.core.base.actors import OWNER
from longwatch.core.base.model import GoalSpec, Turn, Workspace
from longwatch.core.channels import bindings
from longwatch.core.channels.grants import App, Binding
from longwatch.core.dispatch import dispatch, runners
from longwatch.core.github import repos
from longwatch.core.goals import finishing, goals, notes
from longwatch.core.turns import conversations
from longwatch.core.upkeep import after_restore
from longwatch.errors import Conflict, Invalid, LongwatchError, Unavailable
from longwatch.operations.upkeep import move_store
from longwatch.secrets import write_secret
from longwatch.store.backup import back_up, restore, verify
from longwatch.store.database import open_store
from tests.store.sample import FORMATS, MACHINE, contents, fill
from tests.support.scratch import LONGWATCH


def untouched(tx):
    pass


def test_a_backup_holds_one_moment_while_writes_go_on(store, store_at, tmp_path):
    store.write(fill)
    before = contents(store)

    back_up(store, tmp_path / "backup", lambda *_: store.write(notes.add_note, OWNER, "g1", "meanwhile"))

    copy = store_at(f"sqlite://{tmp_path}/copy.db")
    restore(copy, tmp_path / "backup", untouched)
    assert contents(copy) == before != contents(store)
    assert {(tmp_path / name).stat().st_mode & 0o777 for name in ("backup", "copy.db")} == {0o600}


def test_a_backup_clears_a_killed_ones_draft_and_spares_a_live_ones(store_at, tmp_path, monkeypatch):
    store, folder = store_at(f"sqlite://{tmp_path}/store.db"), tmp_path / "backups"
    store.write(fill)
    folder.mkdir()
    (folder / ".longwatch-killed00.partial").write_text("half a store")

    def overtaken(draft):
        monkeypatch.undo()
        back_up(store, folder / "second")

    monkeypatch.setattr(os, "fsync", overtaken)
    back_up(store, folder / "first")

    assert sorted(file.name for file in folder.iterdir()) == ["first", "second"]


def test_a_backup_replaces_no_file_and_leaves_no_part_of_one(store_at, home, tmp_path, disk_with_room):
    store = store_at(f"sqlite://{home.database}")
    store.write(fill)
    before = contents(store)
    (tmp_path / "link").symlink_to(tmp_path / "nowhere")
    taken = [home.database, *(f"longwatch.db-{end}" for end in ("wal", "shm", "journal")), tmp_path / "link"]

    for name in [*taken, tmp_path / "no folder/backup"]:
        with pytest.raises(LongwatchError):
            back_up(store, home.state / name)
    with pytest.raises(Conflict, match="exists already"):
        back_up(store, tmp_path / "raced", lambda *_: (tmp_path / "raced").write_text("theirs"))
    with disk_with_room(2000), pytest.raises(Unavailable, match="free disk space"):
        back_up(store, tmp_path / "backup")

    assert sorted(path.name for path in tmp_path.iterdir()) == ["link", "raced"]
    assert (tmp_path / "raced").read_text() == "theirs"
    assert contents(store) == before


@settings(max_examples=40)
@given(st.data())
def test_any_damage_to_a_backup_is_found_before_the_store_is_touched(store_at, tmp_path, data):
    whole = (FORMATS / "1.jsonl").read_bytes()
    at = data.draw(st.integers(0, len(whole) - 1))
    flipped = bytes([whole[at] ^ data.draw(st.integers(1, 255))])
    damaged = [
        whole[:at],
        whole[:at] + flipped + whole[at + 1 :],
        whole[:at] + whole[at + 1 :],
        whole + flipped,
    ]
    (tmp_path / "backup").write_bytes(data.draw(st.sampled_from(damaged)))

    with pytest.raises(Invalid, match="damaged"):
        restore(store_at(f"sqlite://{tmp_path}/new.db"), tmp_path / "backup", untouched)

    assert not (tmp_path / "new.db").exists()


def test_a_restore_refuses_a_store_that_is_live_or_has_data(store):
    store.write(runners.register, "here", 1, 0, True, [], 30)
    before = contents(store)

    with pytest.raises(Conflict, match="holds other data, or is in use"):
        restore(store, FORMATS / "1.jsonl", untouched)

    assert contents(store) == before


def test_a_restore_that_runs_out_of_disk_can_be_repeated(store_at, tmp_path, disk_with_room):
    store = store_at(f"sqlite://{tmp_path}/new.db")

    with disk_with_room(100_000), pytest.raises(Unavailable, match="disk space"):
        restore(store, FORMATS / "1.jsonl", untouched)

    assert restore(store, FORMATS / "1.jsonl", untouched)[0] == verify(FORMATS / "1.jsonl")


def test_a_restore_voids_leases_reruns_no_message_and_reuses_no_folder(store, store_at, tmp_path):
    old = store_at(f"sqlite://{tmp_path}/old.db")
    old.write(fill)
    token = old.read(lambda tx: tx.value("SELECT token FROM leases"))
    for text in ("running", "queued"):
        old.write(conversations.send, OWNER, "c1", text)
    old.write(dispatch.take_chat_turn, "r1", "c1")
    back_up(old, tmp_path / "backup")

    _, others = restore(
        store, tmp_path / "backup", lambda tx: after_restore.settle(tx, "new", ["g7.json", "doctor"])
    )

    assert MACHINE in others
    assert store.read(runners.list_runners) == []
    with pytest.raises(Conflict, match="lease"):
        store.write(finishing.finish_todo, OWNER, "t2", token)
    assert [turn.error.code for turn in store.read(lambda tx: tx.all(Turn, "number > 1"))] == [
        "interrupted"
    ] * 2
    assert store.write(goals.add_goal, OWNER, GoalSpec(objective="new", dir="/", machine="new")).id == "g8"


def test_a_restore_gives_back_no_grant_that_was_taken_back_since(home, store_at, tmp_path):
    def grant(tx):
        tx.insert(Workspace(id="shop"))
        bindings.add_app(tx, OWNER, App(id="cli_a", base_url="", owner="ou_owner", bot="ou_bot"))
        for chat in ("oc_kept", "oc_gone"):
            bindings.bind(tx, OWNER, None, chat, "shop", allow=["ou_kept", "ou_gone"])
        for name in ("kept", "gone", "narrowed"):
            add_repo(tx, name, writers=True)

    def add_repo(tx, name, **rules):
        repos.add_repo(
            tx, OWNER, repos.Repo(id=name, host="h", repo=name, workspace="shop", machine="m", **rules)
        )

    def take_back(tx):
        tokens.revoke_owner(tx, OWNER)
        tokens.revoke_worker(tx, OWNER, "a")
        bindings.unbind(tx, OWNER, None, "oc_gone")
        bindings.bind(tx, OWNER, None, "oc_kept", "shop", allow=["ou_kept"])
        repos.remove_repo(tx, OWNER, "gone")
        add_repo(tx, "narrowed")

    old, new = (store_at(f"sqlite://{tmp_path}/{name}.db") for name in ("old", "new"))
    old.write(grant)
    old.write(repos.remove_repo, OWNER, "kept")  # and given again, before the backup
    old.write(add_repo, "kept")
    secrets = [old.write(tokens.add_owner, OWNER)]
    secrets += (old.write(tokens.add_worker, OWNER, name).token for name in "ab")
    back_up(old, tmp_path / "backup")
    old.write(take_back)

    move_store.restore(home, new, tmp_path / "backup", None)

    assert [bool(new.read(tokens.find, each, "owner", "worker")) for each in secrets] == [False, False, True]
    allowed = {each.chat: list(each.allow) for each in new.read(lambda tx: tx.all(Binding, "TRUE"))}
    assert allowed == {"ou_owner": [], "oc_kept": ["ou_kept"]}
    assert [each.repo for each in new.read(repos.list_repos)] == ["kept"]


def test_work_restored_in_a_new_home_says_what_it_waits_for_and_goes_on_once_adopted(cli, shop, tmp_path):
    cli("workspace", "add", "shop", shop)
    cli("goal", "add", "by an agent", "--dir", shop)
    cli("goal", "add", "by hand", "--dir", shop, "--manual", "--check", "true", "--protect", "check.sh")
    cli("todo", "add", "g2", "one")
    cli("db", "backup", "backup.jsonl")
    new = {"LONGWATCH_HOME": tmp_path / "new"}

    said = cli("db", "restore", "backup.jsonl", env=new).stdout

    machine = said.split()[-1]
    assert f"longwatch db adopt {machine}" in said
    (item,) = cli.json("status", env=new)["attention"]["items"]
    assert (item["subject"], "g1" in item["text"]) == (machine, True)
    adopted = cli.json("db", "adopt", machine, env=new)
    assert (adopted["workspaces"], adopted["goals"], adopted["missing"]) == (["shop"], ["g1", "g2"], [])
    assert cli.json("status", env=new)["attention"]["total"] == 0
    done = ("todo", "done", "t1", "--lease", cli.json("todo", "claim", "g2", env=new)["lease"])
    kept = (shop / "check.sh").read_text()
    (shop / "check.sh").write_text("true")
    assert "protected" in cli(*done, env=new, status=1).stderr.lower()
    (shop / "check.sh").write_text(kept)
    assert cli.json(*done, env=new)["state"] == "done"


def test_a_terminal_is_shown_a_progress_bar(tmp_path):
    ours, theirs = pty.openpty()
    words, shown = [LONGWATCH, "db", "restore", FORMATS / "1.jsonl"], b""
    with subprocess.Popen(words, stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm"}) as command:
        os.close(theirs)
        with open(ours, "rb", buffering=0) as terminal, suppress(OSError):  # how a terminal ends
            while chunk := terminal.read(4096):
                shown += chunk

    assert command.returncode == 0
    assert all(part in shown for part in (b"Restoring", b"100%", b"Restored"))


def test_nothing_is_said_twice_in_lark_after_a_restore_and_a_move(team, home, cli, tmp_path, postgres_url):
    def switch(*command):
        team.stop()
        team.store.close()
        cli("db", *command)
        team.store = open_store(home)
        team.start()
        team.settle()

    early = team.say(team.dm, "olive", "/help")
    team.settle()
    team.stop()
    team.store.write(attention.raise_item, "schedule", "s1", "owed in the backup, and sent since")
    back_up(team.store, tmp_path / "backup")
    team.start()
    team.say(team.dm, "olive", "/status")
    team.settle()
    said = team.said(team.dm)
    assert len(said) == 3
    team.stop()
    write_secret(home, "database_url", f"sqlite://{home.state}/restored.db")

    switch("restore", "backup")
    switch("move", postgres_url)

    team.replay(early)
    team.settle()
    assert team.said(team.dm) == said
    assert [reply.state for reply in team.replies()] == ["delivered"] * 2
