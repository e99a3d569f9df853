"""Done means checked."""

import pytest

from longwatch.core.base.actors import Actor
from longwatch.core.base.goal_parts import ChangedFile, Files, Start
from longwatch.core.base.values import Budget
from longwatch.core.goals import (
    brief,
    control,
    evidence,
    finishing,
    gates,
    goals,
    leases,
    notes,
    planning,
    todos,
)
from longwatch.core.goals.attempts import Breached, Checked, Unfinished
from longwatch.core.goals.planning import Step
from longwatch.core.turns import turns
from longwatch.store.kinds import EventKind
from tests.support.kernel import CHECK, refusal

TEST = ChangedFile("tests/test_a.py", "deleted")


def test_a_goal_is_verified_by_its_checks_on_the_final_snapshot(kernel):
    (goal,) = kernel.add_goal(checks=(CHECK,))

    kernel.finish(kernel.take(goal), "good")

    done, (found,) = kernel.goal(goal), kernel.read(evidence.list_evidence, goal).items
    assert (done.state, done.outcome, done.closing.snapshot) == ("done", "verified", "good")
    assert (found.command, found.exit_code, found.output, found.snapshot) == (CHECK, 0, "1 passed", "good")


def test_an_agents_word_is_not_evidence_and_evidence_counts_for_its_snapshot_only(kernel):
    (goal,) = kernel.add_goal()
    todo = kernel.add_todo(goal, "a", checks=[CHECK])
    turn = kernel.take(goal)
    kernel.check(goal, "good", [CHECK], todo)
    kernel.check(goal, "good, then edited", ["true"], todo)

    kernel.leave(turn, "good, then edited", summary="all the tests pass")

    assert kernel.todo(todo).state == "open"


def test_a_later_failure_on_the_same_files_overrides_a_pass(kernel):
    (goal,) = kernel.add_goal()
    kernel.check(goal, "good", [CHECK])
    kernel.write(evidence.record, goal, None, None, "good", evidence.CheckResult(CHECK, False, None, "", 9))

    assert not kernel.read(evidence.all_passed, goal, "good", [CHECK])


def test_a_failing_check_keeps_the_todo_open_and_its_output_goes_to_the_next_turn(kernel):
    goal, todo = kernel.add_goal("a", checks=(CHECK,))

    kernel.finish(kernel.take(goal), "still broken")

    assert kernel.take(goal).todo == todo
    assert "exit status 1:\n1 failed" in kernel.read(brief.work_brief, todo)


def test_a_goal_with_open_todos_cannot_be_declared_done(kernel):
    goal, *ids = kernel.add_goal(*"abcde", manual=True)
    for _ in range(2):
        claim = kernel.as_owner(leases.claim, goal)
        kernel.as_owner(finishing.finish_todo, claim.todo.id, claim.lease)

    message = refusal(kernel.as_owner, finishing.finish_goal, goal).message

    assert [id in message for id in ids] == [False, False, True, True, True]
    assert kernel.next(goal).todo.id == ids[2]


@pytest.mark.parametrize(
    ("error", "state", "turns"), [("host_crashed", "active", 1), ("host_missing", "paused", 0)]
)
def test_a_host_that_fails_finishes_nothing(kernel, error, state, turns):
    goal, first = kernel.add_goal("a")
    second = kernel.add_todo(goal, "b", after=[first])

    kernel.end(kernel.take(goal), error)

    assert (kernel.todo(first).state, kernel.todo(second).waits) == ("open", "dependency")
    assert (kernel.goal(goal).state, kernel.goal(goal).spent.turns) == (state, turns)


@pytest.mark.parametrize(
    ("spec", "start", "files", "outcome"),
    [
        ({"checks": (CHECK,)}, "good already", Files(), "verified"),
        ({"checks": (CHECK,)}, "broken", Files(1, (TEST,), (TEST,)), "verified"),
        ({"checks": (CHECK,), "review": True}, "broken", Files(), "verified"),
        ({}, "broken", Files(), "reviewed"),
    ],
    ids=["never failed", "tests changed", "asked for", "no check"],
)
def test_a_pass_that_may_be_hollow_needs_a_reviewer(kernel, spec, start, files, outcome):
    goal, todo = kernel.add_goal("a", **spec)
    kernel.finish(kernel.take(goal, start), files=files)
    kernel.judge(kernel.take(goal), accepted=False)
    assert "it is hollow" in kernel.todo(todo).failure

    kernel.finish(kernel.take(goal), "good too", files=files)
    assert kernel.goal(goal).state == "active"
    kernel.judge(kernel.take(goal), "good too", accepted=True)

    assert (kernel.goal(goal).outcome, kernel.goal(goal).spent.turns) == (outcome, 2)


