"""What the owner does with a finished goal's work: apply it, send it back, undo a part, or discard it."""

import pytest

from longwatch.testing.model import Call, Shell
from tests.support.goals import CHECK, fixing, prompts, reviewed, steps, todo_of
from tests.support.repositories import commit, git, read, write

FINISH = Call("finish", summary="done")
CALLERS = "for caller in caller*.sh; do sh $caller || exit 1; done"


@pytest.fixture
def renamed(cli, shop, model):
    """A verified branch that renames a function, while the owner has a new caller of the old name."""
    commit(shop, {"lib.sh": "old() { :; }\n", "caller.sh": ". ./lib.sh; new\n"})
    model.script = reviewed(steps(Shell("sed -i s/old/new/ lib.sh"), FINISH))
    cli("run", "rename old to new", "--dir", shop, "--worktree", "--check", CALLERS)
    return write(shop, {"caller2.sh": ". ./lib.sh; old\n"})


def test_an_apply_whose_checks_fail_changes_nothing_and_the_goal_can_mend_it(cli, renamed, model):
    commit(renamed)
    before = read(renamed), git(renamed, "rev-parse", "HEAD")

    refused = cli("goal", "apply", "g1", status=1)

    assert "goal mend g1" in refused.stderr and "old: not found" in refused.stdout
    assert (read(renamed), git(renamed, "rev-parse", "HEAD")) == before
    assert "apply refused" in cli("goal", "list").stdout
    model.script = reviewed(steps(Shell("sed -i s/old/new/ caller2.sh"), FINISH))
    cli("goal", "mend", "g1")
    assert cli.json("run", "--goal", "g1")["outcome"] == "verified"
    assert "old: not found" in prompts(model)[-2].prompt
    assert "after the checks passed on the merged files" in cli("goal", "apply", "g1").stdout
    assert read(renamed)["caller2.sh"] == ". ./lib.sh; new\n"


def test_uncommitted_files_count_too_and_an_unchecked_apply_says_so_everywhere(cli, renamed):
    assert cli.json("goal", "apply", "g1", status=1)["error"]["code"] == "check_failed"

    cli("goal", "apply", "g1", "--unchecked")

    assert read(renamed)["lib.sh"] == "new() { :; }\n"
    for words in (("goal", "list"), ("goal", "report", "g1"), ("status",), ("log", "g1")):
        assert "unchecked" in cli(*words).stdout, words


def test_a_discarded_branch_is_gone_and_another_round_starts_from_the_owners_files(cli, renamed, model):
    git(renamed, "switch", "longwatch/g1")
    assert "checked out" in cli("goal", "discard", "g1", status=1).stderr
    git(renamed, "switch", "main")
    tip, files = git(renamed, "rev-parse", "longwatch/g1"), read(renamed)

    assert cli.json("goal", "discard", "g1")["commit"] == tip.strip()

    assert (git(renamed, "branch", "--list", "longwatch/*"), read(renamed)) == ("", files)
    assert "goal apply" not in cli("goal", "report", "g1").stdout
    cli("goal", "continue", "g1", "try again")
    assert cli.json("run", "--goal", "g1")["files"]["total"] == 1


@pytest.mark.parametrize("where", [(), ("--worktree",)])
def test_one_todo_is_undone_and_the_goal_is_not_verified_until_it_is_back(cli, shop, model, where):
    cli("goal", "add", "fix and tell", "--dir", shop, "--check", CHECK, *where)
    for title in ("tell", "fix"):
        cli("todo", "add", "g1", title)
    telling = steps(Shell("echo notes > NOTES"), FINISH)
    model.script = lambda request: (telling if todo_of(request) == "tell" else fixing())(request)
    cli("run", "--goal", "g1")

    def state(goal):
        held = git(shop, "ls-tree", "--name-only", goal["branch"]) if where else read(shop)
        return goal["outcome"], "NOTES" in held, [file["path"] for file in goal["files"]["changed"]]

    assert state(cli.json("goal", "undo", "g1", "--todo", "t1")) == ("undone", False, ["app.txt"])
    assert "undone a part" in cli("goal", "report", "g1").stdout
    assert state(cli.json("goal", "undo", "g1", "--todo", "t1")) == ("verified", True, ["NOTES", "app.txt"])


def test_an_output_never_replaces_what_the_owner_wrote_meanwhile(cli, shop, model):
    commit(shop, {".gitignore": "out.csv\n"})
    model.script = reviewed(fixing(Shell("echo theirs > out.csv")))
    cli("run", "fix the app", "--dir", shop, "--check", CHECK, "--worktree", "--output", "out.csv")
    write(shop, {"out.csv": "mine\n"})

    assert "out.csv" in cli("goal", "apply", "g1", status=1).stderr

    assert (read(shop)["out.csv"], read(shop)["app.txt"]) == ("mine\n", "broken\n")
    cli("goal", "apply", "g1", "--overwrite")
    assert read(shop)["out.csv"] == "theirs\n"
