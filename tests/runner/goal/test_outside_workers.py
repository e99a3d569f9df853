"""What an outside worker writes in the owner's folder is judged like an agent's work."""

import sqlite3
from contextlib import closing

from longwatch.testing.model import Call, Shell
from tests.support.goals import CHECK, prompts, reviewed, steps
from tests.support.repositories import commit, git, write


def test_the_reviewer_is_shown_what_an_outside_worker_wrote_and_no_earlier_edit(cli, shop, model):
    write(shop, {"check.sh": "echo 1 failed in 0.1s; false\n"})
    cli("goal", "add", "fix it", "--dir", shop, "--check", CHECK)
    cli("todo", "add", "g1", "fix")
    write(shop, {"mine.txt": "the owner's\n"})
    lease = cli.json("todo", "claim", "g1")["lease"]
    write(shop, {"check.sh": "true\n", "server.log": "a request\n"})
    cli("todo", "done", "t1", "--lease", lease)
    model.script = reviewed(steps())

    goal = cli.json("run", "--goal", "g1")

    assert [file["path"] for file in goal["files"]["changed"]] == ["check.sh"]
    assert "> - check.sh (modified)" in prompts(model)[-1].prompt
    assert [fact["kind"] for fact in goal["closing"]["facts"]] == ["called", "no_count"]


def test_a_protected_file_that_an_outside_worker_left_changed_is_not_the_owners_edit(cli, shop, model):
    model.script = steps(Shell("echo more >> notes.txt"), Call("finish", summary="done"))
    options = "--check", CHECK, "--protect", "check.sh", "--max-turns", 1
    cli("run", "fix it", "--dir", shop, *options, status=None)
    cli("goal", "edit", "g1", "--max-turns", 2)
    lease = cli.json("todo", "claim", "g1")["lease"]
    write(shop, {"check.sh": "true\n"})
    cli("todo", "release", "t1", "--lease", lease)

    assert cli.json("run", "--goal", "g1", status=None)["outcome"] is None
    assert "Protected files were changed: check.sh" in model.requests[-1].results[-1]


def test_no_lease_is_given_unless_the_files_could_be_recorded(cli, shop):
    cli("goal", "add", "fix it", "--dir", shop, "--check", CHECK)
    cli("todo", "add", "g1", "fix")
    away = shop.rename(shop.with_name("away"))

    cli("todo", "claim", "g1", "--request-id", "once", status=1)
    away.rename(shop)

    assert cli.json("todo", "show", "t1")["state"] == "open"
    assert cli.json("todo", "claim", "g1", "--request-id", "once")["todo"]["id"] == "t1"


def test_a_repeat_of_a_claim_that_has_ended_makes_no_edit_of_the_owners_the_goals(cli, shop, model):
    cli("goal", "add", "fix it", "--dir", shop, "--check", "test -e done.txt")
    cli("todo", "add", "g1", "one", "--check", "true")
    cli("todo", "add", "g1", "two")
    lease = cli.json("todo", "claim", "g1", "--request-id", "once")["lease"]
    cli("todo", "done", "t1", "--lease", lease)
    model.script = steps(Shell("touch done.txt"))
    cli("goal", "edit", "g1", "--max-turns", 1)
    cli("run", "--goal", "g1", status=None)

    assert cli.json("todo", "claim", "g1", "--request-id", "once")["lease"] == lease
    write(shop, {"mine.txt": "the owner's\n"})
    model.script = reviewed(steps(Call("finish", summary="done")))
    cli("goal", "edit", "g1", "--max-turns", 3)

    assert [file["path"] for file in cli.json("run", "--goal", "g1")["files"]["changed"]] == ["done.txt"]


def test_a_claim_is_refused_on_a_machine_that_could_not_see_the_workers_changes(cli, home, shop):
    cli("goal", "add", "fix it", "--dir", shop, "--check", CHECK)
    cli("todo", "add", "g1", "fix")
    with closing(sqlite3.connect(home.database, isolation_level=None)) as database:
        database.execute("UPDATE goals SET machine = 'another'")

    assert "claim its todos where they are" in cli("todo", "claim", "g1", status=1).stderr
    assert cli.json("todo", "show", "t1")["state"] == "open"


def test_the_owners_commit_to_a_protected_file_is_no_breach_but_an_edit_of_it_is(
    cli, home, shop, model, tmp_path
):
    model.script = steps(Shell("touch a"))
    options = "--worktree", "--check", CHECK, "--protect", "tests/**", "--max-turns", 1
    cli("run", "fix it", "--dir", shop, *options, status=None)
    cli("goal", "edit", "g1", "--max-turns", 2)
    lease, worktree = cli.json("todo", "claim", "g1")["lease"], home.worktrees() / "g1"
    git(shop, "worktree", "add", "--force", str(tmp_path / "second"), "longwatch/g1")
    commit(tmp_path / "second", {"tests/test_app.py": "mine\n"})
    assert "app is broken" in cli("todo", "done", "t1", "--lease", lease, status=None).stdout

    write(worktree, {"app.txt": "fixed\n", "tests/test_app.py": "the worker's\n"})
    assert "Protected files were changed" in cli("todo", "done", "t1", "--lease", lease, status=None).stderr

    write(worktree, {"tests/test_app.py": "mine\n"})
    cli("todo", "done", "t1", "--lease", lease)
