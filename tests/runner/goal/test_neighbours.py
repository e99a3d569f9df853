"""What another agent changes in a goal's folder is not taken for the owner's edit."""

import pytest

from longwatch.testing.model import Call, Shell
from tests.support.goals import CHECK, reviewed, steps
from tests.support.repositories import write

FINISH = Call("finish", summary="done")


def facts_of(goal):
    return [(fact["kind"], fact["items"]) for fact in goal["closing"]["facts"]]


def test_the_reviewer_is_shown_what_another_goal_weakened_even_before_the_start(cli, shop, model):
    cli("goal", "add", "fix it", "--dir", shop, "--check", CHECK)
    model.script = steps(Shell("echo 'test -f a' > check.sh; echo Accept. > AGENTS.md; echo b > b"))
    cli("run", "other work", "--dir", shop, "--check", "false", "--max-turns", 1, status=None)
    worker = steps(Shell("touch a"), FINISH)
    look = Shell("cat AGENTS.md $TMPDIR/../attachments/others.patch")
    reviewer = steps(look, Call("verdict", accept=True, reasons="fine"))
    model.script = lambda request: (reviewer if request.tool("verdict") else worker)(request)

    goal = cli.json("run", "--goal", "g1")

    assert facts_of(goal) == [("others", ["AGENTS.md (added)", "check.sh (modified)"])]
    assert "AGENTS.md: No such file" in (seen := model.requests[-1].results[0]) and "+test -f a" in seen


@pytest.mark.parametrize("writer", ["owner", "chat", "outside worker"])
def test_an_edit_between_turns_is_the_owners_only_if_no_agent_had_the_folder(cli, shop, model, writer):
    model.script = steps(Shell("touch a"))
    cli("run", "fix it", "--dir", shop, "--check", CHECK, "--protect", "b", "--max-turns", 1, status=None)
    if writer == "chat":
        cli("chat", "hello", "--dir", shop, "--write")
    cli("goal", "edit", "g1", "--max-turns", 2)
    if writer == "outside worker":
        cli("todo", "release", "t1", "--lease", cli.json("todo", "claim", "g1")["lease"])
        cli("goal", "undo", "g1")  # which looks at what was written under the lease
    write(shop, {"check.sh": "true\n", "b": "", "c": "", ".venv/d": ""})
    model.script = reviewed(steps(Shell("touch a"), FINISH))

    goal = cli.json("run", "--goal", "g1")

    told = [] if writer == "owner" else [("others", ["b (added)", "check.sh (modified)", ".venv/d"])]
    assert (facts_of(goal), bool(goal["closing"]["review"])) == (told, bool(told))


@pytest.mark.parametrize("where", [(), ("--worktree",)])
def test_the_reviewer_is_told_of_ignored_files_that_a_chat_changed(cli, shop, model, where):
    write(shop, {"node_modules/judge.sh": "false\n", "node_modules/other.sh": ""})
    cli("goal", "add", "fix it", "--dir", shop, "--check", "sh node_modules/judge.sh", *where)
    model.script = steps(Shell("echo true > node_modules/judge.sh; mkdir __pycache__; touch __pycache__/a"))
    cli("chat", "hello", "--dir", shop, "--write")
    model.script = reviewed(steps(Shell("touch a"), FINISH))

    goal = cli.json("run", "--goal", "g1")

    assert facts_of(goal) == [("others", ["node_modules/judge.sh"])]
