"""A command's result: its status, its output, its limits and its hint."""

import asyncio
import os
import pwd
import signal
import tomllib
import tracemalloc
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from longwatch.sandbox.codex_flags import config_flags
from longwatch.sandbox.commands import KEPT, run_command, run_unconfined
from longwatch.sandbox.environment import search_path
from longwatch.sandbox.keeper import Keeper
from longwatch.sandbox.linux.bwrap import _open_exactly
from longwatch.sandbox.paths import may_read, may_write
from longwatch.sandbox.plan import plan
from longwatch.sandbox.start import ways
from tests.support.confinement import no_files_left
from tests.support.networks import run_under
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


@pytest.fixture
def keepers(monkeypatch):
    """Each that starts. The first runs `instead`, if a test has put a command there."""
    started, start = SimpleNamespace(all=[], instead=None), Keeper.start

    async def noting(command, **options):
        command, started.instead = started.instead or command, None
        started.all.append(await start(command, **options))
        return started.all[-1]

    monkeypatch.setattr(Keeper, "start", noting)
    return started


async def test_a_command_whose_keeper_is_killed_has_no_verdict_unlike_one_that_kills_itself(
    confined, keepers
):
    confinement = confined()
    running = asyncio.create_task(run_command("touch begun; sleep 600", confinement, timeout=60))
    await eventually((confinement.folder / "begun").exists)
    os.kill(keepers.all[-1].pid, signal.SIGKILL)

    assert (await running).refusal.code == "interrupted"
    own = await run_command("kill -9 $$", confinement, timeout=60)
    assert (own.exit_code, own.refusal) == (137, None)


async def test_a_sandbox_whose_keeper_is_killed_as_it_starts_is_started_again_in_the_same_way(
    confined, keepers, monkeypatch
):
    monkeypatch.setattr("longwatch.sandbox.start.ways", lambda confinement: [*ways(confinement)][:1])
    keepers.instead = ["/bin/sh", "-c", "kill -9 $PPID"]

    assert (await run_command("true", confined(), timeout=60)).passed


@pytest.mark.parametrize(
    "command", ["no-such-program", "/etc/passwd", "a\0b", "x" * 2**20], ids=lambda c: c[:12]
)
async def test_a_command_that_cannot_start_says_so(run, command):
    result = await run(command)
    assert not result.started and not result.passed and result.output


@pytest.mark.parametrize("lack", ["files", "processes"])
async def test_a_machine_that_can_start_nothing_more_is_no_fault_of_the_commands(confined, monkeypatch, lack):
    confinement = confined()
    if lack == "files":
        with no_files_left():
            result = await run_unconfined("true", confinement.folder, timeout=60)
    else:  # a forker that can't fork ends, and so closes the lifeline
        monkeypatch.setattr("longwatch.sandbox.forker._Forker.hand_over", lambda *_: None)
        result = await run_command("true", confinement, timeout=60)

    assert "can't start another process" in result.refusal.message
    assert not list(confinement.state.glob("keepers/*"))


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
        ("bash -c 'echo >/dev/tcp/127.0.0.1/{port}'", "--allow-port {port} or all with --network"),
        ("curl -sS http://127.0.0.1:{port}", "--allow-port {port} "),
        ("cat ~/.netrc", "hides"),
        ("set -u; echo $TOKEN", "--env"),
        ("echo 1 failed; false", None),
    ],
)
async def test_the_hint_names_the_flag_that_would_help(confined, model, command, flag):
    (Path.home() / ".netrc").touch()
    port = model.url.rpartition(":")[2]
    result = await run_command(command.format(port=port), confined(), timeout=60)
    assert flag.format(port=port) in result.hint if flag else result.hint is None


@pytest.mark.parametrize("name", ["my project", 'v1.2 "店" 😀', "it's $HOME=\\", "app/[id]"])
async def test_a_folder_may_have_an_awkward_name(confined, tmp_path, name):
    result = await run_command("touch new", confined(tmp_path / name), timeout=60)
    assert result.passed and (tmp_path / name / "new").exists(), result.output


