"""A sandbox is ended before the disk or the memory runs out, and only if the fault is its own."""

import asyncio
import json
import subprocess
import sys

import pytest

from longwatch.sandbox.commands import run_command
from longwatch.sandbox.limits import writes
from longwatch.sandbox.linux import usage
from tests.support.waiting import wait_until

PYTHON = f"{sys.executable} -IS -c"
# Each argument is a scratch folder's name and a command. All run at once, in one process.
SIDE_BY_SIDE = """
import asyncio, json, os, sys
from pathlib import Path
from longwatch.home import Home
from longwatch.sandbox.commands import run_command
from longwatch.sandbox.confinement import Confinement

async def run(owner, command):
    home = Home.open()
    Path("project").mkdir(exist_ok=True)
    own = dict(folder=Path.cwd() / "project", scratch=home.scratch(owner), path=os.environ["PATH"])
    confinement = Confinement(**own, state=home.state, work=home.work)
    ran = await run_command(command, confinement, timeout=60, keep_caches=True)
    return dict(passed=ran.passed, output=ran.output, hint=ran.hint, refusal=ran.refusal and ran.refusal.code)

async def main():
    print(json.dumps(await asyncio.gather(*(run(*each.split(":", 1)) for each in sys.argv[1:]))))

asyncio.run(main())
"""


def start(disk, *commands):
    return subprocess.Popen(
        [*disk.enter, sys.executable, "-c", SIDE_BY_SIDE, *commands], stdout=subprocess.PIPE
    )


def results(process):
    return json.loads(process.communicate(timeout=90)[0])


def writer(to):
    """It would go on for ever, and says so if it meets a full disk."""
    most, more = (f"head -c {size} /dev/zero {to}" for size in (80_000_000, 500_000))
    return f"{most}; while {more}; do sleep 0.01; done; echo DISK RAN OUT"


