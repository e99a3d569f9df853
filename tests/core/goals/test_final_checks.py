"""At a goal's end every check of the owner's holds, and not by luck."""

import pytest

from longwatch.core.base.values import Access, Budget
from longwatch.core.goals import evidence, finishing, gates, goals, leases, todos
from longwatch.core.goals.evidence import CheckResult
from longwatch.core.goals.final import luck, passes
from longwatch.core.goals.final.checks import final_checks, in_order, owners_checks, with_preceding
from longwatch.core.goals.final.passes import all_hold
from longwatch.core.goals.owners import hidden
from tests.support.kernel import CHECK, refusal


def run_once(kernel, goal, snapshot, passed, check=CHECK):
    def record(tx):
        result = CheckResult(check, passed, int(not passed), "", 1.0)
        found = evidence.record(tx, goal, None, None, snapshot, result)
        return found if passed else luck.notice_flake(tx, found)

    return kernel.write(record)


def repeats(owed, seconds):
    """Each further run of a goal's end at which everything passes, and how long they take in all."""
    runs, spent, preceded = [], 0, {check: [check] for check in owed}
    while chosen := luck.next_repeat(owed, preceded, seconds, len(runs) + 1, spent):
        runs.append(chosen)
        spent += sum(seconds[check] for check in chosen)
        owed = {check: owed[check] for check in chosen}
    return runs, spent


def test_finished_todos_checks_run_again_at_the_end_each_once(kernel):
    (goal,) = kernel.add_goal(checks=(CHECK,), always=("lint",))
    kernel.add_todo(goal, "one", checks=["make", CHECK], check_once=["! make test"])
    kernel.add_todo(goal, "two", checks=["make"])
    dropped, _ = kernel.add_todo(goal, "three", checks=["never"]), kernel.add_todo(goal, "four")
    kernel.as_owner(todos.drop_todo, dropped)

    for snapshot in ("good 1", "good 2"):
        kernel.finish(kernel.take(goal), snapshot)

    assert kernel.read(final_checks, kernel.goal(goal)) == ("lint", CHECK, "make")


def test_a_goals_check_holds_only_if_it_ran_after_those_before_it(kernel):
    (goal,) = kernel.add_goal(checks=(CHECK,), always=("make",))

    for order, holds in (((CHECK, "make"), False), (("make", CHECK), True)):
        for check in order:
            run_once(kernel, goal, "good", True, check)
        kernel.write(passes.record, kernel.goal(goal), "good", order)
        assert kernel.read(all_hold, goal, "good") == holds


def test_only_a_whole_final_run_of_the_checks_as_they_now_are_counts(kernel):
    (goal,) = kernel.add_goal(checks=(CHECK,))
    run_once(kernel, goal, "good", passed=True)
    assert not kernel.read(all_hold, goal, "good")

    kernel.as_owner(goals.edit_goal, goal, checks=("make", CHECK))
    kernel.check(goal, "good", ("make", CHECK))
    assert kernel.read(all_hold, goal, "good")
    kernel.as_owner(goals.edit_goal, goal, checks=(CHECK,))
    assert not kernel.read(all_hold, goal, "good")


def test_the_last_todos_checks_follow_the_goals_unless_they_build_for_one(kernel):
    (goal,) = kernel.add_goal(checks=("make", CHECK), always=("configure",))
    last = kernel.todo(kernel.add_todo(goal, "one", checks=["data", CHECK, "./app"]))
    final = kernel.read(final_checks, kernel.goal(goal), last)

    assert kernel.read(in_order, kernel.goal(goal), final, last) == [
        "configure",
        "make",
        "data",
        CHECK,
        "./app",
    ]


def test_a_check_holds_once_or_lasts_and_an_edit_moves_it(kernel):
    (goal,) = kernel.add_goal()
    todo = kernel.add_todo(goal, "one", checks=["a", "b"])

    assert "can't both" in refusal(kernel.add_todo, goal, "two", checks=["a"], check_once=["a"]).message
    assert kernel.as_owner(todos.edit_todo, todo, check_once=["a"]).lasting_checks == ("b",)
    assert kernel.as_owner(todos.edit_todo, todo, checks=["a"]).lasting_checks == ("a",)


@pytest.mark.parametrize(
    ("seconds", "refused", "count"),
    [(1, False, 2), (60, False, 2), (61, False, 1), (121, False, 0), (1, True, 2), (1800, True, 1)],
)
def test_a_check_that_failed_passes_three_times_or_for_two_minutes(seconds, refused, count):
    assert repeats({CHECK: refused}, {CHECK: seconds})[0] == [[CHECK]] * count


@pytest.mark.parametrize("seconds", [(1, 2, 3), (50, 50, 50), (119, 1, 1), (5, 600, 30), (121, 121, 121)])
def test_checks_that_refused_no_finish_share_two_minutes_of_repeats(seconds):
    took = dict(zip("abc", seconds, strict=True))

    assert repeats(dict.fromkeys(took, False), took)[1] <= 120


