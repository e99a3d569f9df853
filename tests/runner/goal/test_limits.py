"""A turn that takes too much is ended and told; a full disk is waited out, and can be cleared."""

import os
import shutil
import sys
import threading

import pytest

from longwatch.testing.model import Hold, Say, Shell, Tokens
from tests.support.goals import CHECK, fixing, prompts, steps
from tests.support.waiting import wait_until

HOG = f"{sys.executable} -IS -c 'import time; held = b\"x\" * 900 * 10**6; time.sleep(60)'"


def run(cli, shop, *options, **more):
    return cli.start("run", "fix the app", "--dir", shop, "--check", CHECK, "--json", *options, **more)


def until_told(first, word):
    """An agent that runs `first`, and does the work once its brief has the word."""
    return lambda request: (fixing() if word in request.prompt else steps(Shell(first), Hold()))(request)


@pytest.mark.parametrize("overlays", ["on", "off"])
def test_a_turn_that_fills_its_layer_is_ended_keeps_its_work_and_the_next_is_told(
    disk, cli, shop, model, overlays
):
    flood = "echo half >half.txt; head -c 60000000 /dev/zero >dump.bin; "
    flood += "while head -c 500000 /dev/zero >>dump.bin; do sleep 0.01; done"
    model.script = until_told(flood, "before the disk filled")

    goal = run(cli, shop, env={"LONGWATCH_OVERLAYS": overlays}).wait().json

    assert (goal["outcome"], goal["spent"]["turns"]) == ("verified", 2)
    assert f"mostly in {shop}/dump.bin" in prompts(model)[-1].prompt
    assert (shop / "half.txt").exists() and not (shop / "dump.bin").exists()


def test_a_check_that_fills_the_disk_through_a_deleted_file_fails_and_the_agent_is_told(
    disk, cli, shop, model
):
    flood = "exec 3>log; rm log; head -c 60000000 /dev/zero >&3; "
    flood += "while head -c 500000 /dev/zero >&3; do sleep 0.01; done"
    model.script = fixing()

    goal = run(cli, shop, "--check", f"{CHECK} || {{ {flood}; }}").wait().json

    assert goal["outcome"] == "verified"
    assert "before the disk filled" in prompts(model)[0].prompt and f"{shop}/log;" in prompts(model)[0].prompt


@pytest.mark.parametrize("chosen_host", ["codex", "claude", "acp:opencode"], indirect=True)
def test_a_chats_turn_that_takes_too_much_memory_is_ended_and_the_next_is_told(
    chosen_host, home, cli, shop, model
):
    home.config.write_text("max_memory_mb = 800\n" + home.config.read_text())
    model.script = steps(Shell(HOG), Hold())
    chat = ("chat", "--dir", shop, "--network")

    assert "`max_memory_mb`" in cli(*chat, "build it", status=1).stderr

    if chosen_host == "codex":  # the rest is the same for every host
        model.script = lambda _: Say("ok")
        cli("chat", "--conversation", "c1", "try again")
        assert "your last turn was ended at the limit" in model.requests[-1].prompt


def test_a_goal_waits_out_a_disk_that_the_owner_filled_and_goes_on_by_itself(disk, cli, shop, model):
    model.script = steps(Shell("touch $TMPDIR/begun; sleep 60"), Hold())
    running = run(cli, shop)
    wait_until((disk.seen / "home-work/scratch/g1/tmp/begun").exists)

    ballast = disk.fill()

    running.wait_for("g1 goes on by itself once there is room")
    status = cli.json("status")
    assert [item["kind"] for item in status["attention"]["items"]] == ["disk"]
    assert "once there is room" in cli("status").stdout and '"disk_full"' in cli("status", "--json").stdout
    model.script = fixing()
    ballast.unlink()
    goal = running.wait().json
    assert (goal["outcome"], goal["spent"]["turns"]) == ("verified", 1)
    assert "Last failure" not in prompts(model)[-1].prompt
    assert "disk" not in [item["kind"] for item in cli.json("status")["attention"]["items"]]


def test_a_goal_waits_out_a_full_disk_under_its_repository_too(disk, cli, shop, model, tmp_path):
    shutil.copytree(shop, disk.seen / "shop")
    ballast, model.script = disk.fill(), fixing()

    running = run(cli, disk.path / "shop", "--worktree", env={"LONGWATCH_HOME": str(tmp_path / "home")})

    running.wait_for(f"goes on by itself once there is room: the disk of {disk.path}/shop is nearly full")
    ballast.unlink()
    assert running.wait().json["outcome"] == "verified"


def test_what_a_killed_runner_could_not_store_is_charged_all_the_same(home, store, cli, shop, model):
    blocked, costly = threading.Event(), Shell("true", Tokens(input=7000, output=500))
    model.script = steps(Hold(blocked, costly), costly, Hold())
    running = run(cli, shop)
    model.wait()

    with store.transaction(write=True):
        blocked.set()
        wait_until(lambda: any(os.readlink(tab).startswith("15000 ") for tab in home.tabs.glob("u*[0-9]")))
        running.kill()

    spent = cli.json("goal", "show", "g1")["spent"]
    assert spent["tokens"] - spent["estimated"] == 15_000 and not any(home.tabs.iterdir())


@pytest.fixture
def filled(disk, cli, shop, model):
    """A goal that has spent its budget, and whose temporary files fill the disk to the last byte."""
    run(cli, shop, "--max-turns", 1).wait(4)
    return disk.fill("home-work/scratch/g1/tmp/big")


@pytest.mark.parametrize("command", [("goal", "cancel", "g1"), ("db", "prune")])
def test_on_a_full_disk_the_owner_can_look_and_get_the_room_back(filled, disk, cli, command):
    assert "g1" in cli("status").stdout

    cli(*command)

    assert disk.used() < 0.1


def test_with_the_reserve_gone_too_each_command_names_the_folder_to_remove(filled, disk, cli):
    os.unlink(disk.seen / "home/reserve")
    disk.fill()

    for command in (["status"], ["goal", "cancel", "g1"], ["db", "prune"]):
        assert f"you can remove {disk.path}/home-work/scratch/g1/tmp," in cli(*command, status=1).stderr

    shutil.rmtree(filled.parent)
    cli("goal", "cancel", "g1")