WAYS = {
    "one file": (writer(">>$TMPDIR/big"), "scratch/a/tmp/big"),
    "a cache": (writer(">>~/.cache/big"), "upper/big"),
    "a deleted file": ("exec 3>$TMPDIR/gone; rm $TMPDIR/gone; " + writer(">&3"), "scratch/a/tmp/gone"),
    "empty files": (
        "mkdir $TMPDIR/many; cd $TMPDIR/many; seq 3500 | xargs touch; "
        "while mktemp -p . >/dev/null; do sleep 0.005; done; echo DISK RAN OUT",
        "scratch/a/tmp/many",
    ),
    "a read-only folder": (
        "cd $TMPDIR; mkdir mod; touch mod/big; chmod 555 mod; " + writer(">>mod/big"),
        "scratch/a/tmp/mod/big",
    ),
    "at once, and gone": ("cd $TMPDIR; fallocate -l 88M big; fallocate -l 5M more", "scratch/a/tmp/big"),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_command_is_ended_before_it_fills_the_disk_and_what_it_wrote_is_cleared(disk, way):
    command, folder = WAYS[way]
    subprocess.run("mkdir -p ~/.cache", shell=True, check=True)

    (ran,) = results(start(disk, f"a:{command}"))

    assert not ran["passed"] and not ran["refusal"] and "DISK RAN OUT" not in ran["output"]
    assert "before the disk filled" in ran["hint"] and f"{folder};" in ran["hint"]
    assert disk.used() < 0.15


def test_the_whole_disk_cannot_be_taken_in_one_call(disk):
    big = "cd $TMPDIR; fallocate -l 98M all || fallocate -l 60M some && fallocate -p -l 5G some && du -k some"

    (ran,) = results(start(disk, f"a:{big}"))

    assert ran["passed"] and "No space left" in ran["output"] and "0\tsome" in ran["output"]


@pytest.mark.parametrize("where", ["own scratch folder", "same scratch folder", "other process"])
def test_only_the_sandbox_at_fault_is_ended(disk, tmp_path, where):
    name = "a" if where == "same scratch folder" else "b"
    innocent = f"{name}:echo kept >$TMPDIR/small; until [ -e done ]; do sleep 0.02; done; cat $TMPDIR/small"
    guilty = "a:until [ -e go ]; do sleep 0.02; done; " + writer(">>$TMPDIR/big")
    apart = where == "other process"
    processes = [start(disk, guilty), start(disk, innocent)] if apart else [start(disk, guilty, innocent)]
    scratch = disk.seen / "home-work/scratch"
    wait_until((scratch / name / "tmp/small").exists)

    (tmp_path / "project/go").touch()
    wait_until((scratch / "a/tmp/big").exists)
    wait_until(lambda: not (scratch / "a/tmp/big").exists())
    (tmp_path / "project/done").touch()

    ended, spared = (each for process in processes for each in results(process))
    assert "before the disk filled" in ended["hint"]
    assert (spared["passed"], spared["output"]) == (True, "kept\n")


def test_a_disk_that_the_owner_filled_is_not_blamed_on_a_command_and_its_files_stay(disk):
    running = start(disk, "a:head -c 5000000 /dev/zero >$TMPDIR/build; touch $TMPDIR/built; sleep 60")
    temporary = disk.seen / "home-work/scratch/a/tmp"
    wait_until((temporary / "built").exists)

    disk.fill()

    (ran,) = results(running)
    assert ran["refusal"] == "disk_full" and "nearly full" in ran["hint"]
    assert (temporary / "build").stat().st_size == 5_000_000


def test_what_a_command_wrote_straight_into_the_owners_folder_is_never_removed(confined):
    confinement = confined()
    files = [folder / "big" for folder in (confinement.folder, confinement.scratch)]
    for file in files:
        file.write_bytes(b"x" * 2_000_000)

    for place in writes.places(confinement):
        writes.take_back(writes.measure(place, 0, "bytes"), 0, "bytes", shared=False)

    assert [file.exists() for file in files] == [True, False]


def test_a_heavy_job_that_fits_is_left_alone(disk):
    job = "cd $TMPDIR; truncate -s 1T sparse; for _ in 1 2 3; do head -c 70000000 /dev/zero >big; done"

    assert results(start(disk, f"a:{job}"))[0]["passed"]


def holding(megabytes):
    return f"{PYTHON} 'import time; held = b\"x\" * {megabytes} * 10**6; time.sleep(60)'"


HOGS = {
    "one process": (holding(150), "fewer parallel jobs"),
    "many processes": (
        f"for _ in 1 2 3 4 5; do setsid {holding(30)} & done; sleep 60",
        "fewer parallel jobs",
    ),
    "/tmp": ("head -c 150000000 /dev/zero >$(mktemp -p /tmp); sleep 60", "files in /tmp,"),
    "/dev/shm": ("head -c 150000000 /dev/zero >/dev/shm/big; sleep 60", "files in /dev/shm,"),
    "a nameless file": (
        f"{PYTHON} 'import os, time; os.write(os.memfd_create(\"\"), bytes(150 * 10**6)); time.sleep(60)'",
        "fewer parallel jobs",
    ),
}


@pytest.mark.parametrize("way", HOGS)
async def test_a_command_is_ended_at_the_owners_cap_on_memory(home, confined, way):
    command, advice = HOGS[way]
    home.config.write_text("max_memory_mb = 100")

    ran = await run_command(command, confined(), timeout=30)

    assert not (ran.passed or ran.timed_out) and "limit of 100.0 MB" in ran.hint and advice in ran.hint


async def test_reserved_address_space_and_shared_pages_are_not_counted_as_memory(home, confined):
    home.config.write_text("max_memory_mb = 100")
    program = (
        "import mmap, os, time; reserved = mmap.mmap(-1, 2**40, mmap.MAP_PRIVATE, 0); "
        'held = b"x" * 50 * 10**6; os.fork(); os.fork(); time.sleep(1)'
    )

    assert (await run_command(f"{PYTHON} '{program}'", confined(), timeout=30)).passed


async def test_when_memory_runs_short_the_sandbox_that_took_it_is_ended(confined, tmp_path, monkeypatch):
    taken = tmp_path / "project/taken"
    # A machine of 1,000 MB, on which 200 are free until the command has taken its share.
    monkeypatch.setattr(usage, "memory", lambda: ((50 if taken.exists() else 200) * 10**6, 10**9))
    hog = holding(150).replace("time.sleep", 'open("taken", "w"); time.sleep')
    modest = asyncio.create_task(
        run_command("until [ -e done ]; do sleep 0.02; done", confined(), timeout=30)
    )

    ended = await run_command(hog, confined(), timeout=30)
    taken.with_name("done").touch()

    assert "before the machine's memory ran out" in ended.hint
    assert (await modest).passed


@pytest.mark.parametrize(
    ("line", "folder", "limit", "use", "cache"),
    [
        ("0::/box/inner", "box", "memory.max", "memory.current", "inactive_file"),
        (
            "4:memory:/box/inner",
            "memory/box",
            "memory.limit_in_bytes",
            "memory.usage_in_bytes",
            "total_active_file",
        ),
    ],
)
def test_a_containers_limit_counts_as_the_machines_memory(
    tmp_path, monkeypatch, line, folder, limit, use, cache
):
    (tmp_path / folder / "inner").mkdir(parents=True)
    files = {limit: "9000\n", use: "8000\n", "memory.stat": f"{cache} 3000\n", "inner/memory.max": "max\n"}
    for name, text in files.items():
        (tmp_path / folder / name).write_text(text)
    (tmp_path / "own").write_text(f"{line}\n")
    monkeypatch.setattr(usage, "_GROUPS", tmp_path)
    monkeypatch.setattr(usage, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(usage, "_limited_groups", usage._limited_groups.__wrapped__)

    assert usage.memory() == (4000, 9000)
