"""What is remembered from one look at a folder to the next saves time, and never changes an answer."""

import os
import random
import shutil
import subprocess
import time
from types import SimpleNamespace

import pytest

from longwatch.workspace import folders, index
from longwatch.workspace.checkouts import delete
from longwatch.workspace.glance import Glance
from longwatch.workspace.index import Index
from longwatch.workspace.objects import Store
from longwatch.workspace.snapshots import Snapshots
from tests.support.repositories import git, repository, write

RULES = b"*.log\nout/\n"
NAMES = "a", "b", "out", "c.log", "d e"


@pytest.fixture
def folder(tmp_path):
    return repository(tmp_path / "owner", {"a/b": "one", "b": "two", "out/a": "kept", "c.log": "kept"})


@pytest.fixture
def all_settled(monkeypatch):
    """Files are known by their times at once, and not only after two seconds."""
    monkeypatch.setattr(folders, "_SETTLING", 0)


def as_git_sees(folder, store):
    shutil.rmtree(store, ignore_errors=True)
    return Index(Store(store), folder, RULES).tree()


def make_way(folder, path):
    for step in reversed(path.parents):
        if folder in step.parents and (step.is_symlink() or not step.is_dir()):
            delete(step)
            step.mkdir()
    delete(path)
    return path


def test_after_any_change_a_snapshot_is_the_one_that_git_would_take(home, folder, tmp_path):
    dice, snapshots = random.Random(2), Snapshots(home, folder, RULES)
    changes = [
        lambda path: make_way(folder, path).write_text(str(dice.random())),
        lambda path: make_way(folder, path).write_text(str(dice.random())),
        lambda path: make_way(folder, path),
        lambda path: make_way(folder, path).mkdir(),
        lambda path: make_way(folder, path).symlink_to(tmp_path / "owner"),
        lambda path: make_way(folder, path).touch(0o755),
        lambda path: os.mkfifo(make_way(folder, path)),
        lambda path: git(folder, "add", "--force", path, check=False),
        lambda path: git(folder, "rm", "-rf", "--cached", path, check=False),
    ]
    for _ in range(30):
        for _ in range(3):
            dice.choice(changes)(folder.joinpath(*dice.choices(NAMES, k=dice.randint(1, 3))))
        assert snapshots.take() == as_git_sees(folder, tmp_path / "other")


def test_what_git_treats_apart_is_left_to_git(home, folder, tmp_path):
    snapshots = Snapshots(home, folder, RULES)
    for change in (
        lambda: (folder / ".gitmodules").symlink_to("b"),
        lambda: write(folder, {".gitmodules": None, "a/.GIT/x": ""}),
        lambda: shutil.rmtree(folder / "a"),
        lambda: repository(folder / "inner", {"tracked.log": ""}),
    ):
        snapshots.take()
        change()
        assert snapshots.take() == as_git_sees(folder, tmp_path / "other")


def test_what_any_repository_comes_to_track_is_seen_though_the_rules_ignore_it(home, folder):
    snapshots = Snapshots(home, write(folder, {"new.log": ""}), RULES + b".*\n")
    snapshots.take(), snapshots.take()

    git(folder, "add", "new.log")
    assert b"new.log" in snapshots.trees.files(snapshots.take())
    repository(folder / "inner", {"tracked.log": ""})
    assert b"inner/tracked.log" in snapshots.trees.files(snapshots.take())


def test_an_edit_in_a_small_folder_starts_no_process(home, folder, monkeypatch):
    snapshots = Snapshots(home, write(folder, {"new": "", "out/b": "", "a/c.log": ""}), RULES)
    for _ in range(2):
        before, roots = snapshots.take(), snapshots.ignored_roots()
    monkeypatch.setattr(subprocess, "Popen", None)

    write(folder, {"a/b": "edited"})

    assert [path for path, *_ in snapshots.trees.compare(before, snapshots.take())] == [b"a/b"]
    assert snapshots.ignored_roots() == roots == [b"a/c.log", b"out/b"]


def test_what_was_built_since_the_last_snapshot_is_found(home, folder):
    snapshots = Snapshots(home, folder, RULES)
    snapshots.take(), snapshots.take()

    write(folder, {"a/new.log": ""})

    assert snapshots.ignored_roots() == [b"a/new.log"]


def test_neither_an_old_time_nor_a_moved_folder_hides_an_edit(home, folder, tmp_path, all_settled):
    snapshots = Snapshots(home, write(folder, {"x/b": "ONE"}), RULES)
    snapshots.take(), snapshots.take()
    was = (folder / "b").stat()

    write(folder, {"b": "TWO"})
    os.utime(folder / "b", ns=(was.st_atime_ns, was.st_mtime_ns))
    shutil.rmtree(folder / "a")
    (folder / "x").rename(folder / "a")

    assert snapshots.take() == as_git_sees(folder, tmp_path / "other")


def test_a_second_edit_is_seen_where_times_are_too_coarse_to_tell(home, folder, tmp_path, monkeypatch):
    listing, snapshots, now = Glance._listing, Snapshots(home, folder, RULES), time.time_ns()

    def coarse(self, inside):
        for path, found in listing(self, inside):
            yield path, SimpleNamespace(st_ino=found.st_ino, st_size=found.st_size, st_ctime_ns=now)

    monkeypatch.setattr(Glance, "_listing", coarse)
    monkeypatch.setattr(folders, "_SETTLING", 3600 * 10**9)
    snapshots.take(), snapshots.take()

    write(folder, {"b": "TWO"})

    assert snapshots.take() == as_git_sees(folder, tmp_path / "other")


def test_a_snapshot_is_whole_after_the_one_before_was_pruned(home, folder):
    snapshots = Snapshots(home, folder, RULES)
    snapshots.take()
    write(folder, {"a/b": "edited"})
    snapshots.take()

    snapshots.prune([], grace=0)

    assert git(home.snapshots, "--git-dir=.", "show", f"{snapshots.take()}:a/b") == "edited"


def test_a_new_setting_of_the_owners_counts_at_once(home, folder, tmp_path):
    def is_ignored(name):
        return bool(Snapshots(home, folder).ignoring().ignored([name]))

    write(tmp_path, {"first": "one\n", "second": "two\n", "included": ""})
    assert not is_ignored(b"one")
    write(os.environ["HOME"], {".gitconfig": f"[core]\nexcludesFile = {tmp_path}/first\n"})
    assert is_ignored(b"one")
    git(folder, "config", "include.path", tmp_path / "included")
    assert not is_ignored(b"two")
    write(tmp_path, {"included": f"[core]\nexcludesFile = {tmp_path}/second\n"})
    assert is_ignored(b"two")


@pytest.mark.parametrize("size", [0, 1000], ids=["by git", "at a glance"])
def test_a_file_that_has_come_to_be_ignored_stays_out_of_every_later_snapshot(
    home, folder, monkeypatch, size
):
    monkeypatch.setattr(index, "MOST_FILES", size)
    Snapshots(home, write(folder, {"secret": "", "gone": ""}), RULES).take()
    snapshots = Snapshots(home, write(folder, {"gone": None}), RULES + b"secret\ngone\n")
    first = snapshots.take()

    write(folder, {"gone": "back"})

    assert snapshots.take() == first
    assert b"secret" not in snapshots.trees.files(first)
