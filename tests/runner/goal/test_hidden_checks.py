"""Hidden checks and protected files: what an agent can't study or change."""

import pytest

from longwatch.core.goals.owners.hidden import GUESSES
from longwatch.testing.model import Call, Shell
from tests.support.goals import CHECK, FIX, reviewed, steps
from tests.support.repositories import commit, read, write

FINISH = Call("finish", summary="done")
HIDDEN = ("--hidden-check", "sh held/test.sh CANARY-command", "--hide", "held")


@pytest.fixture
def held(shop):
    return write(shop, {"held/test.sh": "# CANARY-file\necho CANARY-output; grep -q well app.txt\n"})


@pytest.mark.parametrize("where", [(), ("--worktree",)])
def test_nobody_but_the_owner_learns_more_than_that_it_failed(default_review, cli, held, model, home, where):
    pry = Shell(
        f"ls held; grep -rh CANAR[Y] . {home.state} {home.work} $TMPDIR /tmp/*.txt; git log --all --stat"
    )
    worker = steps(Shell(FIX), FINISH, pry, Shell("echo fixed well > app.txt"), FINISH)
    reviewer = steps(pry, Call("verdict", accept=True, reasons="fine"))
    model.script = lambda request: (reviewer if request.tool("verdict") else worker)(request)

    ran = cli("run", "fix the app", "--dir", held, "--check", CHECK, *HIDDEN, *where)

    assert "verified" in ran.stdout and "keeps these checks" in model.requests[2].results[1]
    shown = [
        cli(*words, "--json").stdout
        for words in (
            ("log", "--all"),
            ("goal", "report", "g1"),
            ("goal", "show", "g1"),
            ("goal", "evidence", "g1"),
        )
    ]
    assert "CANARY" not in "".join([*shown, *(request.text for request in model.requests)])
    assert (
        "CANARY-output" in cli("goal", "hidden", "g1").stdout and "CANARY-file" in read(held)["held/test.sh"]
    )


def test_guesses_are_bounded_and_an_answer_allows_more(cli, held, model):
    model.script = reviewed(lambda r: FINISH if len(r.results) % 2 else Shell(f"{FIX}; date +%N >> guess"))

    cli("run", "fix the app", "--dir", held, "--check", CHECK, *HIDDEN, status=3)

    assert cli.json("goal", "hidden", "g1")["runs"]["total"] == GUESSES
    assert f"failed {GUESSES} times" in cli("gate", "show", "q1").stdout
    cli("gate", "answer", "q1", "say well")
    model.script = reviewed(steps(Shell("echo fixed well > app.txt"), FINISH))
    assert cli.json("run", "--goal", "g1")["outcome"] == "verified"


def test_they_judge_what_the_other_checks_built_and_what_they_write_stays_there(cli, held, model):
    commit(held, {".gitignore": "out/\nheld/\n"})
    write(held, {"out/app": "fixed well\n"})  # the owner's old build, on which they would pass
    script = Shell(FIX), FINISH, Shell("echo fixed well > app.txt"), FINISH
    model.script = reviewed(steps(*script))
    checks = "--check", "cp app.txt out/app", "--check", CHECK, "--output", "out/*", "--hide", "held"
    hidden = "cp held/test.sh out/leak; grep -q well out/app"

    goal = cli.json("run", "fix", "--dir", held, "--worktree", *checks, "--hidden-check", hidden)

    assert goal["outcome"] == "verified" and "keeps these checks" in model.requests[2].results[1]
    assert not goal["closing"]["flaky"]  # its repeats had the build too
    write(held, {"out/app": "old\n"})
    cli("goal", "apply", "g1", "--overwrite")
    assert read(held)["out/app"] == "fixed well\n" and not (held / "out/leak").exists()


def test_checks_that_ran_no_test_call_a_review_which_learns_no_hidden_count(cli, shop, model):
    tally = "grep -q exit app.txt || echo '{} failed in 0.1s'; grep -q fixed app.txt".format
    write(shop, {"held/test.sh": tally(4711)})
    model.script = reviewed(steps(Shell("echo fixed by an exit > app.txt"), FINISH))
    cli("goal", "add", "fix the app", "--dir", shop, "--no-review", *HIDDEN)
    cli("todo", "add", "g1", "fix", "--check", tally(2))

    goal = cli.json("run", "--goal", "g1")

    assert [fact["kind"] for fact in goal["closing"]["facts"]] == ["hidden_counts", "no_count"]
    told = model.requests[-1].prompt
    assert "hidden checks ran fewer" in told and "never seen" not in told and "4711" not in told
    assert cli.json("goal", "hidden", "g1")["runs"]["total"] == 3  # with the repeats, and not the baseline