@pytest.mark.parametrize(("accepted", "reason"), [(True, "done"), (False, "budget")])
def test_a_goal_on_its_last_turn_is_still_reviewed_and_a_refusal_buys_no_further_one(
    kernel, accepted, reason
):
    (goal,) = kernel.add_goal(checks=(CHECK,), review=True, budget=Budget(turns=1))
    kernel.finish(kernel.take(goal))
    kernel.end(kernel.take(goal), "rate_limit")
    kernel.as_owner(goals.resume_goal, goal)

    kernel.judge(kernel.take(goal), accepted=accepted)

    assert (kernel.advance(goal).wait.reason, kernel.goal(goal).spent.turns) == (reason, 1)


def test_an_agents_own_check_verifies_nothing(kernel):
    (goal,) = kernel.add_goal()
    turn = kernel.take(goal)
    kernel.write(planning.plan, turn.id, [Step(id=turn.todo, check="true")])
    kernel.finish(turn)

    kernel.judge(kernel.take(goal), accepted=True)

    assert kernel.goal(goal).outcome == "reviewed"


@pytest.mark.parametrize(("final", "outcome"), [("good", "verified"), ("broken by later work", "reviewed")])
def test_a_check_that_holds_once_verifies_the_goal_only_if_it_passed_on_the_final_files(
    kernel, final, outcome
):
    (goal,) = kernel.add_goal()
    kernel.add_todo(goal, "checked", check_once=[CHECK]), kernel.add_todo(goal, "unchecked")
    kernel.finish(kernel.take(goal), "good")

    kernel.finish(kernel.take(goal), final)
    if outcome == "reviewed":
        kernel.judge(kernel.take(goal), final, accepted=True)

    assert kernel.goal(goal).outcome == outcome


def test_checks_that_change_while_the_start_is_recorded_are_run_on_the_start_too(kernel):
    (goal,) = kernel.add_goal(checks=(CHECK,))
    starting = kernel.advance(goal).turn

    kernel.edit_goal(goal, checks=("true",))
    kernel.record_start(starting, "broken")

    assert (kernel.goal(goal).start, kernel.advance(goal).turn.kind) == (None, "check")


def test_checks_that_change_after_work_began_need_a_reviewer(kernel):
    (goal,) = kernel.add_goal(checks=(CHECK,))
    turn = kernel.take(goal)

    kernel.edit_goal(goal, checks=("true",))
    kernel.finish(turn)

    assert kernel.take(goal).kind == "review"


def test_a_check_added_after_a_finish_was_accepted_still_has_to_pass(kernel):
    goal, todo = kernel.add_goal("a", checks=(CHECK,))
    turn = kernel.take(goal)
    kernel.check(goal, "good", [CHECK], todo)

    kernel.edit_goal(goal, checks=(CHECK, "make lint"))
    kernel.leave(turn, "good", summary="ok", files=Files())

    assert (kernel.goal(goal).state, kernel.take(goal).kind) == ("active", "check")


def test_a_todo_added_during_the_review_keeps_the_goal_open(kernel):
    goal, _ = kernel.add_goal("a")
    kernel.finish(kernel.take(goal))
    review = kernel.take(goal)

    more = kernel.add_todo(goal, "b")
    kernel.judge(review, accepted=True)

    assert kernel.take(goal).todo == more


@pytest.mark.parametrize("snapshot", ["good", None], ids=["silent", "files keep changing"])
def test_three_reviews_with_no_verdict_open_a_gate(kernel, snapshot):
    (goal,) = kernel.add_goal(checks=(CHECK,), review=True)
    kernel.finish(kernel.take(goal))

    for _ in range(3):
        kernel.end(kernel.take(goal), attempt=Checked(snapshot=snapshot))

    assert (kernel.advance(goal).wait.reason, kernel.attention()) == ("gate", ["stall:q1"])


