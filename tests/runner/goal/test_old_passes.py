"""A pass vouches only for the files, the checks and the sandbox that it had."""

from contextlib import closing

from longwatch.core.base.lookup import get
from longwatch.core.base.model import Goal
from longwatch.operations.goal_folder import GoalFolder
from longwatch.store.database import open_store
from longwatch.testing.model import Call, Shell
from longwatch.workspace.layers.layer import Draft
from longwatch.workspace.trees import NONE
from tests.support.goals import CHECK, fixing, reviewed, steps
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


def test_removing_an_untracked_file_makes_another_result(cli, shop, home):
    write(shop, {"tests/new.sh": "exit 1\n"})
    cli("goal", "add", "fix it", "--dir", shop)
    with closing(open_store(home)) as store:
        folder = GoalFolder(home, store, store.read(get, Goal, "g1"))
        kept = folder.result()
        removal = Draft({b"tests/new.sh": (kept.files[b"tests/new.sh"], NONE)})
        assert folder.result(draft=removal).snapshot != kept.snapshot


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


def test_a_todos_check_that_failed_without_the_work_is_not_passed_by_luck(cli, shop, model, tmp_path):
    (counter := tmp_path / "counter").mkdir()
    check = f"echo >> {counter}/runs && test $(wc -l < {counter}/runs) = 1"
    cli("goal", "add", "fix it", "--dir", shop, "--allow-write", counter, "--max-turns", 1)
    cli("todo", "add", "g1", "fix", "--check", check)
    model.script = reviewed(fixing())
    assert cli.json("run", "--goal", "g1", status=None)["outcome"] is None


def test_a_link_cannot_put_the_agents_programs_on_the_checks_path(cli, shop, model):
    plant = "mkdir -p tools/.bin; ln -s /bin/true tools/.bin/grep; ln -s tools node_modules"
    model.script = reviewed(steps(Shell(plant), FINISH))

    assert cli.json("run", "fix it", "--dir", shop, "--check", CHECK, "--max-turns", 1, status=4)
    assert "look for programs in node_modules" in model.requests[-1].results[-1]
