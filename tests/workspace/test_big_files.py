import random
import subprocess
import sys
import threading
import tracemalloc

import pytest

from longwatch.abandoning import Abandoned, unwanted
from longwatch.errors import NotFound
from longwatch.workspace.git import BIG
from longwatch.workspace.objects import EMPTY_TREE
from longwatch.workspace.snapshots import Snapshots
from longwatch.workspace.worktrees import Worktree
from tests.support.repositories import git, repository, write
from tests.support.snapshots import land, saved

DATA = random.Random(0).randbytes(3 * BIG // 2).hex().encode()[: BIG + 2**20]
MB = 2**20


@pytest.fixture
def shop(tmp_path):
    return write(tmp_path / "shop", {"a": "1", "data": DATA})


@pytest.fixture
def snapshots(home, shop):
    return Snapshots(home, shop)


def land_files(snapshots, files):
    """As a turn does: from a whole snapshot to files that were written elsewhere."""
    before, after = (snapshots.folder, write(snapshots.folder.with_name("layer"), files))
    landed = land(
        snapshots, tuple(saved(snapshots, each, map(str.encode, files)) for each in (before, after))
    )
    return landed.before, landed.after


def test_a_snapshot_names_a_big_file_as_git_would_and_stores_none_of_it(snapshots, shop, home):
    before = snapshots.take()
    with (shop / "data").open("ab") as file:
        file.write(b"row\n")
    after = snapshots.take()
    assert after == snapshots.take() == git(repository(shop, {}), "rev-parse", "HEAD^{tree}")
    assert snapshots.trees.store.size() < 10_000
    assert "Binary files a/data and b/data differ" in snapshots.diff([(before, after)])
    write(shop, {"data": "small now\n"})
    assert "+small now" in snapshots.diff([(EMPTY_TREE, snapshots.take())])


def test_rows_added_to_a_big_file_cost_one_copy_little_memory_and_can_be_undone(snapshots, shop):
    spans = [land_files(snapshots, {"data": DATA + b"row\n" * count}) for count in (1, 2, 3)]
    assert snapshots.trees.store.size() < len(DATA) + MB
    snapshots.prune([name for span in spans for name in span], grace=0)
    tracemalloc.start()
    snapshots.diff(spans, 1000)
    snapshots.revert(spans)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (shop / "data").read_bytes() == DATA and peak < 4 * MB


def test_a_big_file_that_both_changed_is_a_conflict(snapshots, shop, home, tmp_path):
    span = (
        snapshots.take(),
        saved(snapshots, write(tmp_path / "layer", {"a": "1", "data": "x"}), [b"a", b"data"]),
    )
    write(shop, {"data": DATA + b"mine"})
    assert land(snapshots, span).conflicts == (b"data",)


def test_a_big_file_can_be_put_back_after_pruning(snapshots):
    span = land_files(snapshots, {"data": b"small"})
    snapshots.prune(span, grace=0)
    snapshots.revert([span])
    assert (snapshots.folder / "data").read_bytes() == DATA


def test_pruning_gives_back_all_that_nobody_keeps_and_all_litter(snapshots, shop, home):
    span = land_files(snapshots, {"data": DATA[::-1]})
    write(shop, {f"many/{number}": DATA[number * 999 :][:999] for number in range(600)})
    write(shop, {"medium": DATA[:MB]})
    snapshots.take()
    write(shop, {"medium": None} | {f"many/{number}": None for number in range(600)})
    kept = snapshots.take()
    write(home.snapshots, {"objects/pack/tmp_pack_x": DATA[:MB], "tmpx/index": ""})
    snapshots.prune([])
    assert snapshots.changes([span]) and snapshots.trees.store.size() > 2 * len(DATA)
    snapshots.prune([], grace=0)
    assert snapshots.trees.store.size() < 10_000 and not list(home.snapshots.rglob("tmp*"))
    assert "+1" in snapshots.diff([(EMPTY_TREE, kept)])
    with pytest.raises(NotFound):
        snapshots.changes([span])


def test_no_half_written_pack_is_left_in_the_store_or_the_owners_repository(home, tmp_path):
    shop = repository(tmp_path / "project", {"a": "1"})
    git(shop, "config", "core.bigFileThreshold", "8m")
    (tree := Worktree(home, shop, "g")).create("g")
    write(tree.folder, {"a": "2", "data": DATA} | {f"many/{number}": "x" * number for number in range(600)})
    Snapshots(home, tree.folder).take()
    tree.commit("Work")
    assert git(shop, "cat-file", "-s", "g:data") == str(len(DATA))
    assert not [*home.snapshots.rglob("tmp_*"), *shop.glob(".git/**/tmp_*")]


ON_A_FULL_DISK = """
import os, subprocess, sys
from pathlib import Path
from longwatch.errors import Unavailable
from longwatch.home import Home
from longwatch.workspace.snapshots import Snapshots

subprocess.run(["mount", "-t", "tmpfs", "-o", "size=200k", "tmpfs", "state"], check=True)
try:
    Snapshots(Home(Path("state").resolve()), Path("shop")).take()
except Unavailable as error:
    print(error, list(Path("state").rglob("tmp_*")))
"""


def test_a_snapshot_that_fills_the_disk_says_so_and_leaves_no_litter(shop, tmp_path):
    write(shop, {f"many/{number}": DATA[number * 2000 :][:2000] for number in range(600)})
    (tmp_path / "state").mkdir()
    command = ["unshare", "--map-root-user", "--mount", sys.executable, "-c", ON_A_FULL_DISK]
    said = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert said.endswith(" []\n") and ("No space" in said or "Out of diskspace" in said)


def test_a_snapshot_that_nobody_waits_for_stops_and_the_next_one_is_whole(snapshots):
    (stop := threading.Event()).set()
    token = unwanted.set(stop)
    with pytest.raises(Abandoned):
        snapshots.take()
    unwanted.reset(token)
    assert [change.path for change in snapshots.changes([(EMPTY_TREE, snapshots.take())])] == ["a", "data"]


def test_whole_snapshots_that_hold_a_big_file_as_the_first_release_did_still_undo(snapshots, shop, home):
    def as_released():
        options = ("--git-dir", str(home.snapshots), "--work-tree", str(shop))
        git(shop, *options, "add", "--all")
        return git(shop, *options, "write-tree")

    span = as_released(), write(shop, {"data": "small", "a": "2"}) and as_released()
    snapshots.prune(span, grace=0)
    assert "+2" in snapshots.diff([span]) and "Binary files" in snapshots.diff([span])
    snapshots.revert([span])
    assert (shop / "data").read_bytes() == DATA
