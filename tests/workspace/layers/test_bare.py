"""What a layer is lent when it may see only the repository and its tools."""

import errno
import os
import shutil
from pathlib import Path

import pytest

from longwatch.workspace import folders
from longwatch.workspace.layers import places
from longwatch.workspace.layers.sheets import walk
from longwatch.workspace.layers.tool_folders import Mirror
from longwatch.workspace.worktrees import Worktree
from tests.support.repositories import commit, git, read, write


def opened(home, project, turn):
    """A new turn's layer, the files that it shows, and its `.git`."""
    Worktree(home, project, "g1").create("work")
    layer = places.layer_on_branch(home, "g1", "g1", project, bare=True)
    (stack, history, _), _ = layer.open(turn)
    entries = walk([stack.upper, *stack.lower], {b".git"})
    files = {os.fsdecode(path): Path(os.fsdecode(source)) for path, source, _ in entries}
    return layer, {name: file.read_text() for name, file in files.items() if file.is_file()}, history.path


def test_only_tool_folders_are_lent_and_without_their_settings(home, project):
    commit(project, {".gitignore": "vendor\nbuild\n.env\n_version.py\n"})
    tools = ("env3/pyvenv.cfg", "node_modules/a/index.js", "a.egg-info/PKG-INFO", "vendor/b", "_version.py")
    private = (".env", "build/a", "node_modules/a/.npmrc", ".tox/py/log/1", "draft/node_modules/c", "draft/d")
    write(project, dict.fromkeys((*tools, *private), ""))
    write(project, {"env3/bin/activate": 'export PATH="$PATH"\nexport API_KEY=1\n'})

    _, files, _ = opened(home, project, "u1")

    assert files.keys() == {".gitignore", "answer.txt", "env3/bin/activate", *tools}
    assert files["env3/bin/activate"].strip() == 'export PATH="$PATH"'


def test_the_history_follows_the_branch_and_an_update_that_was_cut_short_is_made_again(home, project):
    layer, _, history = opened(home, project, "u1")
    for turn, next_turn in (("u1", "u2"), ("u2", "u3")):
        write(layer.sheet.path, {turn: ""})
        layer.land(turn, lambda _: None, last=True)
        tip = Worktree(home, project, "g1").commit(turn)
        if turn == "u2":
            write(history, {"../head": None, "index.lock": ""})

        opened(home, project, next_turn)

        assert git(history, "for-each-ref", "--format=%(objectname) %(refname)") == f"{tip} refs/heads/work"
        assert turn in git(history, "ls-files").split()


def test_a_fresh_start_shows_nothing_of_earlier_rounds_and_keeps_their_ignored_files(home, project):
    commit(project, {".gitignore": "*.bin\n"})
    layer, *_ = opened(home, project, "u1")
    write(layer.sheet.path, {"model.bin": "kept"})
    layer.land("u1", lambda _: None, last=True)
    for folder in (home.attachments("g1"), places.setup_place(home, "g1") / "files"):
        write(folder, {"left.bin": ""})

    for _ in range(2):
        places.start_afresh(home, "g1", 2)

    assert opened(home, project, "u2")[1].keys() == {".gitignore", "answer.txt"}
    assert not os.listdir(home.scratch("g1"))
    assert [read(sheet) for sheet in places.ignored_files(home, "g1")] == [{"model.bin": "kept"}]


@pytest.mark.parametrize("links", [True, False])
def test_a_mirror_follows_its_source_and_never_changes_it(tmp_path, monkeypatch, links):
    def refuse(*_, **__):
        raise OSError(errno.EXDEV, "another device")

    monkeypatch.setattr(folders, "_SETTLING", 0)
    if not links:
        monkeypatch.setattr(os, "link", refuse)
    source = write(tmp_path / "source", dict.fromkeys(["a/t/x/1", "a/t/y/2", "a/t/z", "a/own", "u/3"], "old"))
    mirror = Mirror(tmp_path / "place", source)
    mirror.update([b"a/t", b"u"])
    shutil.rmtree(source / "a/t/y")
    write(source, {"a/t/x/1": None, "a/t/z": None})
    changed = {"a/t/x/1": "newer", "a/t/y": "a file", "a/t/z/4": "in a folder"}
    write(source, changed)

    mirror.update([b"a/t"])

    assert read(mirror.path) == changed
    assert read(source) == changed | {"a/own": "old", "u/3": "old"}
