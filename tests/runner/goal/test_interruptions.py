"""Budgets, limits, signals and crashes: work stops when it must, and goes on where it was."""

import os
import signal
import threading
import time

import psutil

from longwatch.testing.model import Call, Fail, Hold, Say, Shell, Tokens
from tests.support.chats import stubborn
from tests.support.goals import CHECK, FIX, detached, fixing, prompts, sleepers, steps
from tests.support.repositories import git
from tests.support.waiting import descendants, is_running, wait_gone, wait_until


def start(cli, shop, *options):
    return cli.start("run", "fix the app", "--dir", shop, "--check", CHECK, "--json", *options)


def busy(cli, shop, model, *options):
    """A run whose agent has written a file and left two processes going."""
    model.script = steps(Shell("echo half > half.txt"), Shell(detached()), Hold())
    running = start(cli, shop, *options)
    wait_until(lambda: len(sleepers(running.pid)) == 2, "the agent's processes")
    return running, descendants(running.pid)


def test_a_turn_is_cut_at_the_report_that_passes_the_token_budget(cli, shop, model):
    hungry = Shell("true", usage=Tokens(input=3000, cached=50_000, output=1000))
    model.script = steps(hungry, hungry, hungry, Hold())

    goal = start(cli, shop, "--max-tokens", 10_000).wait(4).json

    assert goal["spent"]["tokens"] == 12_000
    assert cli.json("run", "--goal", "g1", status=4)["spent"]["turns"] == 1
    assert [item["kind"] for item in cli.json("status")["attention"]["items"]] == ["budget"]
    model.script = fixing()
    cli("goal", "edit", "g1", "--max-tokens", 20_000)
    assert cli.json("run", "--goal", "g1")["outcome"] == "verified"


def test_a_silent_turn_is_cut_when_the_time_budget_runs_out(cli, shop, model):
    model.script = [Hold()]

    goal = start(cli, shop, "--max-time", "1.5s").wait(4).json

    assert goal["spent"]["turns"] == 1
    assert goal["spent"]["seconds"] >= 1.5


def test_a_usage_limit_parks_the_goal_and_then_it_goes_on_unaided(cli, shop, model):
    resets = []

    def script(request):
        if resets:
            assert time.time() >= resets[0]
            return fixing()(request)
        resets.append(int(time.time()) + 3)
        return Fail(429, "usage_limit", resets[0])

    model.script = script
    running = start(cli, shop)
    running.wait_for("is at its usage limit until")

    assert running.wait().json["outcome"] == "verified"
    assert "# Last failure" not in prompts(model)[1].prompt


def test_ctrl_c_ends_every_process_and_pauses_the_goal(cli, shop, model):
    running, processes = busy(cli, shop, model)

    running.interrupt()
    goal = running.wait(130).json

    assert not any(map(is_running, processes))
    assert (goal["state"], goal["todos"]["open"], goal["files"]["total"]) == ("paused", 1, 1)
    model.script = fixing()
    assert cli.json("run", "--goal", "g1")["spent"]["turns"] == 2


def test_ctrl_c_ends_the_agent_while_another_process_holds_the_store(cli, shop, model, chats):
    running, _ = busy(cli, shop, model)
    processes = sleepers(running.pid)

    with chats.store.transaction(write=True):
        running.interrupt()
        wait_gone(*processes)

    assert running.wait(130).json["state"] == "paused"


def test_a_run_that_joins_the_services_turn_says_so_and_ctrl_c_ends_that_turn(cli, shop, model, chats):
    model.script = steps(Shell(detached()), Hold())
    cli("goal", "add", "fix the app", "--dir", shop)
    processes = stubborn(chats.serve())
    running = cli.start("run", "--goal", "g1")
    running.wait_for("another runner has turn u2")

    running.interrupt()
    running.wait(130)

    assert not any(map(is_running, processes))


def test_a_stop_from_another_process_returns_only_once_the_processes_are_gone(cli, shop, model):
    running, _ = busy(cli, shop, model)
    processes = sleepers(running.pid)

    stop = cli.json("stop", "g1")

    assert not any(map(is_running, processes))
    assert stop["result"] == "stopped"
    assert running.wait(1).json["state"] == "paused"


