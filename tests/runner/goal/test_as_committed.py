"""A goal on a branch is verified for the files that its commits hold."""

import pytest

from longwatch.testing.model import Call, Say, Shell
from tests.support.goals import CHECK, FIX, prompts, reviewed, steps
from tests.support.repositories import commit, git, read

FINISH = Call("finish", summary="done")


def run(cli, shop, check, *options, status=0):
    return cli.json("run", "do it", "--dir", shop, "--worktree", "--check", check, *options, status=status)


@pytest.mark.parametrize(
    ("work", "check", "path"),
    [
        (r"printf 'a\r\n' > dos.txt", "test $(wc -c < dos.txt) = 3", "dos.txt"),
        ("touch git~1", "test -e git~1", "git~1"),
    ],
)
def test_a_pass_on_what_git_does_not_keep_is_refused_with_the_reason(cli, shop, model, work, check, path):
    commit(shop, {".gitattributes": "* text=auto\n"})
    model.script = reviewed(steps(Shell(work), FINISH))

    assert run(cli, shop, check, "--max-turns", 2, status=4)["outcome"] is None
    assert f"It passed until git had stored {path}" in prompts(model)[1].prompt


def test_a_conversion_that_the_checks_do_not_mind_costs_no_turn(cli, shop, model):
    commit(shop, {".gitattributes": "*.bat text eol=crlf\n"})
    model.script = steps(Shell(f"{FIX}; echo run > run.bat"), FINISH)

    goal = run(cli, shop, CHECK)
    cli("goal", "apply", "g1")

    assert (goal["outcome"], goal["spent"]["turns"], read(shop)["run.bat"]) == ("verified", 1, "run\r\n")


def test_work_that_no_turn_committed_is_on_the_branch_once_it_is_verified(cli, shop, model, scanner_ready):
    model.script = reviewed(steps(Shell(FIX), Say("ok")))
    run(cli, shop, CHECK, "--premerge", "--max-turns", 1, status=4)
    cli("todo", "drop", "t1")

    assert cli.json("run", "--goal", "g1", "--max-turns", 5)["outcome"] == "verified"
    assert git(shop, "show", "longwatch/g1:app.txt") == "fixed"


def test_a_change_on_the_branch_that_no_span_tells_of_is_still_reviewed(cli, shop, model):
    model.script = reviewed(steps(Say("ok")))
    folder = run(cli, shop, CHECK, "--workers", 2, "--max-turns", 1, status=4)["folder"]
    # As a runner leaves it that dies between a worker's merge and the record of that.
    commit(folder, {"app.txt": "fixed\n", "tests/test_app.py": "weakened\n"})
    model.script = reviewed(steps(FINISH))

    goal = cli.json("run", "--goal", "g1", "--max-turns", 5)

    assert [file["path"] for file in goal["files"]["tests"]] == ["tests/test_app.py"]
    assert "+weakened" in prompts(model)[-1].prompt


def test_a_check_that_asks_git_for_the_files_gets_those_of_the_result(cli, shop, model):
    model.script = reviewed(steps(Shell("mv app.txt new.txt"), FINISH))
    check = "git ls-files '*.txt' | xargs cat && git ls-files | grep new.txt"

    assert run(cli, shop, check, "--max-turns", 1)["outcome"] == "verified"
    assert cli.json("goal", "apply", "g1")["applied"] == ["app.txt", "new.txt"]


def test_a_branch_that_the_owner_moves_is_verified_only_as_it_then_stands(cli, shop, model, tmp_path):
    """Their first commit, of a protected file, comes during the work, and their second during the review."""
    second, mine = tmp_path / "second", []

    def script(request):
        if not request.results and len(mine) == bool(request.tool("verdict")):
            if not mine:
                git(shop, "worktree", "add", "--force", str(second), "longwatch/g1")
            git(second, "reset", "--hard")
            mine.append(commit(second, {"app.txt": "mine\n"} if mine else {"tests/test_app.py": "mine\n"}))
        return reviewed(steps(Shell("echo fixed >> app.txt"), FINISH))(request)

    model.script = script
    goal = run(cli, shop, CHECK, "--review", "--protect", "tests/**", "--max-turns", 6)

    assert (goal["outcome"], len(mine)) == ("verified", 2)
    assert git(shop, "show", "longwatch/g1:app.txt", "longwatch/g1:tests/test_app.py").split() == [
        "mine",
        "fixed",
        "mine",
    ]
    git(shop, "merge-base", "--is-ancestor", mine[1], "longwatch/g1")


@pytest.mark.parametrize("deleted", [True, False])
def test_a_branch_that_loses_the_work_during_the_review_is_not_verified_so(cli, home, shop, model, deleted):
    """Neither changes a file of the worktree."""
    tips = []

    def script(request):
        if request.tool("verdict") and not tips:
            tips.append(git(shop, "rev-parse", "longwatch/g1"))
            if deleted:
                git(shop, "update-ref", "-d", "refs/heads/longwatch/g1")
            else:
                git(home.worktrees() / "g1", "reset", "--soft", "main")
        return reviewed(steps(Shell(FIX), FINISH))(request)

    model.script = script
    goal = run(cli, shop, CHECK, "--review", status=None)
    if deleted:
        assert goal["outcome"] is None and f"git branch longwatch/g1 {tips[0][:12]}" in str(goal["pause"])
        git(shop, "branch", "longwatch/g1", tips[0])
        cli("goal", "resume", "g1")
        goal = cli.json("run", "--goal", "g1")

    assert (goal["outcome"], git(shop, "show", "longwatch/g1:app.txt")) == ("verified", "fixed")


def test_a_branch_that_is_moved_after_the_end_does_not_pass_for_the_result(cli, shop, model):
    model.script = steps(Shell(FIX), FINISH)
    run(cli, shop, CHECK)
    tip = git(shop, "rev-parse", "longwatch/g1")
    git(shop, "branch", "--force", "longwatch/g1", "main")

    assert all("has been moved" in cli("goal", command, "g1").stderr for command in ("show", "diff"))
    assert all("has been moved" in cli("goal", "report", "g1", *form).stdout for form in ([], ["--markdown"]))
    assert "has been moved" in cli("goal", "report", "g1", "--json").stderr
    assert "nothing was applied" in cli("goal", "apply", "g1", status=1).stderr

    git(shop, "branch", "--force", "longwatch/g1", tip)
    assert cli.json("goal", "apply", "g1")["warning"] is None
