import itertools
import os
import random
import shutil
import signal
import stat
import subprocess
import sys
import threading

import pytest

from longwatch.errors import Conflict
from longwatch.workspace.folders import Folder
from longwatch.workspace.journal import Run
from longwatch.workspace.objects import EMPTY_TREE
from longwatch.workspace.snapshots import Snapshots
from longwatch.workspace.trees import NONE, PLAIN, Change, File
from tests.support.kills import killed_at
from tests.support.repositories import git, read, repository, write
from tests.support.snapshots import land, saved

POEM = "".join(f"line {number}\n" for number in range(20))


@pytest.fixture
def shop(tmp_path):
    return write(tmp_path / "shop", {"poem": POEM, "gone": "1", "d/a": "1", "leaf": "1"})


@pytest.fixture
def snapshots(home, shop):
    return Snapshots(home, shop)


@pytest.fixture(params=["exchange", "plain renames"])
def renames(request, monkeypatch):
    """Network and FUSE file systems have only plain renames."""
    if request.param != "exchange":
        monkeypatch.setattr(Folder, "_rename", lambda *_: False)


def everything(folder):
    """Each path's mode, owner and content, hidden ones and folders included."""
    found = {}
    for path in folder.rglob("*"):
        status = path.lstat()
        content = os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
        found[os.fsencode(path.relative_to(folder))] = status.st_mode, status.st_uid, status.st_gid, content
    return found


def elsewhere(snapshots, edit):
    """The span of a change that is made in a copy of the folder, and that copy."""
    copy = snapshots.folder.with_name("copy")
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(snapshots.folder, copy, symlinks=True)
    before = saved(snapshots, copy, everything(copy))
    edit(copy) if callable(edit) else write(copy, edit)
    return (before, saved(snapshots, copy, everything(copy))), copy


def every_kind(copy):
    shutil.rmtree(copy / "d")
    write(copy, {"poem": "new", "gone": None, "d": "a file now", "leaf": None, "leaf/x": "1"})


def before_step(monkeypatch, path, action):
    """Runs `action` once, at the last moment before the landing touches this path."""
    take, pending = Run._take, [action]

    def interrupted(self, step):
        if step.path == path and pending:
            pending.pop()()
        take(self, step)

    monkeypatch.setattr(Run, "_take", interrupted)


def test_a_change_merges_with_the_owners_edits_and_leaves_conflicts_alone(snapshots, shop):
    span, _ = elsewhere(snapshots, {"poem": "first\n" + POEM, "d/a": "agent", "gone": None, "n/new": "1"})
    owners = read(write(shop, {"poem": POEM + "last\n", "d/a": "owner", "draft": "mine"}))
    landed = land(snapshots, span)
    assert landed.conflicts == (b"d/a",)
    assert read(shop) == {
        "poem": f"first\n{POEM}last\n",
        "d/a": "owner",
        "draft": "mine",
        "leaf": "1",
        "n/new": "1",
    }
    written = (landed.before, landed.after)
    assert [change.path for change in snapshots.changes([written])] == ["gone", "n/new", "poem"]
    assert "+last" not in snapshots.diff([written])
    snapshots.revert([written])
    assert read(shop) == owners


def test_undo_brings_back_private_files_owners_and_empty_folders(snapshots, shop):
    (shop / "gone").chmod(0o600)
    (shop / "poem").chmod(0o640)
    (shop / "d").chmod(0o700)
    (shop / "empty").mkdir(0o750)
    (shop / "logs").mkdir()
    os.setxattr(shop / "poem", "user.note", b"mine")
    if os.geteuid() == 0:
        for name in ("", "gone", "poem", "d"):
            os.chown(shop / name, 1234, 1234)
    owner, original = shop.stat().st_uid, everything(shop)

    def edit(copy):
        shutil.rmtree(copy / "d")
        (copy / "empty").rmdir()
        (copy / "made").mkdir()
        (copy / "leaf").chmod(0o400)
        write(copy, {"gone": None, "poem": "2", "logs/today": "1", "key": "1"})
        (copy / "key").chmod(0o4700)

    landed = land(snapshots, elsewhere(snapshots, edit)[0])
    done = everything(shop)
    assert done.keys() == {b"poem", b"leaf", b"logs", b"logs/today", b"made", b"key"}
    assert done[b"poem"][:3] == original[b"poem"][:3] and os.getxattr(shop / "poem", "user.note") == b"mine"
    assert done[b"key"][:2] == (stat.S_IFREG | 0o700, owner) and done[b"leaf"][0] == stat.S_IFREG | 0o400
    undo = snapshots.revert([(landed.before, landed.after)])
    assert everything(shop) == original
    snapshots.revert([undo])
    assert everything(shop) == done


