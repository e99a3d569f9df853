"""A number as the goal: only tries that help are kept, and the files end at the best."""

import pytest

from longwatch.testing.model import Call, Hold, Say, Shell
from tests.support.goals import prompts, reviewed, steps
from tests.support.repositories import git, read, repository

GOAL = ("make it small", "--minimize", "echo size: $(cat size) KB", "--check", "test -e needed")


@pytest.fixture
def shop(tmp_path):
    return repository(tmp_path / "shop", {"size": "100\n", "needed": ""})


def trying(*commands):
    """One command for each try, in order. Later tries change nothing."""
    left = list(commands)

    def script(request):
        if request.results or not left:
            return Call("finish", summary=f"try with {len(left)} ideas left")
        return Shell(left.pop(0))

    return script


def judged(worker, accepts, first_bad_try):
    verdicts = iter(accepts)

    def script(request):
        if not request.tool("verdict"):
            return worker(request)
        verdict = Call("verdict", accept=next(verdicts), reasons="a trick", first_bad_try=first_bad_try)
        return steps(verdict)(request)

    return script


def outcomes(cli):
    return [each["outcome"] for each in reversed(cli.json("goal", "tries", "g1")["items"])]


def test_tries_are_kept_or_taken_back_until_the_target(cli, shop, model):
    tries = ("echo 80 > size", "echo 90 > size; touch junk", "echo 1 > size; rm needed", "echo none > size")
    model.script = reviewed(trying(*tries, "echo 40 > size"))

    ran = cli("run", *GOAL, "--dir", shop, "--target", 50)

    assert outcomes(cli) == ["kept", "worse", "failed", "no_number", "kept"]
    assert read(shop) == {"size": "40\n", "needed": ""}
    goal = cli.json("goal", "show", "g1")
    assert goal["outcome"] == "verified"
    assert [goal["measure"][name] for name in ("start", "best", "target", "tries")] == [100, 40, 50, 5]
    *_, last_try, review = (request.prompt for request in prompts(model))
    assert "Try 2 (worse, 90 KB" in last_try and "the best is 80 KB" in last_try
    assert "gamed measure" in review
    assert "From 100 KB to 40 KB" in ran.stdout and "█▆▆▆▆▁" in ran.stdout


def test_side_by_side_tries_end_at_the_best_after_five_that_do_not_help(cli, shop, model):
    model.script = reviewed(trying("echo 80 > size", "echo 120 > size"))

    goal = cli.json("run", *GOAL, "--dir", shop, "--workers", 2)

    assert (goal["outcome"], goal["measure"]["best"], outcomes(cli).count("kept")) == ("verified", 80, 1)
    assert git(shop, "show", "longwatch/g1:size").strip() == "80" and read(shop)["size"] == "100\n"


def test_a_try_that_a_crash_cut_short_never_lands_and_no_gain_ends_in_a_question(cli, shop, model):
    model.script = [Shell("echo 1 > size"), Hold()]
    running = cli.start("run", *GOAL, "--dir", shop)
    model.wait(2)
    running.kill()
    model.script = reviewed(lambda _: Say("I have no idea."))

    asked = cli("run", "--goal", "g1", status=3)

    assert "5 tries in a row have not helped" in asked.stderr
    assert (outcomes(cli), read(shop)["size"]) == (["cut", *["unchanged"] * 5], "100\n")
    assert (
        "+1" in cli("goal", "diff", "g1", "--turn", cli.json("goal", "tries", "g1")["items"][-1]["id"]).stdout
    )


def test_a_reviewer_takes_back_a_gamed_try_and_another_round_goes_on_from_the_best(cli, shop, model):
    worker = trying(
        "echo 80 > size",
        "echo 1 > size; touch trick",
        "echo 45 > size",
        "echo 60 > size",
        "touch docs; echo 50 > size",
    )
    model.script = judged(worker, [False, True, True], first_bad_try=2)
    cli("run", *GOAL, "--dir", shop, "--target", 50)
    assert (outcomes(cli), read(shop)) == (["kept", "refused", "kept"], {"size": "45\n", "needed": ""})

    cli("goal", "continue", "g1", "add docs")

    assert cli.json("run", "--goal", "g1")["outcome"] == "verified"
    assert read(shop) == {"size": "50\n", "needed": "", "docs": ""}
    assert outcomes(cli)[3:] == ["worse", "kept"]  # an owner's todo may cost what the target allows
    assert any("goal edit g1 --target N" in request.prompt for request in prompts(model))


