"""The owner can end a wait that the agent asked for."""

from longwatch.core.base.actors import STEWARD
from longwatch.core.goals import brief, monitors, planning
from tests.support.kernel import refusal


def test_a_woken_todo_is_ready_and_its_agent_learns_that_the_wait_was_cut_short(kernel):
    goal, todo = kernel.add_goal("a")
    turn = kernel.take(goal)
    kernel.write(planning.wait, turn.id, None, "test -e deployed")
    kernel.end(turn)
    assert refusal(kernel.write, monitors.wake_todo, STEWARD, todo).code == "forbidden"

    assert kernel.as_owner(monitors.wake_todo, todo).waits is None

    assert kernel.advance(goal).turn.todo == todo
    assert "before `test -e deployed` succeeded" in kernel.read(brief.work_brief, todo)
    assert refusal(kernel.as_owner, monitors.wake_todo, todo).code == "not_waiting"
