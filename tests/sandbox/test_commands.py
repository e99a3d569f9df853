"""A command's result: its status, its output, its limits and its hint."""

import asyncio
import os
import pwd
import stat
import tomllib
import tracemalloc
from functools import partial
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from longwatch.errors import Forbidden
from longwatch.sandbox.commands import KEPT, run_command, run_unconfined
from longwatch.sandbox.environment import search_path
from longwatch.sandbox.ownership import require_writable
from longwatch.sandbox.paths import may_read, may_write
from longwatch.sandbox.profile import config_flags
from tests.support.waiting import descendants, eventually


@pytest.fixture(params=["confined", "unconfined"])
def run(request, confined):
    confinement = confined()
    if request.param == "confined":
        return lambda command, timeout=60, **more: run_command(command, confinement, timeout=timeout, **more)
    return lambda command, timeout=60, **more: run_unconfined(
        command, confinement.folder, timeout=timeout, **more
    )


async def test_status_and_both_streams_come_back_in_order(run):
    result = await run("cat; echo two >&2; printf 'three\\377\\0'; exit 3", stdin="一\n".encode())

    assert (result.exit_code, result.passed, result.started) == (3, False, True)
    assert result.output == "一\ntwo\nthree\ufffd\ufffd"


async def test_input_that_is_never_read_and_children_that_linger_hold_nothing_up(run):
    assert (await run("setsid sleep 600 & true", stdin=b"x" * 2**22)).passed
    assert not descendants(os.getpid())


@pytest.mark.parametrize(
    "command", ["no-such-program", "/etc/passwd", "a\0b", "x" * 2**20], ids=lambda c: c[:12]
)
async def test_a_command_that_cannot_start_says_so(run, command):
    result = await run(command)
    assert not result.started and not result.passed and result.output


async def test_a_folder_that_is_gone_is_named(run, tmp_path):
    (tmp_path / "project").rmdir()
    result = await run("true")
    assert not result.started and "project" in result.output


async def test_a_flood_keeps_its_two_ends_in_bounded_memory(run):
    tracemalloc.start()
    result = await run("echo first; head -c 50000000 /dev/zero; echo last")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert result.output.startswith("first\n") and result.output.endswith("last\n")
    assert f"{50_000_011 - 2 * KEPT:,} bytes left out" in result.output
    assert peak < 5_000_000


async def test_a_timeout_ends_a_flood_and_keeps_its_output(run, tmp_path):
    result = await run("yes", timeout=1)

    assert (result.timed_out, result.exit_code, result.passed) == (True, None, False)
    assert result.output.startswith("y\n")
    assert not descendants(os.getpid()) and not os.listdir(tmp_path / "project")


async def test_cancelling_ends_the_whole_tree(run, tmp_path):
    running = asyncio.create_task(run("setsid sleep 600 & touch began; sleep 600"))
    await eventually((tmp_path / "project/began").exists)
    running.cancel()
    await asyncio.wait([running])

    assert running.cancelled() and not descendants(os.getpid())
    assert os.listdir(tmp_path / "project") == ["began"]


async def test_one_commands_end_leaves_anothers_guard_on_git_in_place(confined, tmp_path):
    confinement = confined(tmp_path / "my 店")
    folder = confinement.folder
    script = "touch began; until test -e go; do sleep 0.02; done; mkdir -p .git/hooks"
    lasting = asyncio.create_task(run_command(script, confinement, timeout=60))
    await eventually((folder / "began").exists)

    assert (await run_command("true", confinement, timeout=60)).passed
    assert (await run_command("sleep 600", confinement, timeout=0.3)).timed_out
    (folder / "go").touch()

    assert "Read-only file system" in (await lasting).output
    assert sorted(os.listdir(folder)) == ["began", "go"]


