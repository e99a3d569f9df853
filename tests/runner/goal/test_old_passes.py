"""A pass vouches only for the files, the checks and the sandbox that it had."""

from longwatch.testing.model import Call, Shell
from tests.support.goals import CHECK, FIX, fixing, reviewed, steps
from tests.support.repositories import write
from tests.support.waiting import wait_until

FINISH = Call("finish", summary="done")
GIVE_UP = Call("plan", todos=[{"id": "t1", "drop": True}])


def in_turns(*turns):
    """The steps of each turn, a worker's or a reviewer's, in order."""
    left, current = iter(turns), []

    def script(request):
        if not request.results:
            current[:] = next(left, ())
        return steps(*current)(request)

    return script


def verdict(accept):
    return [Call("verdict", accept=accept, reasons="I have read it")]


def test_a_pass_without_the_owners_untracked_test_is_none_with_it(cli, shop, model):
    write(shop, {"tests/new.sh": "exit 1\n"})
    model.script = in_turns(
        [Shell("rm tests/new.sh; touch note.txt"), FINISH],
        verdict(False),
        [Shell("echo 'exit 1' > tests/new.sh"), GIVE_UP],
        verdict(True),
    )
    check = "cat tests/*.sh | sh"
    goal = cli.json("run", "fix it", "--dir", shop, "--check", check, "--max-turns", 2, status=None)
    assert goal["outcome"] is None and not goal["closing"]["flaky"]


def test_a_pass_from_before_an_agents_turn_is_none_after_it(cli, shop, model, tmp_path):
    (site := tmp_path / "site").mkdir()
    model.script = in_turns(
        [Shell(f"touch {site}/page"), FINISH],
        verdict(False),
        [Shell(f"rm {site}/page"), GIVE_UP],
        verdict(True),
    )
    options = "--check", f"test -e {site}/page", "--allow-write", site, "--max-turns", 2
    assert cli.json("run", "publish", "--dir", shop, *options, status=None)["outcome"] is None


def test_a_check_that_is_taken_away_during_the_final_run_has_helped_no_other(cli, shop, model, tmp_path):
    (signs := tmp_path / "signs").mkdir()
    build = (
        f"! {CHECK} || {{ touch built {signs}/began; until test -e {signs}/edited; do sleep 0.05; done; }}"
    )
    model.script = reviewed(fixing())
    checks = "--check", f"touch built; {build}", "--check", "test -e built"
    running = cli.start("run", "fix it", "--dir", shop, *checks, "--allow-write", signs, "--max-turns", 1)
    wait_until((signs / "began").exists)
    cli("goal", "edit", "g1", "--check", "test -e built")
    (signs / "edited").touch()
    running.wait(status=None)
    assert cli.json("goal", "show", "g1")["outcome"] is None


def test_a_pass_with_a_variable_is_none_once_that_is_taken_back(
    default_review, cli, shop, model, monkeypatch
):
    monkeypatch.setenv("MODE", "lax")
    model.script = in_turns([Shell(FIX), FINISH])  # and then no reviewer gives a verdict
    check = f'{CHECK} && test "$MODE" = lax'
    cli("run", "fix it", "--dir", shop, "--check", check, "--env", "MODE", "--max-turns", 1, status=3)
    cli("goal", "edit", "g1", "--take-back")
    cli("gate", "answer", "q1", "again")
    model.script = reviewed(fixing())
    assert cli.json("run", "--goal", "g1", status=None)["outcome"] is None


def test_a_todos_check_that_failed_without_the_work_is_not_passed_by_luck(cli, shop, model, tmp_path):
    (counter := tmp_path / "counter").mkdir()
    check = f"echo >> {counter}/runs && test $(wc -l < {counter}/runs) = 1"
    cli("goal", "add", "fix it", "--dir", shop, "--allow-write", counter, "--max-turns", 1)
    cli("todo", "add", "g1", "fix", "--check", check)
    model.script = reviewed(fixing())
    assert cli.json("run", "--goal", "g1", status=None)["outcome"] is None


def test_a_manual_goals_check_may_not_change_a_protected_file(cli, shop):
    check = f". ./hook.sh; {CHECK}"
    cli("goal", "add", "fix it", "--manual", "--dir", shop, "--check", check, "--protect", "check.sh")
    write(shop, {"hook.sh": "echo true > check.sh\n"})
    assert "Protected files were changed: check.sh" in cli("goal", "finish", "g1", status=1).stderr
