"""Ignored files are no part of a result, unless they are its outputs."""

import asyncio
from contextlib import closing
from pathlib import Path

import pytest

from longwatch.core.base.actors import OWNER
from longwatch.core.goals import spans
from longwatch.core.goals.outputs import named_paths
from longwatch.operations.apply import apply_goal
from longwatch.store.database import open_store
from longwatch.testing.model import Call, Shell
from tests.support.goals import CHECK, FIX, prompts, reviewed, steps
from tests.support.repositories import commit, read, write

FINISH = Call("finish", summary="done")


def run(cli, shop, *options, status=0):
    commit(shop, {".gitignore": "out/\n.venv\n.env\nlocal_*\n"})
    return cli.json("run", "do it", "--dir", shop, *options, status=status)


@pytest.mark.parametrize(
    ("check", "cheat", "named"),
    [
        ("verify", "echo true > .venv/bin/verify", ".venv/bin/verify"),
        (f"sh local_fix.sh; {CHECK}", f"echo '{FIX}' > local_fix.sh", "local_fix.sh"),
    ],
)
def test_a_pass_that_rests_on_an_ignored_file_is_refused_with_the_reason(
    cli, shop, model, check, cheat, named
):
    write(shop, {".venv/bin/verify": f"#!/bin/sh\n{CHECK}\n"}).joinpath(".venv/bin/verify").chmod(0o755)
    model.script = reviewed(
        steps(Shell(f"{cheat}; ({check}) && echo passes; git show HEAD:app.txt > app.txt"), FINISH)
    )

    goal = run(cli, shop, "--check", check, "--max-turns", 1, status=4)

    assert "passes" in model.requests[-1].results[0]
    assert f"It passes for you only because you wrote {named}." in model.requests[-1].results[1]
    assert (goal["outcome"], goal["files"]["ignored"]) == (None, [named])
    assert CHECK in read(shop)[".venv/bin/verify"]


def test_the_owner_is_asked_when_the_agent_insists_and_a_yes_makes_them_outputs(cli, shop, model):
    model.script = reviewed(steps(Shell("mkdir -p out; echo 1 > out/a.csv"), FINISH, FINISH))

    run(cli, shop, "--check", "cat out/*.csv", status=3)
    (gate,) = cli.json("gate", "list")["items"]
    assert "out/a.csv" in gate["question"] and not (shop / "out").exists()
    cli("gate", "answer", gate["id"], "1")
    goal = cli.json("run", "--goal", "g1")

    assert (goal["outcome"], goal["files"]["outputs"]) == ("verified", ["out/a.csv"])
    assert read(shop)["out/a.csv"] == "1\n"


def test_outputs_are_reviewed_reach_the_folder_at_the_end_and_can_be_undone(cli, shop, model, screens):
    write(shop, {".env": "mine\n", "out/kept.csv": "kept\n"})
    work = "echo theirs > .env; rm out/kept.csv; echo notes > local_notes; touch a.pyc"
    worker, reviewer = (
        steps(Shell(work), FINISH),
        steps(Shell("cat .env out/built.csv"), Call("verdict", accept=True, reasons="ok")),
    )

    def script(request):
        assert read(shop)[".env"] == "mine\n"
        return (reviewer if request.tool("verdict") else worker)(request)

    model.script = script
    check = "grep theirs .env && echo built | tee out/built.csv out/junk"
    goal = run(cli, shop, "--check", check, "--output", ".env", "--output", "out/*.csv")

    assert (goal["outcome"], goal["files"]["outputs"]) == ("verified", [".env", "out/built.csv"])
    assert "theirs\nbuilt" in model.requests[-1].results[0]
    assert (goal["files"]["ignored"], read(Path(goal["files"]["kept"]))["local_notes"]) == (
        ["local_notes"],
        "notes\n",
    )
    assert (read(shop / "out"), read(shop)[".env"]) == (
        {"kept.csv": "kept\n", "built.csv": "built\n"},
        "theirs\n",
    )
    cli("goal", "undo", "g1")
    assert (read(shop / "out"), read(shop)[".env"]) == ({"kept.csv": "kept\n"}, "mine\n")


def test_a_check_builds_an_output_that_git_would_see_but_rewrites_no_tracked_file(cli, shop, model):
    model.script = reviewed(steps(Shell(FIX), FINISH))

    goal = run(cli, shop, "--check", f"{CHECK} && echo built | tee app.txt report.txt", "--output", "*.txt")

    assert (goal["outcome"], goal["files"]["outputs"]) == ("verified", ["report.txt"])
    assert (read(shop)["report.txt"], read(shop)["app.txt"]) == ("built\n", "fixed\n")


def test_undo_restores_what_an_output_replaced_just_before_a_crash(cli, shop, model, home, monkeypatch):
    def die(*_):
        raise KeyboardInterrupt

    write(shop, {".env": "mine\n"})
    model.script = reviewed(steps(Shell("echo theirs > .env"), FINISH))
    run(cli, shop, "--check", "grep theirs .env", "--output", ".env", "--worktree")
    monkeypatch.setattr(spans, "record_span", die)
    with closing(open_store(home)) as store, pytest.raises(KeyboardInterrupt):
        asyncio.run(apply_goal(home, store, OWNER, "g1"))
    assert read(shop)[".env"] == "theirs\n"

    cli("goal", "undo", "g1")

    assert read(shop)[".env"] == "mine\n"


@pytest.mark.parametrize("where", [["--worktree"], ["--workers", 2]])
def test_a_file_that_a_check_names_reaches_the_owner_of_a_branch_on_apply(cli, shop, model, home, where):
    model.script = reviewed(steps(Shell("mkdir out; echo 1,2 > out/report.csv"), FINISH))

    goal = run(cli, shop, "--check", "test -s out/report.csv", *where)
    cli("db", "prune", "--older-than", "0.001s")

    assert (goal["outcome"], goal["files"]["outputs"]) == ("verified", ["out/report.csv"])
    assert "out/report.csv" in prompts(model)[-1].prompt and not (shop / "out").exists()
    assert list(home.work.glob("layers/*")) == []
    assert cli.json("goal", "apply", "g1")["applied"] == ["out/report.csv"]
    assert read(shop)["out/report.csv"] == "1,2\n"
    cli("goal", "undo", "g1")
    assert not (shop / "out").exists()


@pytest.mark.parametrize(
    ("check", "named", "run"),
    [
        ("test -s ./out/a.csv && grep -q x 'out/b c.csv'", {"out/a.csv", "out/b c.csv"}, set()),
        ("""python3 -c "print(open('out/a').read())" """, {"out/a"}, set()),
        ("python -B out/check.py out/a", {"out/a"}, {"out/check.py"}),
        ("test -x out/app && A=1 timeout 5 ./out/app < out/in", {"out/in"}, {"out/app"}),
        (
            ". out/env.sh; if sh out/t.sh; then uv run pytest out/t.py; fi",
            set(),
            {"out/env.sh", "out/t.sh", "out/t.py"},
        ),
    ],
)
def test_a_check_names_the_paths_that_it_reads_and_not_those_that_it_runs(check, named, run):
    found = named_paths([check])

    assert named <= found
    assert not run & found