def test_a_review_that_finds_a_protected_file_changed_sends_the_work_back(kernel):
    goal, todo = kernel.add_goal("a", checks=(CHECK,), review=True)
    kernel.finish(kernel.take(goal))

    kernel.end(kernel.take(goal), attempt=Breached(snapshot="good", failure="Protected files were changed"))

    assert (kernel.todo(todo).state, kernel.todo(todo).failure) == ("open", "Protected files were changed")


def test_dropping_the_last_todo_does_not_get_round_the_goals_checks(kernel):
    (goal,) = kernel.add_goal(checks=(CHECK,))
    turn = kernel.take(goal)
    kernel.write(planning.plan, turn.id, [Step(id=turn.todo, drop=True)])
    kernel.end(turn, attempt=Unfinished(planned=True))

    kernel.judge(kernel.take(goal), "broken")

    assert "1 failed" in kernel.todo(kernel.take(goal).todo).failure


def test_an_outside_worker_finishes_under_the_same_checks(kernel):
    goal, todo = kernel.add_goal("a", manual=True, checks=(CHECK,))
    worker = Actor("worker", "script")
    token = kernel.write(leases.claim, worker, goal).lease
    kernel.check(goal, "broken", [CHECK]), kernel.check(goal, "good", [CHECK])

    for snapshot in (None, "broken", "never checked"):
        assert (
            refusal(kernel.write, finishing.finish_todo, worker, todo, token, "ok", snapshot).code
            == "unchecked"
        )
    kernel.write(finishing.finish_todo, worker, todo, token, "ok", "good")

    assert (kernel.goal(goal).outcome, kernel.goal(goal).spent.turns) == ("verified", 0)


def test_a_manual_goal_is_never_closed_past_a_pause_a_gate_or_its_protected_files(kernel):
    spec = goals.GoalSpec(objective="a", dir="/a", machine="here", manual=True, protect=("tests/",))
    goal = kernel.as_owner(goals.add_goal, spec, paused=True, start=Start("broken", False)).id
    gate = kernel.as_owner(gates.open_gate, goal, "ship it?").id

    assert refusal(kernel.as_owner, finishing.finish_goal, goal).code == "goal_paused"
    kernel.as_owner(goals.resume_goal, goal)
    assert refusal(kernel.as_owner, finishing.finish_goal, goal).code == "goal_gate"
    kernel.as_owner(gates.answer_gate, gate, "yes")
    assert refusal(kernel.as_owner, finishing.finish_goal, goal).code == "unchecked"
    done = kernel.as_owner(finishing.finish_goal, goal, "any")
    assert (done.state, done.outcome) == ("done", None)


def test_files_that_were_never_recorded_cannot_be_protected_in_name_only(kernel):
    manual, _ = kernel.add_goal("a", manual=True)
    unstarted, _ = kernel.add_goal("a", protect=("tests/",))

    assert refusal(kernel.edit_goal, manual, protect=("tests/",)).code == "no_start"
    assert refusal(kernel.as_owner, leases.claim, unstarted).code == "no_start"
    assert kernel.read(todos.list_todos, unstarted).items[0].state == "open"


@pytest.mark.parametrize("arrived", [False, True])
def test_a_goal_does_not_end_on_a_finish_that_missed_a_correction(kernel, arrived):
    goal, _ = kernel.add_goal("a", checks=("pytest -q",))
    kernel.as_owner(control.steer_goal, goal, "this one is in the brief")
    turn = kernel.take(goal)
    kernel.as_owner(notes.add_note, goal, "a plain note asks for nothing")
    note = kernel.as_owner(control.steer_goal, goal, "use tabs")
    if arrived:
        kernel.write(turns.record_said, [turns.Said(turn, EventKind.TURN_STEERED, {"by": note.id})])

    kernel.finish(turn)

    if not arrived:
        again = kernel.take(goal)
        assert kernel.todo(again.todo).failure.endswith("finish again:\nuse tabs")
        kernel.finish(again)
    assert kernel.goal(goal).state == "done"


def test_an_outside_finish_among_several_workers_needs_its_files_so_that_the_next_starts_from_them(kernel):
    goal, first, _ = kernel.add_goal("a", "b", workers=2)
    kernel.write(lambda tx: tx.run("UPDATE goals SET folder = ?", "/worktree"))
    lease = kernel.as_owner(leases.claim, goal).lease

    assert refusal(kernel.as_owner, finishing.finish_todo, first, lease).code == "unchecked"
    assert kernel.as_owner(finishing.finish_todo, first, lease, None, "good").state == "done"