def test_undo_keeps_the_modes_that_the_owner_set_between_two_turns(snapshots, shop):
    write(shop, {"d/b": "1"})
    first = land(snapshots, elsewhere(snapshots, {"d/a": "2", "d/b": "2"})[0])
    for name, mode in (modes := {"d": 0o700, "d/a": 0o600, "d/b": 0o600}).items():
        (shop / name).chmod(mode)
    second = land(snapshots, elsewhere(snapshots, {"d/a": "3", "d/b": None})[0])
    snapshots.revert([(each.before, each.after) for each in (first, second)])
    assert {name: stat.S_IMODE((shop / name).stat().st_mode) for name in modes} == modes


def test_a_folder_is_removed_only_if_it_is_empty(snapshots, shop):
    span, _ = elsewhere(snapshots, lambda copy: shutil.rmtree(copy / "d"))
    write(shop, {"d/.env": "mine"})
    assert land(snapshots, span).conflicts == ()
    assert os.listdir(shop / "d") == [".env"]


def test_a_folder_that_the_owner_writes_in_as_it_goes_is_put_back(snapshots, shop, monkeypatch):
    span, _ = elsewhere(snapshots, lambda copy: shutil.rmtree(copy / "d"))
    move, pending = Folder.move, [{"d/notes": "mine"}]

    def overtaken(self, source, target):
        if source == b"d" and pending:
            write(shop, pending.pop())
        move(self, source, target)

    monkeypatch.setattr(Folder, "move", overtaken)
    land(snapshots, span)
    assert read(shop / "d") == {"notes": "mine"}


@pytest.mark.parametrize(
    "path", [".git/config", "d/.GIT/hooks/x", ".g\u200cit/x", "../out", "/out", "d/.git"]
)
def test_nothing_is_written_in_a_git_folder_or_outside(snapshots, shop, tmp_path, path):
    ((_, _, file),) = snapshots.trees.compare(EMPTY_TREE, saved(snapshots, shop, [b"leaf"]))
    before = everything(tmp_path)
    change = Change({path.encode(): [(NONE, File(PLAIN, file.blob))]}, {})
    assert snapshots.landings.land(change, whole=False).conflicts == (path.encode(),)
    assert everything(tmp_path) == before


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("swapped", ["d", "d/a"])
def test_no_link_is_followed_even_if_it_appears_meanwhile(
    snapshots, shop, tmp_path, monkeypatch, swapped, late
):
    outside = write(tmp_path / "outside", {"d/a": "1"})
    span, _ = elsewhere(snapshots, {"d/a": "2", "d/new": "2", "poem": "2"})

    def swap():
        (shop / swapped).rename(tmp_path / "moved")
        (shop / swapped).symlink_to(outside / swapped)

    before_step(monkeypatch, b"d/a", swap) if late else swap()
    assert b"d/a" in land(snapshots, span).conflicts
    assert read(outside) == {"d/a": "1"} and (shop / swapped).is_symlink()
    assert (shop / "poem").read_text() == "2"


@pytest.mark.parametrize("by_rename", [False, True])
@pytest.mark.parametrize("path", ["poem", "gone", "new"])
def test_an_edit_saved_at_the_last_moment_is_kept(snapshots, shop, monkeypatch, renames, path, by_rename):
    span, copy = elsewhere(snapshots, {"poem": "first\n" + POEM, "gone": None, "new": "3", "d/a": "2"})

    def save():
        (shop / ("draft" if by_rename else path)).write_text(POEM + "last\n")
        if by_rename:
            (shop / "draft").replace(shop / path)

    before_step(monkeypatch, path.encode(), save)
    assert land(snapshots, span).conflicts == (() if path == "poem" else (path.encode(),))
    assert read(shop) == read(copy) | {path: ("first\n" if path == "poem" else "") + POEM + "last\n"}


