"""Nothing that a kept command started outlives it, whoever dies first."""

import asyncio
import os
import signal
import subprocess
import sys
from contextlib import ExitStack

import psutil
import pytest

from longwatch.operations.upkeep.recover import born
from longwatch.sandbox import keeper_main
from longwatch.sandbox.keeper import Keeper, end_leftovers
from tests.support.confinement import no_files_left
from tests.support.waiting import PATIENCE, descendants, eventually, is_running, wait_for_text, wait_gone

# Leaves its session, its parent and its environment, ignores SIGTERM, and prints its pid.
ESCAPEE = """(env -i setsid sh -c 'trap "" TERM HUP; echo $$; exec sleep 600' &)"""
RUNNER = """
import asyncio, os, pathlib, sys
from longwatch.sandbox.keeper import Keeper, private_folder

async def main():
    state = pathlib.Path(sys.argv[1])
    (private_folder(state) / "variables").touch()
    (state / ".git").mkdir()
    command, guards = ["sh", "-c", sys.argv[2]], [str(state / ".git")]
    keeper = await Keeper.start(command, folder=state, env=os.environ, state=state, guards=guards)
    print(keeper.pid, int(await keeper.stdout.readline()), flush=True)
    await keeper.wait()

asyncio.run(main())
"""


def keep(home, script):
    return Keeper.start(["sh", "-c", script], folder=home.state, env=os.environ, state=home.state)