async def test_longwatchs_secrets_reach_no_command(run, monkeypatch):
    for name in ("LONGWATCH_LARK_APP_SECRET", "LONGWATCH_DATABASE_URL", "PGPASSWORD"):
        monkeypatch.setenv(name, "private")
    output = (await run("env")).output
    assert "PATH=" in output and "private" not in output


@pytest.mark.parametrize(
    ("command", "flag"),
    [
        ("touch ~/new", "--allow-write"),
        ("bash -c 'echo >/dev/tcp/127.0.0.1/{port}'", "--network"),
        ("cat ~/.netrc", "hides"),
        ("set -u; echo $TOKEN", "--env"),
        ("echo 1 failed; false", None),
    ],
)
async def test_the_hint_names_the_flag_that_would_help(confined, model, command, flag):
    (Path.home() / ".netrc").touch()
    result = await run_command(command.format(port=model.url.rpartition(":")[2]), confined(), timeout=60)
    assert flag in result.hint if flag else result.hint is None


@pytest.mark.parametrize("name", ["my project", 'v1.2 "店" 😀', "it's $HOME=\\", "app/[id]"])
async def test_a_folder_may_have_an_awkward_name(confined, tmp_path, name):
    result = await run_command("touch new", confined(tmp_path / name), timeout=60)
    assert result.passed and (tmp_path / name / "new").exists(), result.output


async def test_a_folder_inside_the_state_is_refused(confined, home):
    result = await run_command("true", confined(home.state / "inner"), timeout=60)
    assert not result.started and "choose another" in result.output


async def test_the_rules_for_file_tools_agree_with_the_sandbox(confined, home, tmp_path):
    folder = confined().folder
    places = [folder, folder / ".git", home.state, home.scratch("mine"), home.scratch("theirs"), tmp_path]
    files = [place / "file" for place in (*places, Path.home() / ".ssh")]
    for file in files:
        file.parent.mkdir(exist_ok=True)
        file.write_text("text")
    (folder / ".git/HEAD").touch()
    probe = "".join(f"test -r {file}; echo $?; test -w {file}; echo $?;" for file in files)

    for confinement in (confined(), confined(write=False), confined(guest=True)):
        found = [
            status == "0" for status in (await run_command(probe, confinement, timeout=60)).output.split()
        ]
        assert found == [may(confinement, file) for file in files for may in (may_read, may_write)]


def test_the_projects_own_tools_come_first_once():
    path = search_path(Path("/p"), "/usr/bin::/p/.venv/bin:/opt/My Apps")
    assert path == "/p/.venv/bin:/p/node_modules/.bin:/usr/bin:/opt/My Apps"


@given(st.dictionaries(st.text(), st.text() | st.booleans()))
def test_any_text_survives_as_a_codex_setting(table):
    assert tomllib.loads(config_flags({"key": table})[1]) == {"key": table}


def test_root_takes_over_an_unpacked_archive_but_nobodys_own_folder(tmp_path, monkeypatch):
    """The kernel lets only root give files away, so the owners here are played."""
    folder, given = tmp_path / "library", []
    (folder / "src").mkdir(parents=True)
    (folder / "src/code.py").touch()
    (folder / "link").symlink_to(tmp_path)

    def owned_by(uid):
        def look(path, **options):
            fields = list(real_stat(tmp_path if path == "/" else path, **options))
            fields[stat.ST_UID] = 0 if path == tmp_path else uid
            return os.stat_result(fields)

        with monkeypatch.context() as patch:
            patch.setattr(os, "getuid", lambda: 0)
            patch.setattr(os, "stat", look)
            patch.setattr(os, "lstat", partial(look, follow_symlinks=False))
            patch.setattr(os, "chown", lambda name, *_, **__: given.append(name))
            require_writable(folder)

    real_stat = os.stat
    with pytest.raises(Forbidden, match="chown -R 0"):
        owned_by(pwd.getpwnam("nobody").pw_uid)
    assert given == []

    owned_by(54321)
    assert given == ["code.py", ".", "."]