def test_a_file_that_a_program_is_still_writing_is_a_conflict(snapshots, shop):
    span, _ = elsewhere(snapshots, {"poem": "new", "leaf": "2"})
    with (shop / "poem").open("a") as log:
        assert land(snapshots, span).conflicts == (b"poem",)
        log.write("later\n")
    assert (read(shop)["poem"], read(shop)["leaf"]) == (POEM + "later\n", "2")


def test_no_line_is_lost_while_the_owner_keeps_appending(snapshots, shop):
    span, _ = elsewhere(snapshots, {"poem": "first\n" + POEM})
    done, lines = threading.Event(), []

    def append():
        while not done.wait(0.005):
            lines.append(f"more {len(lines)}\n")
            with (shop / "poem").open("a") as file:
                file.write(lines[-1])

    (thread := threading.Thread(target=append)).start()
    try:
        for _ in range(3):
            land(snapshots, span)
            span = span[::-1]
    finally:
        done.set()
        thread.join()
    kept = "".join(text for path, text in read(shop).items() if path.startswith("poem"))
    assert all(line in kept for line in lines)


def test_a_kill_at_any_step_leaves_all_or_nothing_and_the_record_survives(snapshots, shop, renames):
    (shop / "gone").chmod(0o600)
    span, copy = elsewhere(snapshots, every_kind)
    before, after, outcomes = everything(shop), everything(copy), set()
    for number in itertools.count():
        killed = killed_at(number, lambda: land(snapshots, span, "turn"))
        killed_at(number % 7, snapshots.landings.settle)
        landed = snapshots.landings.landed("turn")
        assert everything(shop) == (after if landed else before), number
        outcomes.add((killed, bool(landed)))
        if landed:
            assert land(snapshots, span, "turn") == landed
            snapshots.landings.forget("turn")
            snapshots.revert([(landed.before, landed.after)])
        if not killed:
            break
    assert outcomes == {(True, False), (True, True), (False, True)}


def die_before(path, snapshots, span):
    def work():
        before_step(pytest.MonkeyPatch(), path, lambda: os.kill(os.getpid(), signal.SIGKILL))
        land(snapshots, span)

    assert killed_at(-1, work)


def test_after_a_kill_the_owners_git_sees_no_litter_and_their_next_edit_stays(snapshots, shop, home):
    repository(shop, {})
    before = read(shop)
    die_before(b"poem", snapshots, elsewhere(snapshots, {"d/a": "2", "leaf": "2", "poem": "2"})[0])
    assert "longwatch" not in git(shop, "status", "--porcelain")
    write(shop, {"leaf": "mine"})
    Snapshots(home, shop / "d").take()
    assert read(shop) == before | {"leaf": "mine"}


def test_after_a_kill_a_new_file_that_the_owner_has_edited_stays(snapshots, shop):
    before = read(shop)
    die_before(b"poem", snapshots, elsewhere(snapshots, {"new": "1", "other": "1", "poem": "2"})[0])
    write(shop, {"new": "mine"})
    snapshots.landings.settle()
    assert read(shop) == before | {"new": "mine"}


def test_an_edit_that_was_displaced_is_kept_in_sight_if_the_owner_has_saved_twice(
    snapshots, shop, monkeypatch
):
    span, _ = elsewhere(snapshots, {"leaf": "2", "poem": "2"})
    before_step(monkeypatch, b"leaf", lambda: write(shop, {"leaf": "first"}))
    before_step(monkeypatch, b"poem", lambda: write(shop, {"leaf": "second"}))
    assert land(snapshots, span).conflicts == (b"leaf",)
    assert [file.read_text() for file in sorted(shop.glob("leaf*"))] == ["second", "first"]


def test_after_a_kill_nothing_is_put_into_another_folder_of_the_same_name(snapshots, shop, tmp_path):
    before = everything(shop)
    die_before(b"poem", snapshots, elsewhere(snapshots, every_kind)[0])
    shop.rename(tmp_path / "aside")
    shop.mkdir()
    snapshots.landings.settle()
    assert not everything(shop)
    (tmp_path / "aside").replace(shop)
    snapshots.landings.settle()
    assert everything(shop) == before


