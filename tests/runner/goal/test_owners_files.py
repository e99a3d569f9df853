"""The owner goes on working in the folder while a goal does, and loses nothing."""

import base64
from pathlib import Path

import psutil
import pytest

from longwatch.testing.model import Call, Native, Say, Shell
from tests.support.goals import CHECK, FIX, fixing, reviewed, steps
from tests.support.hosts import PNG
from tests.support.repositories import commit, git, read, write
from tests.support.waiting import wait_until

FINISH = Call("finish", summary="done")


def start(cli, shop, *options, check=CHECK):
    return cli.start("run", "fix the app", "--dir", shop, "--check", check, "--json", *options)


def test_what_the_owner_writes_is_never_the_turns_and_ignored_files_are_out_of_reach(
    cli, shop, meanwhile, screens
):
    commit(shop, {".gitignore": ".env\n*.sqlite3\n"})
    write(shop, ignored := {".env": "KEY=1\n", "dev.sqlite3": "rows\n"})
    meanwhile.around(fixing(meanwhile.step, Shell("git clean -fdx; ! test -e .env")))
    running = start(cli, shop, "--protect", "tests/")
    with meanwhile:
        commit(shop, committed := {"thesis.md": "thesis\n", "tests/test_app.py": "assert 'mine'\n"})
        write(shop, {"draft.md": "draft\n"})

    goal = running.wait().json
    cli("goal", "undo", "g1")

    assert (goal["outcome"], goal["files"]["changed"]) == (
        "verified",
        [{"path": "app.txt", "status": "modified"}],
    )
    assert (
        read(shop).items() >= (ignored | committed | {"draft.md": "draft\n", "app.txt": "broken\n"}).items()
    )


def test_a_conflict_is_left_to_the_agents_next_turn(cli, shop, model, meanwhile):
    first = steps(Shell(FIX), meanwhile.step, FINISH)
    second = steps(Shell("cat app.txt; echo fixed, and improved > app.txt"), FINISH)
    meanwhile.around(lambda r: (second if "Both versions are in app.txt" in r.prompt else first)(r))
    running = start(cli, shop)
    with meanwhile:
        write(shop, {"app.txt": "improved\n"})

    goal = running.wait().json

    assert (goal["outcome"], goal["spent"]["turns"]) == ("verified", 2)
    assert "improved\n=======\nfixed\n" in model.requests[-1].results[-1]
    cli("goal", "undo", "g1")
    assert read(shop)["app.txt"] == "improved\n"


@pytest.mark.parametrize("how", ["switch", "move"])
def test_a_turn_that_could_not_land_is_kept_and_still_judged(cli, shop, model, meanwhile, how):
    meanwhile.around(steps(Shell(f"{FIX}; : > tests/test_new.py"), meanwhile.step, Say("ok")))
    running = start(cli, shop, "--protect", "test_*.py", "--max-turns", 2)
    with meanwhile:
        moved = shop.rename(shop.with_name("away")) if how == "move" else git(shop, "switch", "-c", "hotfix")

    assert running.wait(1).json["state"] == "paused"
    if how == "move":
        moved.rename(shop)
    else:
        assert "kept in its layer" in cli("status").stdout
    assert git(shop, "status", "--short") == ""
    model.script = steps(FINISH)
    goal = cli.json("run", "--goal", "g1", status=4)

    assert "Protected files were changed: tests/test_new.py" in model.requests[-1].results[-1]
    assert (goal["outcome"], goal["files"]["total"]) == (None, 2)


def test_pruning_keeps_a_layer_whose_work_never_landed(cli, shop, meanwhile):
    meanwhile.around(steps(Shell(FIX), meanwhile.step, Say("ok")))
    running = start(cli, shop)
    with meanwhile:
        git(shop, "switch", "-c", "hotfix")
    running.wait(1)
    cli("goal", "cancel", "g1")

    (kept,) = cli.json("db", "prune", "--older-than", "0.001s")["kept"]

    assert read(Path(kept, "g1/files")) == {"app.txt": "fixed\n"}


def test_what_a_cancelled_goal_could_not_land_never_comes_with_another_goals_undo(
    cli, shop, model, meanwhile
):
    meanwhile.around(steps(Shell("rm check.sh"), meanwhile.step, Say("ok")))
    running = start(cli, shop)
    with meanwhile:
        git(shop, "switch", "-c", "hotfix")
    running.wait(1)
    cli("goal", "cancel", "g1")
    git(shop, "switch", "main")
    model.script = fixing()

    start(cli, shop).wait()
    cli("goal", "undo", "g2")

    assert git(shop, "status", "--short") == ""