def test_one_pass_is_enough_only_for_a_check_that_never_failed(kernel):
    (goal,) = kernel.add_goal(checks=(CHECK,))

    run_once(kernel, goal, "first", passed=True)
    assert not kernel.read(luck.unproven, kernel.goal(goal), [CHECK])
    run_once(kernel, goal, "second", passed=False)
    run_once(kernel, goal, "third", passed=True)
    assert kernel.read(luck.unproven, kernel.goal(goal), [CHECK])
    assert not kernel.read(all_hold, goal, "third")


@pytest.mark.parametrize(("answer", "excused"), [("yes", True), ("no", False)])
def test_the_owner_is_asked_about_the_third_flake_whatever_the_files(kernel, answer, excused):
    (goal,) = kernel.add_goal(checks=(CHECK,))
    assert not run_once(kernel, goal, "start", passed=False).flaky

    for snapshot in "abc":
        assert kernel.attention() == []
        run_once(kernel, goal, snapshot, passed=True)
        assert run_once(kernel, goal, snapshot, passed=False).flaky
    kernel.as_owner(gates.answer_gate, kernel.goal(goal).closing.flaky[0].gate, answer)
    run_once(kernel, goal, "d", passed=True)

    assert kernel.read(luck.unproven, kernel.goal(goal), [CHECK]) == ({} if excused else {CHECK: True})


def flake(kernel, goal):
    for passed in (False, True):
        run_once(kernel, goal, "good", passed)


def pause_and_resume(kernel, goal):
    kernel.as_owner(goals.pause_goal, goal)
    kernel.as_owner(goals.resume_goal, goal)


CHANGES = {
    "a check": lambda kernel, goal: kernel.edit_goal(goal, checks=(CHECK,)),
    "a todo's checks": lambda kernel, goal: kernel.as_owner(todos.edit_todo, "t1", checks=[CHECK, "make"]),
    "protection": lambda kernel, goal: kernel.edit_goal(goal, protect=("tests/",)),
    "access": lambda kernel, goal: kernel.edit_goal(goal, access=Access(env=("MODE",))),
    "an agent's turn": lambda kernel, goal: kernel.take(goal),
    "a flake": flake,
    "a pause": pause_and_resume,
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_final_run_outlasts_a_larger_budget_and_none_of_these(kernel, change):
    goal, *_ = kernel.add_goal("a", "b", checks=("make", CHECK))
    kernel.finish(kernel.take(goal))
    kernel.check(goal, "good", ("make", CHECK))
    kernel.edit_goal(goal, budget=Budget(turns=99))
    assert kernel.read(all_hold, goal, "good")
    CHANGES[change](kernel, goal)
    assert not kernel.read(all_hold, goal, "good")


def test_a_runner_ends_no_goal_on_the_run_that_an_outside_worker_had(kernel):
    goal, todo = kernel.add_goal("a", checks=(CHECK,))
    lease = kernel.as_owner(leases.claim, goal).lease
    kernel.check(goal, "good", [CHECK], todo)
    kernel.as_owner(finishing.finish_todo, todo, lease, "ok", "good")
    assert not kernel.read(all_hold, goal, "good")


def test_access_that_was_taken_back_still_calls_a_reviewer_and_voids_a_check_that_held_once(kernel):
    (goal,) = kernel.add_goal(access=Access(allow_write=("/site",)))
    kernel.add_todo(goal, "publish", check_once=[CHECK])
    kernel.finish(kernel.take(goal))
    kernel.edit_goal(goal, access=Access())
    kernel.judge(kernel.take(goal))
    assert kernel.goal(goal).closing.doubts == (
        "no check of the owner's ran on the final files",
        "the agent had more access at first, and a check may use what it did then",
    )


def test_a_repeat_has_the_checks_before_it_and_none_after(kernel):
    goal = kernel.goal(*kernel.add_goal(checks=("make", CHECK, "lint"), always=("configure",)))
    assert kernel.read(with_preceding, goal, CHECK) == ("configure", "make", CHECK)


def test_a_check_that_held_once_and_fails_on_the_final_files_vouches_for_nothing(kernel):
    (goal,) = kernel.add_goal()
    kernel.add_todo(goal, "a", check_once=[CHECK])
    for snapshot in ("broken", "good"):
        kernel.finish(kernel.take(goal), snapshot)
    vouching = [kernel.read(owners_checks, kernel.goal(goal), snapshot) for snapshot in ("broken", "good")]
    assert vouching == [[], [CHECK]]


def test_no_guess_is_run_while_the_owner_is_asked_about_the_last_five(kernel):
    (goal,) = kernel.add_goal(hidden=kernel.write(hidden.keep, [CHECK]))
    for _ in range(hidden.GUESSES):
        assert kernel.read(hidden.to_run, goal) == (CHECK,)
        kernel.write(hidden.record, goal, None, CheckResult(CHECK, False, 1, "", 0), True)
    assert kernel.read(hidden.to_run, goal) is None
