"""A goal's life, who may change it, and the log of what happened."""

import pytest

from longwatch.core.base import events, replays
from longwatch.core.base.actors import AGENT, OWNER, STEWARD, Actor
from longwatch.core.base.values import Budget
from longwatch.core.goals import assignments, gates, goals, leases, notes, planning, spans, todos
from longwatch.core.goals.owners import moves
from longwatch.core.views import status
from longwatch.store.transaction import last_event
from tests.support.kernel import CHECK, refusal

WORKER = Actor("worker", "script")


def test_only_the_owner_changes_a_goal(kernel):
    goal, _ = kernel.add_goal("a", checks=(CHECK,))
    before = kernel.goal(goal)
    edits = [{"objective": "less"}, {"checks": ("true",)}, {"budget": Budget(turns=999)}]

    for actor in (AGENT, WORKER, Actor("member", "someone")):
        for operation in (goals.pause_goal, goals.resume_goal, goals.cancel_goal):
            assert refusal(kernel.write, operation, actor, goal).code == "forbidden"
    for actor in (AGENT, WORKER, STEWARD):
        for edit in edits:
            assert refusal(kernel.write, goals.edit_goal, actor, goal, **edit).code == "forbidden"

    assert kernel.goal(goal) == before


def test_a_pause_stops_the_turn_and_keeps_the_state_even_against_a_late_finish(kernel):
    goal, todo = kernel.add_goal("a", checks=(CHECK,))
    turn = kernel.take(goal)

    kernel.as_owner(goals.pause_goal, goal)

    assert refusal(kernel.write, planning.note, turn.id, "late").code == "turn_ended"
    kernel.finish(turn)
    assert (kernel.goal(goal).state, kernel.todo(todo).state) == ("paused", "open")
    assert kernel.advance(goal).turn is None
    kernel.as_owner(goals.resume_goal, goal)
    assert kernel.take(goal).todo == todo


def test_a_cancelled_goal_stays_readable_and_takes_no_work(kernel):
    goal, first, second = kernel.add_goal("a", "b", manual=True)
    lease = kernel.as_owner(leases.claim, goal).lease
    kernel.as_owner(gates.open_gate, goal, "which?", [second])

    kernel.as_owner(goals.cancel_goal, goal)

    for operation, *arguments in [
        (todos.add_todo, goal, "c"),
        (leases.renew, first, lease),
        (notes.add_note, goal, "hello"),
        (goals.resume_goal, goal),
        (todos.drop_todo, second),
    ]:
        assert refusal(kernel.as_owner, operation, *arguments).code == "goal_cancelled"
    assert kernel.as_owner(leases.claim, goal).reason == "cancelled"
    assert [(todo.state, todo.waits) for todo in kernel.read(todos.list_todos, goal).items] == [
        ("open", None)
    ] * 2
    assert kernel.attention() == []


def test_a_goal_cancelled_as_its_agent_parks_a_todo_can_still_show_that_todo(kernel):
    goal, todo = kernel.add_goal("a")
    turn = kernel.take(goal)
    kernel.write(planning.wait, turn.id, None, "test -e ready")

    kernel.as_owner(goals.cancel_goal, goal)
    kernel.end(turn)

    assert kernel.read(assignments.show_todo, todo).waits_for is None


def test_a_new_objective_stops_the_turn_and_rewords_the_todo_that_stood_for_it(kernel):
    (goal,) = kernel.add_goal(checks=(CHECK,))
    turn = kernel.take(goal)

    kernel.edit_goal(goal, objective="fix the other thing")
    kernel.finish(turn)

    assert (kernel.todo(turn.todo).state, kernel.todo(turn.todo).title) == ("open", "fix the other thing")


def test_a_change_and_its_event_commit_together_or_not_at_all(kernel):
    (goal,) = kernel.add_goal()
    before = kernel.read(last_event)

    assert refusal(kernel.add_todo, goal, "a", after=["t99"]).code == "not_found"
    assert (kernel.read(last_event), kernel.goal(goal).todos.total) == (before, 0)

    todo = kernel.add_todo(goal, "a")
    assert [(e.kind, e.todo) for e in kernel.read(events.list_events, after=before)] == [("todo.added", todo)]
    assert kernel.read(events.count_events) == len(kernel.read(events.list_events, limit=None))


def test_a_repeated_request_id_gives_the_first_result_and_other_content_is_refused(kernel):
    goal, _, _ = kernel.add_goal("a", "b", manual=True)

    def claim(actor, seconds):
        return kernel.write(
            replays.once,
            actor,
            replays.RequestId("request-1", "todo claim"),
            leases.claim,
            actor,
            goal,
            seconds,
        )

    first = claim(OWNER, 60)
    kernel.clock.advance(5)

    assert claim(OWNER, 60) == first
    assert refusal(claim, OWNER, 61).code == "request_reused"
    assert kernel.goal(goal).todos.claimed == 1
    assert claim(WORKER, 60).lease not in (None, first.lease)


def test_a_refused_request_does_not_use_up_its_id(kernel):
    def add():
        return kernel.write(
            replays.once, OWNER, replays.RequestId("request-1", "todo add"), todos.add_todo, OWNER, "g1", "a"
        )

    assert refusal(add).code == "not_found"
    kernel.add_goal()
    assert add() == add()


def test_status_has_one_item_for_each_cause_then_what_runs_then_what_waits(kernel):
    asking, todo = kernel.add_goal("a")
    gate = kernel.as_owner(gates.open_gate, asking, "which?", [todo]).id
    spent, _ = kernel.add_goal("a", budget=Budget(turns=1))
    kernel.leave(kernel.take(spent), "other")
    working, _ = kernel.add_goal("a")
    turn = kernel.take(working)
    for _ in range(3):
        kernel.advance(asking), kernel.advance(spent)

    now = kernel.read(status.status)

    assert {item.id for item in now.attention.items} == {f"gate:{gate}", f"budget:{spent}"}
    assert [running.turn for running in now.running] == [turn.id]
    assert {(goal.goal, goal.reason) for goal in now.waiting.items} == {(asking, "gate"), (spent, "budget")}


@pytest.mark.parametrize("part", [{"turns": 0}, {"seconds": float("inf")}, {"seconds": float("nan")}])
def test_a_budget_is_finite(part):
    spec = goals.GoalSpec(objective="a", dir="/a", machine="here", budget=Budget(**part))

    assert refusal(goals.require_spec, spec).code == "bad_budget"


def test_an_undo_or_a_redo_that_says_which_it_is_cannot_be_repeated(kernel):
    goal, _ = kernel.add_goal("a")
    kernel.leave(kernel.take(goal), "changed")
    assert refusal(kernel.as_owner, spans.to_undo, goal, redo=True).code == "not_undone"

    for redo, repeated in [(False, "undone"), (True, "not_undone"), (False, "undone")]:
        found, (span,) = kernel.as_owner(spans.to_undo, goal, redo)
        kernel.write(moves.record_undo, found.id, [span], (span.last, span.first), 1, None)
        assert refusal(kernel.as_owner, spans.to_undo, goal, redo).code == repeated