def test_a_later_round_takes_back_an_applied_try_and_forgets_those_of_a_discarded_branch(cli, shop, model):
    worker = trying("echo 1 > size; touch trick", "touch docs", "echo 40 > size")
    model.script = judged(worker, [True, False, True], first_bad_try=1)
    cli("run", *GOAL, "--dir", shop, "--target", 50, "--worktree")
    cli("goal", "apply", "g1")
    cli("goal", "continue", "g1", "add docs")

    assert cli.json("run", "--goal", "g1")["outcome"] == "verified"
    assert outcomes(cli) == ["refused", "refused", "kept"]
    assert git(shop, "ls-tree", "--name-only", "longwatch/g1").split() == ["needed", "size"]

    cli("goal", "discard", "g1")
    cli("goal", "continue", "g1", "once more")
    cli("run", "--goal", "g1", "--max-turns", 3, status=4)

    measure = cli.json("goal", "show", "g1")["measure"]
    assert (measure["start"], measure["best"], measure["kept"]) == (1, 1, 0)


def test_a_conflict_with_the_owners_commit_is_resolved_before_measuring_and_never_taken_back(
    cli, shop, model
):
    worker = trying("echo 40 > size", "echo 45 > size", "touch docs")
    verdicts = iter([True, False, True])

    def script(request):
        if not request.tool("verdict"):
            return worker(request)
        return steps(Call("verdict", accept=next(verdicts), reasons="no docs"))(request)

    model.script = script
    cli("run", "small", "--minimize", "expr $(cat size) + 0", "--dir", shop, "--target", 50, "--worktree")
    (shop / "size").write_text("200\n")
    git(shop, "commit", "--all", "--message", "Grow")
    cli("goal", "apply", "g1", status=1)
    cli("goal", "mend", "g1")

    ran = cli("run", "--goal", "g1")

    assert "From 100 to 45" in ran.stdout and "goal mend" not in ran.stdout
    assert outcomes(cli) == ["kept"] * 3 and "<<<<<<<" not in git(shop, "log", "-p", "--cc", "longwatch/g1")
    assert git(shop, "merge-base", "main", "longwatch/g1") == git(shop, "rev-parse", "main")


def test_a_measure_that_gives_no_number_stops_the_goal_before_any_model_call(cli, shop, model):
    assert "printed no number" in cli("run", "x", "--dir", shop, "--maximize", "echo hi", status=1).stderr
    assert "ambiguous 12,5" in cli("run", "x", "--dir", shop, "--minimize", "echo 12,5", status=1).stderr
    assert not model.requests
    cli("run", "x", "--dir", shop, "--target", 3, status=2)


def test_a_target_stays_until_it_is_removed_and_zero_is_one(cli, shop):
    def target_after(*options):
        return cli.json("goal", "edit", "g1", *options)["measure"]["target"]

    cli("goal", "add", *GOAL, "--dir", shop, "--target", 50)

    assert target_after("--minimize", "cat size") == 50
    assert target_after("--target", 0) == target_after("--max-turns", 9) == 0
    assert target_after("--no-target") is None
    assert target_after("--max-turns", 8) is None


def test_an_output_that_the_agent_wrote_does_not_stand_in_for_the_build_that_is_measured(cli, shop, model):
    (shop / ".gitignore").write_text("out\n")
    build = "mkdir -p out; test -e out/size -a ! size -nt out/size || cp size out/size; cat out/size"
    model.script = trying("echo 200 > size; mkdir -p out; echo 1 > out/size")

    cli("run", "small", "--minimize", build, "--dir", shop, "--output", "out/*", "--max-turns", 1, status=4)

    assert outcomes(cli) == ["worse"]