@pytest.fixture
def runner(home):
    """Another longwatch process, its keeper's pid, and the pid of a process that got away."""
    command = [sys.executable, "-c", RUNNER, home.state, f"{ESCAPEE}; sleep 600"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        yield process, *map(int, process.stdout.readline().split())
        process.kill()


@pytest.mark.parametrize("end", ["close", "exit", "keeper killed", "keeper frozen"])
async def test_every_descendant_ends_and_nothing_else(home, end):
    async with (
        await keep(home, "read line") as bystander,
        await keep(home, f"{ESCAPEE}; read line; exit 7") as keeper,
    ):
        escapee = int(await keeper.stdout.readline())
        assert escapee in keeper.processes()
        if end == "exit":
            keeper.stdin.write(b"\n")
        elif end == "keeper killed":
            os.kill(keeper.pid, signal.SIGKILL)
        else:
            if end == "keeper frozen":
                os.kill(keeper.pid, signal.SIGSTOP)
            await keeper.close()

        assert await keeper.wait() == (7 if end == "exit" else 137)
        assert not is_running(escapee)
        assert is_running(bystander.pid)
    assert not list(home.state.glob("keepers/*"))


async def test_a_process_that_sheds_the_mark_is_still_ended(home):
    async with await keep(
        home, "setsid bash -c 'ulimit -x 5; echo $$; exec sleep 600' & sleep 600"
    ) as keeper:
        escapee = int(await keeper.stdout.readline())
    assert not is_running(escapee)


async def test_processes_that_keep_forking_are_ended(home):
    async with await keep(home, "echo; while :; do (setsid sleep 600 &); done") as keeper:
        await keeper.stdout.readline()
    assert not keeper.processes()


async def test_a_process_that_keeps_forking_and_exiting_does_not_stay_ahead_of_its_end(home):
    """Each of them holds a pipe, which so closes with the last."""
    hop = "import os\nfor hop in range(10**6): os.fork() and os._exit(0); hop == 50 and print(flush=True)"
    script = f"echo; read go; mkfifo held; {sys.executable} -IS -c '{hop}' 3>held; read end"
    async with await keep(home, script) as keeper:
        await keeper.stdout.readline()
        own = keeper.processes()
        keeper.stdin.write(b"\n")
        await eventually((home.state / "held").exists)
        with open(os.open(home.state / "held", os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as held:
            await keeper.stdout.readline()

            await keeper.end_processes(own)

            await eventually(lambda: held.read() == b"", "the last of them to end")
        assert keeper.processes() == own


async def test_a_process_that_forks_and_exits_just_after_it_was_listed_is_found_by_its_child(
    home, monkeypatch
):
    script = "exec 3<&0; (read go <&3; sleep 600 & echo $! >child) & echo $!; wait; echo >gone; read end"
    async with await keep(home, script) as keeper:
        parent, pids = int(await keeper.stdout.readline()), keeper_main._pids

        def list_and_let_it_go():
            if parent in (listed := pids()):
                keeper.stdin.write(b"\n")
                wait_for_text(home.state / "gone")
            return listed

        monkeypatch.setattr(keeper_main, "_pids", list_and_let_it_go)

        found = set(keeper_main.marked(keeper._mark))

        assert int((home.state / "child").read_text()) in found


async def test_processes_are_ended_though_there_is_no_file_left_to_look_with(home):
    async with await keep(home, "sleep 600 & echo $!; wait") as keeper:
        sleeper = int(await keeper.stdout.readline())
        with no_files_left():
            ending = asyncio.create_task(keeper.end_processes(set()))
            await asyncio.sleep(0)
        await ending

        assert not is_running(sleeper)


async def test_a_cancelled_start_leaves_nothing(home):
    starting = asyncio.create_task(keep(home, "sleep 600"))
    await asyncio.sleep(0)
    starting.cancel()
    await asyncio.wait([starting])

    assert not descendants(os.getpid()) and not list(home.state.glob("keepers/*"))


def test_a_killed_runner_takes_its_processes_with_it(home, runner):
    process, keeper, escapee = runner
    process.kill()
    wait_gone(keeper, escapee)
    assert not (home.state / ".git").exists()


async def test_another_process_with_a_dead_runners_pid_is_spared(home, runner):
    process, _, escapee = runner

    await end_leftovers(home.state, process.pid, born(process.pid) - 60)
    assert is_running(escapee) and len(list(home.state.glob("keepers/*"))) == 2

    await end_leftovers(home.state, process.pid, born(process.pid))
    assert not is_running(escapee)


@pytest.mark.parametrize("fate", ["frozen", "killed with its keeper"])
async def test_leftovers_of_another_runner_are_ended(home, runner, fate):
    process, keeper, escapee = runner
    process.send_signal(signal.SIGSTOP)
    if fate != "frozen":
        os.kill(keeper, signal.SIGKILL)
        process.kill()
    assert is_running(escapee)

    await end_leftovers(home.state, process.pid)

    assert not is_running(escapee) and not is_running(keeper)
    assert not list(home.state.glob("keepers/*")) and not (home.state / ".git").exists()


async def test_a_process_that_reuses_a_dead_runners_pid_keeps_its_own(home):
    async with await keep(home, "echo; read line") as keeper:
        await keeper.stdout.readline()
        (home.state / f"keepers/{os.getpid()}-0-earlier-12345").touch()

        await end_leftovers(home.state, os.getpid())

        assert is_running(keeper.pid) and keeper.processes()


@pytest.mark.parametrize("steps", [1, 2, 3, 4])
async def test_a_start_that_is_cancelled_at_any_step_returns_and_leaves_nothing(tmp_path, steps):
    command = ["sh", "-c", "echo $$ > pid; exec sleep 600"]
    starting = asyncio.create_task(
        Keeper.start(command, folder=tmp_path, env={"PATH": os.defpath}, state=tmp_path)
    )
    before = set(descendants(os.getpid()))
    while not set(descendants(os.getpid())) - before:
        await asyncio.sleep(0)
    pid = int(wait_for_text(tmp_path / "pid", "\n"))  # the loop stands still meanwhile, as a busy one does
    for _ in range(steps - 1):
        await asyncio.sleep(0)

    if not starting.cancel():
        await starting.result().close()

    await asyncio.wait([starting], timeout=PATIENCE)
    ended, left = starting.done(), is_running(pid)
    if left:
        os.kill(pid, 9)
    assert ended and not left and not list((tmp_path / "keepers").iterdir())


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
async def test_a_forker_that_is_killed_or_frozen_ends_no_command_and_holds_up_none(home, fate):
    async with await keep(home, "read line; exit 3") as first:
        (forker := psutil.Process(first.pid).parent()).send_signal(fate)
        rescue = asyncio.get_running_loop().call_later(PATIENCE, forker.kill)
        async with await keep(home, "exit 4") as second:
            first.stdin.write(b"\n")

            assert (await first.wait(), await second.wait()) == (3, 4)
    rescue.cancel()
    assert is_running(forker.pid) == (fate == signal.SIGSTOP)


_RUNNER_WITH_A_FROZEN_FORKER = """
import asyncio, pathlib, sys, psutil
from longwatch.sandbox.keeper import Keeper

async def main():
    state = pathlib.Path(sys.argv[1])
    async with await Keeper.start(["/bin/cat"], folder=state, env={}, state=state) as keeper:
        (forker := psutil.Process(keeper.pid).parent()).suspend()
    print(forker.pid)

asyncio.run(main())
"""


def test_the_forker_is_gone_by_the_time_that_its_runner_is(tmp_path):
    """Frozen, it stands for one that is slow to notice."""
    forker = int(subprocess.check_output([sys.executable, "-c", _RUNNER_WITH_A_FROZEN_FORKER, tmp_path]))

    if outlived := is_running(forker):
        os.kill(forker, signal.SIGKILL)
    assert not outlived


async def test_a_forker_that_dies_with_an_order_is_replaced_before_it_is_seen_to_have_ended(
    home, monkeypatch
):
    async with await keep(home, "read line") as first:
        forker = psutil.Process(first.pid).parent()
    forker.suspend()
    monkeypatch.setattr(subprocess.Popen, "poll", lambda _: None)
    monkeypatch.setattr(subprocess.Popen, "send_signal", lambda *_: None)
    starting = asyncio.create_task(keep(home, "echo >>ran"))
    await eventually(lambda: list(home.state.glob("keepers/*")), "its record")
    forker.kill()

    async with await starting as second:
        assert (await second.wait(), (home.state / "ran").read_text()) == (0, "\n")


async def test_a_command_gets_its_files_at_their_numbers_and_none_of_the_keepers(home):
    with ExitStack() as opened:
        lock, *files = (opened.enter_context(open(os.devnull)).fileno() for _ in range(450))
        command = [sys.executable, "-c", "import os; print(*os.listdir('/proc/self/fd'))"]
        async with await Keeper.start(
            command, folder=home.state, env={}, state=None, files=files, locks=[lock]
        ) as keeper:
            listed = set(map(int, (await keeper.stdout.read()).split()))

    assert listed == {0, 1, 2, 3, *files}  # 3 is the listing's own


async def test_a_folder_that_is_gone_is_named_and_leaves_no_record(home, tmp_path):
    with pytest.raises(FileNotFoundError, match="gone"):
        await Keeper.start(["true"], folder=tmp_path / "gone", env={}, state=home.state)

    assert not list(home.state.glob("keepers/*"))