def test_a_log_that_a_server_appends_to_costs_no_review_and_blocks_no_undo(cli, shop, model):
    def script(request):
        with (shop / "server.log").open("a") as log:
            log.write("request\n")
        return reviewed(fixing())(request)

    model.script = script

    goal = start(cli, shop, "--review").wait().json

    assert (goal["outcome"], goal["spent"]["turns"], goal["files"]["total"]) == ("verified", 1, 1)
    assert cli.json("goal", "evidence", "g1")["total"] == 4  # the start, and three in a row
    assert [file["path"] for file in cli.json("goal", "undo", "g1")["reverted"]] == ["app.txt"]


def test_a_file_that_the_owner_breaks_during_the_last_check_is_checked_again(cli, shop, model, tmp_path):
    commit(shop, {"lib.txt": "sound\n"})
    go = tmp_path / "go"
    model.script = fixing()
    check = f"{CHECK} && grep sound lib.txt && until test -f {go}; do sleep 0.0606; done"
    running = start(cli, shop, "--max-turns", 1, check=check)
    wait_until(lambda: waiting_check(running.pid), "the check")

    write(shop, {"lib.txt": "unwell\n"})
    go.touch()

    assert running.wait(4).json["outcome"] is None
    assert [each["passed"] for each in cli.json("goal", "evidence", "g1")["items"]] == [False, True, False]
    assert read(shop)["lib.txt"] == "unwell\n"


def test_a_pass_while_the_owners_edit_was_stashed_counts_for_nothing(cli, shop, model, tmp_path):
    commit(shop, {"lib.txt": "sound\n"})
    write(shop, {"lib.txt": "unwell\n"})
    model.script = fixing()
    stashed, popped = tmp_path / "stashed", tmp_path / "popped"
    check = (
        f"{CHECK} && until test -f {stashed}; do sleep 0.0606; done && grep sound lib.txt && "
        f"until test -f {popped}; do sleep 0.0607; done"
    )
    running = start(cli, shop, "--max-turns", 1, check=check)
    wait_until(lambda: waiting_check(running.pid), "the check")
    git(shop, "stash")
    stashed.touch()
    wait_until(lambda: waiting_check(running.pid, "0.0607"), "the check to read the file")
    git(shop, "stash", "pop")
    popped.touch()

    assert running.wait(4).json["outcome"] is None


@pytest.mark.parametrize("where", [[], ["--worktree"]])
def test_what_the_owner_builds_during_one_check_is_not_what_the_next_tests(cli, shop, model, tmp_path, where):
    commit(shop, {".gitignore": "app\n", "Makefile": "app: app.txt\n\tcp app.txt app\n"})
    model.script = steps(Shell("echo worse > app.txt"), FINISH)
    go = tmp_path / "go"
    slow = f"grep worse app.txt && until test -f {go}; do sleep 0.0606; done"
    running = start(cli, shop, "--check", "make && grep broken app", "--max-turns", 1, *where, check=slow)
    wait_until(lambda: waiting_check(running.pid), "the check")

    write(shop, {"app": "broken\n"})
    go.touch()

    running.wait(4)
    assert "Not done" in model.requests[-1].results[-1]


def waiting_check(pid, nap="0.0606"):
    try:
        return any(
            child.cmdline() == ["sleep", nap] for child in psutil.Process(pid).children(recursive=True)
        )
    except psutil.Error:
        return False


@pytest.mark.parametrize("chosen_host", ["codex", "claude", "acp:opencode"], indirect=True)
def test_a_hosts_own_file_tools_see_and_write_the_layer(cli, shop, model, meanwhile, chosen_host):
    new = str(shop / "docs/new.txt")
    tools = {
        "codex": [
            Shell(f"echo {base64.b64encode(PNG).decode()} | base64 -d > made.png"),
            Native("view_image", {"path": str(shop / "made.png")}),
            Native(
                "apply_patch",
                "*** Begin Patch\n*** Update File: made.txt\n@@\n-made\n+edited\n"
                "*** Add File: docs/new.txt\n+new\n*** End Patch\n",
            ),
        ],
        "claude": [
            Native("Read", {"file_path": str(shop / "made.txt")}),
            Native(
                "Edit", {"file_path": str(shop / "made.txt"), "old_string": "made", "new_string": "edited"}
            ),
            Native("Write", {"file_path": new, "content": "new\n"}),
        ],
        "acp:opencode": [
            Native("read", {"filePath": str(shop / "made.txt")}),
            Native("edit", {"filePath": str(shop / "made.txt"), "oldString": "made", "newString": "edited"}),
            Native("write", {"filePath": new, "content": "new\n"}),
        ],
    }[chosen_host]
    meanwhile.around(reviewed(fixing(Shell("echo made > made.txt"), *tools, meanwhile.step)))
    running = start(cli, shop, *["--network"] * chosen_host.startswith("acp"))
    with meanwhile:
        assert git(shop, "status", "--short") == ""

    assert running.wait().json["outcome"] == "verified"
    assert ((shop / "made.txt").read_text(), Path(new).read_text()) == ("edited\n", "new\n")
    assert chosen_host != "codex" or model.requests[-1].images == 1
    assert chosen_host != "claude" or "1\tmade" in model.requests[2].results[1]
