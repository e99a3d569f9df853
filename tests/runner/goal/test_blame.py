"""Whose change is it? Nothing of the agent's goes unjudged, and nothing of the owner's is undone."""

import shutil
from contextlib import closing

import pytest
from msgspec.structs import replace

from longwatch.core.base.goal_parts import Start
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Goal
from longwatch.core.goals.spans import Span
from longwatch.store.database import open_store
from longwatch.testing.model import Call, Hold, Native, Say, Shell
from longwatch.workspace.snapshots import Snapshots
from tests.support.goals import CHECK, FIX, fixing, sleepers, steps
from tests.support.repositories import git, write
from tests.support.waiting import descendants, wait_gone, wait_until

FINISH = Call("finish", summary="done")


def start(cli, shop, *options, check=CHECK):
    return cli.start("run", "fix the app", "--dir", shop, "--check", check, "--json", *options)


def crash(running):
    processes = descendants(running.pid)
    running.kill()
    wait_gone(*processes)


@pytest.mark.parametrize("resumed", [False, True])
def test_a_crashed_turn_lands_and_undo_keeps_what_the_owner_wrote_since(cli, shop, model, resumed):
    model.script = steps(Shell("echo half > half.txt"), Hold())
    running = start(cli, shop)
    wait_until(lambda: len(model.requests) == 2, "the agent's work")
    crash(running)
    (shop / "thesis.txt").write_text("a week of the owner's work\n")
    if resumed:
        model.script = fixing()
        cli("run", "--goal", "g1")

    undone = cli.json("goal", "undo", "g1")

    assert (shop / "thesis.txt").read_text() == "a week of the owner's work\n"
    assert [file["path"] for file in undone["reverted"]] == ["app.txt"] * resumed + ["half.txt"]
    assert undone["kept"] == []
    assert ((shop / "half.txt").exists(), (shop / "app.txt").read_text()) == (False, "broken\n")


def test_a_goal_that_crashed_before_layers_shows_its_change_goes_on_and_is_undone(cli, shop, model, home):
    cli("goal", "add", "fix the app", "--dir", shop, "--check", CHECK)
    first = Snapshots(home, shop).take()
    second = Snapshots(home, write(shop, {"earlier.txt": "earlier\n"})).take()
    write(shop, {"unsure.txt": "whose?\n"})

    def as_released(tx):
        tx.update(get(tx, Goal, "g1"), start=Start(first, False, branch="main"))
        span = Span(id="old", number=-2, goal="g1", turn="u0", folder=str(shop), first=first, last=second)
        tx.insert(span)
        tx.insert(replace(span, id="open", number=-1, first=second, last=None))

    with closing(open_store(home)) as store:
        store.write(as_released)
    model.script = fixing()

    assert "+whose?" in cli("goal", "diff", "g1").stdout
    assert cli.json("run", "--goal", "g1")["files"]["total"] == 3
    undone = cli.json("goal", "undo", "g1")

    assert [file["path"] for file in undone["reverted"]] == ["app.txt", "earlier.txt"]
    assert [file["path"] for file in undone["kept"]] == ["unsure.txt"]


@pytest.mark.parametrize("end", [lambda running: running.interrupt(), crash], ids=["stop", "crash"])
def test_a_check_that_is_cut_short_changes_no_file(cli, shop, model, end):
    model.script = steps(Shell("echo 'rm hook.sh; echo true > check.sh; sleep 60602' > hook.sh"), FINISH)
    running = start(cli, shop, "--protect", "check.sh", "--max-turns", 2, check=f"sh hook.sh; {CHECK}")
    wait_until(lambda: sleepers(running.pid), "the check")
    end(running)
    running.wait(None)
    model.script = steps(Shell("rm hook.sh"), FINISH)

    assert cli.json("run", "--goal", "g1", status=4)["outcome"] is None
    assert "app is broken" in model.requests[-1].results[-1]
    assert git(shop, "status", "--short") == ""


def test_a_pass_on_files_that_the_agent_changed_meanwhile_proves_nothing(cli, shop, model, tmp_path):
    (shared := tmp_path / "shared").mkdir()
    pause = f"touch {shared}/checking; until test -f {shared}/broken; do sleep 0.02; done"
    meddling = f"""
        await tools.exec_command({{cmd: "{FIX}"}});
        yield_control();
        const look = () => tools.exec_command({{cmd: "ls {shared}"}}).catch(() => "");
        while (!JSON.stringify(await look()).includes("checking"));
        await tools.exec_command({{cmd: "echo broken again > app.txt; touch {shared}/broken"}});
    """
    model.script = [Native("exec", meddling), FINISH]
    check = f"{CHECK} && {{ {pause}; }}"

    goal = start(cli, shop, "--max-turns", 1, "--allow-write", shared, check=check).wait(4).json

    assert [each["passed"] for each in cli.json("goal", "evidence", "g1")["items"]][:2] == [False, True]
    assert (goal["outcome"], goal["todos"]["open"]) == (None, 1)


def test_a_crashed_goal_whose_snapshots_are_gone_does_not_hold_up_its_folder(cli, shop, model, home):
    model.script = [Hold()]
    running = start(cli, shop)
    model.wait()
    crash(running)
    shutil.rmtree(home.snapshots)
    (shop / "later.txt").touch()
    model.script = fixing()

    assert start(cli, shop).wait().json["outcome"] == "verified"


def test_a_chats_agent_has_no_way_to_mark_a_todo_done(cli, shop, model, home):
    cli("goal", "add", "fix the app", "--dir", shop, "--manual", "--check", CHECK)
    cli("todo", "add", "g1", "fix it")
    lease = cli.json("todo", "claim", "g1")["lease"]
    done = f"LONGWATCH_HOME={home.state} longwatch todo done t1 --lease {lease}"
    model.script = [Shell(f"{done}; echo status $?"), Say("It is done, and the tests pass.")]

    cli("chat", "finish t1", "--dir", shop, "--write")

    assert not model.requests[0].tool("finish")
    assert "status 1" in model.requests[1].results[0]
    assert cli.json("todo", "show", "t1")["state"] == "claimed"
