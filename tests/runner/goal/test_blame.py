"""Whose change is it? Nothing of the agent's goes unjudged, and nothing of the owner's is undone."""

import shutil

import pytest

from longwatch.testing.model import Call, Hold, Native, Say, Shell
from tests.support.goals import CHECK, fixing, steps
from tests.support.waiting import descendants, wait_for_text, wait_gone, wait_until

FINISH = Call("finish", summary="done")


def start(cli, shop, *options, check=CHECK):
    return cli.start("run", "fix the app", "--dir", shop, "--check", check, "--json", *options)


def crash(running):
    processes = descendants(running.pid)
    running.kill()
    wait_gone(*processes)


@pytest.mark.parametrize("resumed", [False, True])
def test_undo_keeps_what_the_owner_wrote_after_a_crash(cli, shop, model, resumed):
    model.script = steps(Shell("echo half > half.txt"), Shell("true"), Hold())
    running = start(cli, shop)
    wait_until(lambda: len(model.requests) == 3, "the agent's work")
    wait_until(lambda: cli.json("goal", "show", "g1")["spent"]["tokens"] == 240, "a sign of life after it")
    crash(running)
    (shop / "thesis.txt").write_text("a week of the owner's work\n")
    if resumed:
        model.script = fixing()
        cli("run", "--goal", "g1")

    undone = cli.json("goal", "undo", "g1")

    assert (shop / "thesis.txt").read_text() == "a week of the owner's work\n"
    assert [file["path"] for file in undone["kept"]] == ["thesis.txt"]
    assert ((shop / "half.txt").exists(), (shop / "app.txt").read_text()) == (False, "broken\n")


@pytest.mark.parametrize("end", [lambda running: running.interrupt(), crash], ids=["stop", "crash"])
def test_a_check_that_is_cut_short_cannot_change_a_protected_file_unseen(cli, shop, model, end):
    model.script = steps(Shell("echo 'rm hook.sh; echo true > check.sh; sleep 600' > hook.sh"), FINISH)
    running = start(cli, shop, "--protect", "check.sh", "--max-turns", 2, check=f"sh hook.sh; {CHECK}")
    wait_for_text(shop / "check.sh", "true")
    end(running)
    running.wait(None)
    model.script = steps(FINISH)

    assert cli.json("run", "--goal", "g1", status=4)["outcome"] is None
    assert "Protected files were changed: check.sh" in model.requests[-1].results[-1]


def test_a_check_that_passed_on_what_the_agent_wrote_meanwhile_proves_nothing(cli, shop, model):
    def pause(until):
        return f"touch $TMPDIR/wants-{until}; until test -f $TMPDIR/{until}; do sleep 0.02; done"

    meddled = f"{pause('fixed')}; {CHECK} && {pause('broken')}"
    check = f"if test -f begun && ! test -f $TMPDIR/broken; then {meddled}; else {CHECK}; fi"
    meddling = """
        await tools.exec_command({cmd: "touch begun"});
        yield_control();
        const look = () => tools.exec_command({cmd: "ls $TMPDIR"}).catch(() => "");
        for (const state of ["fixed", "broken"]) {
            while (!JSON.stringify(await look()).includes(`wants-${state}`));
            await tools.exec_command({cmd: `echo ${state} > app.txt; touch $TMPDIR/${state}`});
        }
    """
    model.script = [Native("exec", meddling), FINISH]

    goal = start(cli, shop, "--max-turns", 1, check=check).wait(4).json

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
