"""When a stop counts as carried out."""

from longwatch.core.goals import control, goals
from longwatch.core.turns import stops
from longwatch.core.turns.stops import Stop


def test_a_stop_is_complete_once_each_of_its_turns_has_halted_or_ended(kernel):
    goal, *_ = kernel.add_goal("a", "b", workers=2, worktree=True)
    slow, quick = kernel.take(goal), kernel.take(goal)

    def waits():
        return kernel.read(stops.pending, goal), kernel.read(stops.unsaved, goal)

    kernel.write(stops.halt, quick)  # as a runner that shuts down does, with no stop
    kernel.as_owner(control.stop, goal)
    kernel.write(stops.halt, slow)
    assert waits() == (True, True)
    kernel.end(quick)
    assert waits() == (False, True) and kernel.as_owner(control.stop, goal).ended is not None
    completed = kernel.read(lambda tx: tx.all(Stop, "ended IS NOT NULL ORDER BY id"))

    kernel.clock.advance(5)
    kernel.end(slow)
    assert waits() == (False, False)
    assert kernel.read(lambda tx: tx.all(Stop, "ended IS NOT NULL ORDER BY id")) == completed


def test_stopping_a_goals_turn_holds_the_goal_until_it_is_resumed(kernel):
    goal, _ = kernel.add_goal("a")
    first = kernel.take(goal)
    assert kernel.as_owner(control.stop, first.id).turns == (first.id,)
    kernel.end(first)
    kernel.clock.advance(3600)
    assert kernel.advance(goal).wait.reason == "paused"

    kernel.as_owner(goals.resume_goal, goal)
    kernel.take(goal)
    assert kernel.as_owner(control.stop, first.id).result == "finished"
    assert kernel.goal(goal).state == "active"