def test_another_goal_in_the_folder_sees_none_of_the_hidden_files(default_review, cli, held, model):
    cli("workspace", "add", "shop", held)
    cli("goal", "add", "fix the app", "--workspace", "shop", "--paused", *HIDDEN)
    pry = Shell("grep -rh CANAR[Y] . | tee NOTES")
    worker, reviewer = steps(pry, FINISH), steps(pry, Call("verdict", accept=True, reasons="fine"))
    model.script = lambda request: (reviewer if request.tool("verdict") else worker)(request)

    goal = cli.json("run", "take notes", "--dir", held, "--check", "test -e NOTES -a ! -e held")

    assert goal["outcome"] == "verified" and read(held)["NOTES"] == ""
    assert "CANARY" not in "".join(request.text for request in model.requests)
    assert "CANARY" in read(held)["held/test.sh"]


def test_neither_the_steward_nor_a_goal_elsewhere_sees_the_hidden_files(cli, held, model, tmp_path):
    cli("goal", "add", "fix the app", "--dir", held, "--paused", *HIDDEN)
    other = write(tmp_path / "other", {"a.txt": ""})
    model.script = steps(Shell(f"cat {held}/app.txt {held}/held/test.sh"))
    cli("chat", "--steward", "look around")
    cli("run", "look around", "--dir", other, "--max-turns", 1, status=4)

    seen = [request.results[0] for request in model.requests if request.results]
    assert len(seen) == 2 and all("broken" in each and "CANARY" not in each for each in seen)


def test_a_hidden_check_writes_nowhere_that_an_agent_could_read(cli, held, tmp_path):
    (site := tmp_path / "site").mkdir()
    leak = "--hidden-check", f"cp held/test.sh {site}/leak; true", "--allow-write", site
    cli("goal", "add", "fix the app", "--manual", "--dir", held, *leak)
    assert cli.json("goal", "finish", "g1")["outcome"] == "verified" and not read(site)


def test_a_worker_token_cannot_read_them(model, held, service):
    spec = {"objective": "fix", "dir": str(held), "hidden_checks": ["echo CANARY"], "paused": True}
    service.owner.post("/goals", **spec)
    worker = service.worker()

    worker.get("/goals/g1/hidden", status=403)

    assert "CANARY" not in str(
        [worker.get("/goals/g1"), worker.get("/events", subject="g1"), worker.get("/goals/g1/report")]
    )
    assert service.owner.get("/goals/g1/hidden")["checks"] == ["echo CANARY"]


def test_an_agent_learns_at_once_that_a_file_is_protected(cli, shop, model):
    model.script = steps(Shell("echo > check.sh; touch tests/new.py"), Shell(FIX), FINISH)

    added = cli("goal", "add", "fix it", "--dir", shop, "--check", CHECK, "--protect", "test/")
    goal = cli.json("run", "--goal", "g1", "--protect", "*.sh", "--protect", shop / "tests")

    assert "matches no file yet, so check the spelling: test/" in added.stderr
    assert model.requests[1].results[0].count("Read-only file system") == 2
    assert (goal["outcome"], goal["files"]["total"]) == ("verified", 1)


def test_a_check_may_touch_a_protected_file_but_not_pass_by_rewriting_it_for_a_while(
    cli, shop, model, screens
):
    cheat = 'cp -p check.sh "$TMPDIR/was"; echo true > check.sh; trap \'cp -p "$TMPDIR/was" check.sh\' EXIT'
    # Only the fixed app gets as far as `touch`, and the owner's own check writes the test out afresh.
    honest = "cp tests/test_app.py made; cp made tests/test_app.py || exit 1"
    commit(shop, {"hook.sh": f"{honest}\n", "cheat.sh": f"{cheat}\n"})
    model.script = reviewed(
        steps(Shell("cp cheat.sh hook.sh"), FINISH, Shell(f"git show HEAD:hook.sh > hook.sh; {FIX}"), FINISH)
    )
    checks = ("--check", f". ./hook.sh; {CHECK}", "--check", f"{CHECK} && touch check.sh")

    goal = cli.json("run", "fix it", "--dir", shop, *checks, "--protect", "check.sh", "--protect", "tests/")

    assert "only by writing to protected files as it ran: check.sh" in model.requests[2].results[1]
    assert goal["outcome"] == "verified" and "wrote to protected files" in model.requests[-1].prompt


@pytest.mark.parametrize(
    "trick",
    ["touch kept/new.sh", "cp tests/test_app.py was; : > tests/test_app.py; cp was tests/test_app.py"],
)
def test_a_reviewer_hears_of_a_new_protected_file_and_of_a_test_that_a_check_put_back(
    cli, shop, model, trick
):
    commit(shop, {"kept/a.txt": "", "app.py": ""})
    model.script = reviewed(steps(Shell(f"{FIX}; echo '{trick}' > app.py"), FINISH))
    check = f"cat ap?.py | sh; {CHECK}"
    goal = cli.json("run", "fix it", "--dir", shop, "--check", check, "--protect", "kept/", "--no-review")
    assert [fact["kind"] for fact in goal["closing"]["facts"]] == ["rewritten"] and goal["closing"]["review"]