def test_a_killed_run_takes_its_agent_with_it_and_goes_on_at_once(cli, shop, model):
    running, processes = busy(cli, shop, model)

    running.kill()
    wait_gone(*processes)
    model.script = fixing()
    goal = cli.json("run", "--goal", "g1")

    assert (goal["outcome"], goal["spent"]["turns"]) == ("verified", 2)
    assert [file["path"] for file in goal["files"]["changed"]] == ["app.txt", "half.txt"]
    assert "turn interrupted; its work is taken up again" in cli("log", "g1").stdout


def test_a_stop_finishes_even_though_the_runner_has_died(cli, shop, model):
    running, _ = busy(cli, shop, model)
    running.kill()

    assert cli.json("stop", "g1")["ended"]
    assert cli.json("status")["running"] == []


def test_a_host_that_dies_fails_its_turn_and_the_next_one_goes_on(cli, shop, model):
    running, processes = busy(cli, shop, model)
    model.script = fixing()

    host = next(
        psutil.Process(pid) for pid in processes if "app-server" in psutil.Process(pid).cmdline()[1:2]
    )
    host.kill()

    assert running.wait().json["spent"]["turns"] == 2
    assert not any(map(is_running, processes))


def test_a_silent_agent_keeps_its_lease_and_a_second_run_is_refused(cli, shop, model, home):
    home.config.write_text("lease_seconds = 1\n")
    answer = threading.Event()
    model.script = steps(Hold(answer, Shell(FIX)), Call("finish", summary="fixed"))
    running = start(cli, shop)
    wait_until(lambda: model.requests, "the model call")
    began = cli.json("status")["runners"][0]["expires"]

    wait_until(lambda: cli.json("status")["runners"][0]["seen"] > began + 1, "renewals past the first lease")
    assert cli.json("run", "--goal", "g1", status=1)["error"]["code"] == "running"
    assert cli.json("todo", "claim", "g1")["reason"] == "claimed"
    answer.set()

    assert running.wait().json["spent"]["turns"] == 1


def test_a_todo_taken_away_has_its_worker_ended_before_the_next_begins(cli, shop, model):
    running, _ = busy(cli, shop, model)
    processes = sleepers(running.pid)

    def script(request):
        assert not any(map(is_running, processes))
        return fixing()(request)

    model.script = script
    cli("todo", "reopen", "t1")

    assert running.wait().json["outcome"] == "verified"


def test_a_frozen_runners_agent_is_ended_before_its_work_is_taken_over(cli, shop, model, home):
    home.config.write_text("lease_seconds = 1\n")
    running, _ = busy(cli, shop, model)
    processes = sleepers(running.pid)
    os.kill(running.pid, signal.SIGSTOP)
    model.script = fixing()

    cli.start("serve", "--port", 0)
    wait_until(lambda: cli.json("goal", "show", "g1")["state"] == "done", "the other runner's result")

    assert not any(map(is_running, processes))


def test_the_goal_pauses_if_the_branch_changes_under_it(cli, shop, model):
    switched = threading.Event()
    model.script = fixing(Hold(switched, Shell("true")))
    running = start(cli, shop)
    wait_until(lambda: model.requests, "the model call")

    git(shop, "switch", "-c", "hotfix")
    switched.set()

    assert running.wait(1).json["error"]["code"] == "branch_changed"
    model.script = fixing()
    assert cli.json("run", "--goal", "g1")["state"] == "done"


def test_a_correction_reaches_the_running_turn(cli, shop, model):
    musing = Say("let me think", chunks=2, pause=threading.Event())
    model.script = lambda request: fixing()(request) if "use the other file" in request.text else musing
    running = start(cli, shop)
    wait_until(lambda: model.requests, "the model call")

    cli("steer", "g1", "use the other file")

    assert running.wait().json["spent"]["turns"] == 1


def test_two_goals_never_write_in_one_folder_at_once(cli, shop, model):
    first, _ = busy(cli, shop, model)
    second = start(cli, shop)
    second.wait_for("is writing in")
    model.script = fixing()

    first.interrupt()

    assert second.wait().json["outcome"] == "verified"