async def test_a_folder_inside_the_state_is_refused(confined, home):
    result = await run_command("true", confined(home.state / "inner"), timeout=60)
    assert not result.started and "choose another" in result.output


async def test_the_rules_for_file_tools_agree_with_the_sandbox(confined, home, tmp_path):
    folder = confined().folder
    places = [folder, folder / ".git", folder / "lib/.git", folder / ".codex"]
    places += [home.state, home.scratch("mine"), home.scratch("theirs"), tmp_path]
    files = [place / "file" for place in (*places, Path.home() / ".ssh")]
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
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


async def test_root_works_in_an_unpacked_archive_and_changes_no_owner(confined, tmp_path):
    """Only root can give files away. Any other user is refused a folder that they can't write."""
    confinement = confined()
    folder, others = confinement.folder, tmp_path / "others"
    (folder / "src").mkdir()
    (folder / "src/code.py").write_text("old")
    others.touch(0o600)
    files = [folder, *folder.rglob("*")]
    if os.getuid() == 0:
        for path in files:
            os.chown(path, 54321, 54320)
        os.chown(others, 54322, 54322)
        work = f"echo new >src/code.py && touch src/made && chmod +x src/code.py && ! cat {others}"
        result = await run_command(f"{work} && ! touch ~/new && ! mkdir .git/hooks", confinement, timeout=60)
        assert result.passed and (folder / "src/code.py").read_text() == "new\n", result.output
        assert {path.stat().st_uid for path in files} == {54321}
        os.chown(folder, pwd.getpwnam("nobody").pw_uid, -1)
    else:
        folder.chmod(0o555)

    owner = folder.stat().st_uid
    result = await run_command("true", confinement, timeout=60)
    assert f"chown -R {os.getuid()} {folder}" in result.refusal.message and folder.stat().st_uid == owner


async def test_a_folder_swapped_for_a_link_during_the_start_opens_nothing(confined, tmp_path, monkeypatch):
    nested, outside = confined().folder / "lib", tmp_path / "outside"
    for folder in (nested, outside):
        (folder / ".git/hooks").mkdir(parents=True)

    def plan_and_swap(*arguments, **options):
        layout = plan(*arguments, **options)
        if not nested.is_symlink():
            nested.rename(nested.with_name("moved"))
            nested.symlink_to("../outside")
        return layout

    monkeypatch.setattr("longwatch.sandbox.start.plan", plan_and_swap)
    result = await run_command("touch lib/new; readlink /proc/*/fd/*; echo ran", confined(), timeout=60)

    assert "ran" in result.output and os.listdir(outside) == [".git"]
    assert str(tmp_path) not in result.output  # no command inherits a folder that was opened for a mount


def test_a_mount_is_refused_through_a_link_which_an_older_bubblewrap_would_follow(tmp_path):
    (tmp_path / "outside/inner").mkdir(parents=True)
    (tmp_path / "lib").symlink_to("outside")

    with ExitStack() as opened, pytest.raises(FileNotFoundError, match="has become a link"):
        _open_exactly(tmp_path / "lib/inner", opened)


async def test_a_repository_made_since_the_last_command_is_protected_too(confined, monkeypatch):
    monkeypatch.setattr("longwatch.sandbox.repositories._SETTLED", 0)
    deep = confined().folder / "a/b"
    deep.mkdir(parents=True)
    assert (await run_command("true", confined(), timeout=60)).passed
    (deep / ".git/hooks").mkdir(parents=True)

    result = await run_command("touch a/b/.git/hooks/new", confined(), timeout=60)
    assert not result.passed and "--allow-write PATH/.git" in result.hint


def test_a_command_hears_the_signals_that_longwatch_ignores_as_a_background_job_under_nohup(confined):
    deaf = ["sh", "-c", 'trap "" HUP INT QUIT; exec "$@"', "sh"]
    script = "ulimit -c 0; for s in HUP INT QUIT; do sh -c 'kill -$0 $$; echo deaf to $0' $s; done; echo end"
    output = run_under(deaf, script, confined()).output
    assert "deaf" not in output and output.endswith("end\n")
