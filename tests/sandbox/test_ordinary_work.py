"""What a project's tools need works in a sandbox: /tmp, loopback, and reading git."""

import json
import os
import sysconfig
import venv
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from msgspec.structs import replace

from longwatch.home import Home
from tests.sandbox.shells import git, put


async def test_tmp_shows_its_files_and_keeps_a_commands_writes_private(shell, confined):
    with TemporaryDirectory(dir="/tmp") as theirs, TemporaryDirectory(dir="/tmp") as ours:
        put(Path(theirs, "old"), "seen ")
        folder = Path(ours, "project")
        command = f"echo written >{theirs}.new; cat {theirs}/old {theirs}.new; rm {theirs}/old; touch a ../b"

        assert "seen written" in await shell(confined(folder), command)
        assert not os.path.exists(f"{theirs}.new")
        assert [os.listdir(path) for path in (theirs, ours, folder)] == [["old"], ["project"], ["a"]]


async def test_a_state_folder_under_tmp_works_and_stays_hidden(shell, confined):
    with TemporaryDirectory(dir="/tmp") as outer:
        home = Home(Path(outer, "state"))
        put(home.secrets)
        confinement = replace(confined(), state=home.state, work=home.work, scratch=home.scratch("mine"))

        assert "private" not in await shell(confinement, f"cat {home.secrets}; touch $TMPDIR/new")
        assert (confinement.scratch / "tmp/new").exists()


LOOPBACK_TEST = """
import asyncio, multiprocessing, os, socket

def test_loopback(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        socket.create_connection(server.getsockname()).close()
    asyncio.run(asyncio.to_thread((tmp_path / "file").touch))
    with socket.create_server("/tmp/own.sock", family=socket.AF_UNIX):
        socket.socket(socket.AF_UNIX).connect("/tmp/own.sock")
    with multiprocessing.Manager() as manager:
        manager.list()
    os.rename(tmp_path / "file", tmp_path.parent / "moved")
"""


@pytest.mark.parametrize("guest", [False, True])
async def test_ordinary_checks_work(shell, confined, guest):
    packages = Path(sysconfig.get_path("purelib")).resolve()
    confinement = confined(guest=guest, allow_read=(packages,))
    folder = confinement.folder
    venv.create(folder / ".venv", symlinks=True)
    put(next(folder.glob(".venv/lib/*/site-packages")) / "borrowed.pth", str(packages))
    put(folder / "test_it.py", LOOPBACK_TEST)
    put(folder / "package.json", json.dumps({"scripts": {"test": "node -p '\"node says \" + 6 * 7'"}}))
    put(folder / "Makefile", "all:\n\t@echo made $$(mktemp)\n")
    put(Path.home() / ".npmrc", "//registry.example.com/:_authToken=private")

    pytest_ = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest -q"
    output = await shell(confinement, f"{pytest_}; npm test; make; bash -lc 'command -v python'")
    assert "Broken pipe" not in await shell(confinement, "yes | head -1")

    for expected in ("1 passed", "node says 42", f"made {confinement.scratch}", f"{folder}/.venv/bin/python"):
        assert expected in output


async def test_git_reads_a_linked_worktree_but_cannot_commit(shell, confined, home):
    main, worktree = confined().folder, home.worktrees() / "mine"
    put(main / "file", "old\n")
    for arguments in (["init"], ["add", "."], ["commit", "-m", "first"], ["worktree", "add", worktree]):
        git(main, *arguments)
    commit = "git -c user.name=a -c user.email=a@example.com commit -am second"

    output = await shell(confined(worktree), f"echo new >file; git status -s; git diff; {commit}; echo >.git")

    assert " M file" in output and "+new" in output
    assert output.count("Read-only file system") == 2
    assert "+new" in await shell(confined(worktree, write=False), "git diff")