def test_a_landing_is_taken_back_even_if_its_hidden_folder_was_cleaned_away(snapshots, shop):
    before = everything(shop)
    die_before(b"poem", snapshots, elsewhere(snapshots, every_kind)[0])
    shutil.rmtree(*shop.glob(".longwatch-*"))
    snapshots.prune([], grace=0)
    snapshots.take()
    assert everything(shop) == before


def test_an_undo_that_conflicts_writes_nothing(snapshots, shop):
    landed = land(snapshots, elsewhere(snapshots, every_kind)[0])
    before = everything(write(shop, {"leaf/mine": "1"}))
    with pytest.raises(Conflict, match="in the way in leaf;"):
        snapshots.revert([(landed.before, landed.after)])
    assert everything(shop) == before


ON_A_SMALL_DISK = """
import os, subprocess, sys
from pathlib import Path
from longwatch.errors import Unavailable
from longwatch.home import Home
from longwatch.workspace.snapshots import Snapshots
from tests.workspace.test_landing import elsewhere, every_kind, everything, land, write

top, small = Path(sys.argv[1]), Path(sys.argv[1], sys.argv[2])
small.mkdir(parents=True)
subprocess.run(["mount", "-t", "tmpfs", "-o", "size=400k", "tmpfs", small], check=True)
shop = write(top / "shop", {"poem": "1", "gone": "1", "d/a": "1", "leaf": "1", "sub/big": "old" * 5000})
snapshots = Snapshots(Home(top / "state"), shop)
span, copy = elsewhere(snapshots, lambda copy: (every_kind(copy), write(copy, {"sub/big": "new" * 9000})))
write(shop, {"poem": "new"})
filler = os.open(small, os.O_TMPFILE | os.O_WRONLY)
size, before, refusals = os.write(filler, bytes(500_000)), everything(shop), 0
while True:
    try:
        land(snapshots, span)
        break
    except Unavailable:
        assert everything(shop) == before
        refusals += 1
        os.ftruncate(filler, size := size - 4096)
assert refusals > 3 and everything(shop) == everything(copy), refusals
"""


@pytest.mark.parametrize("full", ["shop", "shop/sub", "state"])
def test_a_full_disk_changes_nothing_and_the_landing_works_once_there_is_room(tmp_path, full):
    command = ["unshare", "--map-root-user", "--mount", sys.executable, "-c", ON_A_SMALL_DISK, tmp_path, full]
    ran = subprocess.run(command, cwd=__file__.rpartition("/tests/")[0], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr


def scramble(chance, folder):
    for _ in range(3):
        path = folder.joinpath(*chance.choices("ab", k=chance.randint(1, 3)))
        for each in (*reversed(path.parents), path):
            if each.is_symlink() or each.is_file():
                each.unlink()
        shutil.rmtree(path, ignore_errors=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        match chance.choice(["file", "file", "folder", "link", "nothing"]):
            case "file":
                path.write_text(chance.choice("xyz"))
                path.chmod(chance.choice([0o600, 0o644, 0o755]))
            case "folder":
                path.mkdir(chance.choice([0o700, 0o755]))
            case "link":
                path.symlink_to(chance.choice(["a", "nowhere"]))


@pytest.mark.parametrize("seed", range(3))
def test_any_change_lands_exactly_spares_the_owners_edits_and_is_undone_exactly(snapshots, shop, seed):
    chance = random.Random(seed)
    for _ in range(10):
        base = everything(shop)
        span, copy = elsewhere(snapshots, lambda copy: scramble(chance, copy))
        if meddled := chance.random() < 0.5:
            scramble(chance, shop)
        owners = everything(shop)
        landed = land(snapshots, span)
        now = everything(shop)
        if meddled:
            edited = {path for path, (*_, text) in owners.items() if text and base.get(path, [0])[-1] != text}
            assert all(now[path][-1] == owners[path][-1] for path in edited)
        else:
            assert now == everything(copy) and not landed.conflicts
        undo = snapshots.revert([(landed.before, landed.after)])
        assert everything(shop) == owners
        snapshots.revert([undo])
        assert everything(shop) == now
