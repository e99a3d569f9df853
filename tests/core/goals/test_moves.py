"""What a goal says of itself stays true when its work is undone, or its todos are reworded."""

import pytest

from longwatch.cli.goal_report import goal_report
from longwatch.core.goals import finishing, leases, spans, todos
from longwatch.core.goals.owners import moves
from longwatch.core.views.status import status
from tests.support.kernel import CHECK, refusal


def undo(kernel, id):
    _, found = kernel.as_owner(spans.to_undo, id)
    return kernel.write(moves.record_undo, id, found, (found[-1].last, found[0].first), 1, "main")


def test_an_undone_goal_is_not_verified_until_it_is_redone(kernel):
    goal, _ = kernel.add_goal("a", checks=(CHECK,), review=False)
    kernel.finish(kernel.take(goal))

    assert [undo(kernel, goal).outcome for _ in range(3)] == ["undone", "verified", "undone"]
    assert [move.kind for move in kernel.goal(goal).moves] == ["undone", "redone", "undone"]
    assert (kernel.events("goal.undone"), kernel.events("goal.redone")) == (2, 1)
    (moved,) = kernel.read(status).moved
    assert moves.describe(moved.move) == "undone in /project1 (on main): 1 file put back"


def test_work_that_comes_back_after_a_goal_was_verified_without_it_is_not_verified(kernel):
    goal, _, _ = kernel.add_goal("a", "b", checks=(CHECK,), review=False)
    kernel.finish(kernel.take(goal))
    undo(kernel, goal)
    for _ in "ab":
        kernel.finish(kernel.take(goal), "good0")
    kernel.write(lambda tx: tx.run("DELETE FROM spans WHERE number > 2"))  # those turns changed nothing

    assert [undo(kernel, goal).outcome for _ in range(3)] == ["undone", "verified", "undone"]


def test_an_undo_can_be_taken_back_whatever_an_outside_worker_does_meanwhile(kernel):
    goal, _, second = kernel.add_goal("a", "b")
    kernel.finish(kernel.take(goal))
    undo(kernel, goal)
    kernel.write(spans.open_span, goal, second, kernel.goal(goal).dir, "broken")
    kernel.write(spans.close_left_open, goal, kernel.goal(goal).dir, "theirs")

    assert kernel.read(spans.stands_undone, kernel.goal(goal))
    assert undo(kernel, goal).moves[-1].kind == "redone"


def test_a_report_counts_the_moves_that_it_leaves_out(kernel):
    goal, _ = kernel.add_goal("a", checks=(CHECK,), review=False)
    kernel.finish(kernel.take(goal))

    for _ in range(25):
        undo(kernel, goal)

    assert "These are the last 3 of 25" in kernel.read(goal_report, kernel.goal(goal))


def test_an_undo_opens_the_todos_whose_work_is_gone_and_a_redo_closes_them(kernel):
    goal, *ids = kernel.add_goal("only reads", "writes", "writes too", "later")
    for snapshot in ("broken", "good1", "good2"):
        kernel.finish(kernel.take(goal), snapshot)

    def states():
        return " ".join(kernel.todo(id).state for id in ids)

    for expected in ("done open open open", "done done done open", "done open open open"):
        undo(kernel, goal)
        assert states() == expected
    kernel.as_owner(todos.edit_todo, ids[2], "writes something else")
    undo(kernel, goal)
    assert states() == "done done open open"


@pytest.mark.parametrize("change", [{"title": "other"}, {"details": "more"}, {"checks": [CHECK]}])
def test_a_todo_is_never_done_under_words_that_its_worker_did_not_see(kernel, change):
    goal, id = kernel.add_goal("a")
    turn = kernel.take(goal)
    kernel.as_owner(todos.edit_todo, id, **change)
    kernel.finish(turn)
    assert kernel.todo(id).state == "open"
    turn = kernel.take(goal)
    kernel.as_owner(todos.edit_todo, id, priority=1)
    kernel.finish(turn)
    assert kernel.todo(id).state == "done"

    manual, id = kernel.add_goal("a", manual=True)
    lease = kernel.as_owner(leases.claim, manual).lease
    kernel.as_owner(todos.edit_todo, id, **change)
    assert refusal(kernel.as_owner, finishing.finish_todo, id, lease).code == "lease_lost"
