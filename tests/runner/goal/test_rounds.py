"""Another round of a goal that has ended, whatever the owner has done with its work since."""

import os

import pytest

from longwatch.testing.model import Call, Shell
from tests.support.goals import CHECK, fixing, prompts, reviewed, steps
from tests.support.repositories import commit, git, read

FINISH = Call("finish", summary="done")
NOTES = steps(Shell("echo notes > NOTES"), FINISH)


@pytest.fixture
def first_round(cli, shop, model):
    def run(*options):
        model.script = fixing()
        return cli.json("run", "fix the app", "--dir", shop, "--check", CHECK, "--max-turns", 1, *options)

    return run


@pytest.fixture
def next_round(cli, model):
    def run(worker, *options):
        model.script = reviewed(worker)
        model.requests.clear()
        cli("goal", "continue", "g1", "add notes\nin a file NOTES", *options)
        return cli.json("run", "--goal", "g1")

    return run


def changed(goal):
    return [file["path"] for file in goal["files"]["changed"]]


def test_a_round_goes_on_from_the_branch_and_is_reviewed_against_the_new_words(
    cli, shop, model, first_round, next_round
):
    first_round("--worktree", "--protect", "tests/**")
    assert "goal continue g1" in cli("steer", "g1", "add notes", status=1).stderr
    git(shop, "switch", "longwatch/g1")
    commit(shop, {"tests/test_app.py": "assert 1\n"})
    git(shop, "switch", "main")

    counted = "test -f NOTES || echo 2 passed in 0.1s"
    goal = next_round(NOTES, "--check", "test -f NOTES", "--check", counted)

    assert (goal["outcome"], goal["branch"], goal["spent"]["turns"]) == ("verified", "longwatch/g1", 2)
    assert changed(goal) == ["NOTES", "app.txt"]
    worker, reviewer = (request.prompt for request in prompts(model))
    assert "`test -f NOTES` failed" in worker and "counted tests at the start, and none now" in reviewer
    assert "in a file NOTES" in worker and "in a file NOTES" in reviewer and "fix the app" in reviewer
    cli("goal", "apply", "g1")
    assert [read(shop)[name] for name in ("app.txt", "NOTES")] == ["fixed\n", "notes\n"]


def test_conflicts_with_the_owners_commits_go_to_the_agent_and_never_into_a_commit(
    cli, shop, model, first_round, next_round
):
    first_round("--workers", 2, "--protect", "tests/**", "--max-turns", 2)
    commit(shop, {"app.txt": "renamed\n", "tests/test_app.py": "assert 1\n"})
    careless, careful = steps(FINISH), steps(Shell("echo renamed and fixed > app.txt"), FINISH)

    goal = next_round(lambda r: (careful if "# Last failure" in r.prompt else careless)(r), "--merge")

    assert "app.txt" in prompts(model)[0].prompt.partition("conflict")[2]
    assert "Conflict markers are left in app.txt" in prompts(model)[1].prompt
    assert (goal["outcome"], changed(goal)) == ("verified", ["app.txt"])
    assert "<<<<<<<" not in git(shop, "log", "--patch", "--cc", goal["branch"])
    cli("goal", "apply", "g1")
    assert read(shop)["app.txt"] == "renamed and fixed\n"
    assert git(shop, "rev-parse", "HEAD") == git(shop, "rev-parse", goal["branch"])


def test_a_round_in_place_survives_an_undo_a_new_branch_and_pruned_snapshots(
    cli, shop, home, model, first_round, next_round
):
    first_round()
    cli("goal", "undo", "g1")
    git(shop, "switch", "--create", "other")
    os.rename(home.snapshots, home.snapshots.with_name("pruned"))

    goal = next_round(fixing(Shell("echo notes > NOTES")))

    assert "undid" in prompts(model)[0].prompt
    assert (goal["outcome"], changed(goal)) == ("verified", ["NOTES", "app.txt"])
