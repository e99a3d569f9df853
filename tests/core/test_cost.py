"""No everyday operation does more work in a large goal than in a small one."""

from contextlib import closing

from longwatch.cli.goal_report import goal_report
from longwatch.core.base import events
from longwatch.core.base.actors import AGENT
from longwatch.core.base.model import TodoState
from longwatch.core.goals import brief, evidence, finishing, gates, leases, notes, outputs, planning, todos
from longwatch.core.goals.review.brief import review_brief
from longwatch.core.imports import batches
from longwatch.core.imports.drafts import Draft
from longwatch.core.views import status
from longwatch.store.database import Store
from longwatch.store.sqlite import Sqlite
from tests.support.kernel import CHECK, Kernel


def grow(kernel, size):
    """A goal with that many done todos, open ones, notes and results, and a todo that waits for them all."""
    (goal,) = kernel.add_goal(checks=(CHECK,))
    drafts = [Draft(n, f"step {n}", str(n), state="done" if n < size else "open") for n in range(2 * size)]
    last = Draft(0, "the end", after=tuple(draft.name for draft in drafts))
    first = kernel.as_owner(batches.import_todos, goal, [*drafts, last]).first
    with kernel.store.transaction(write=True) as tx:
        for number in range(size):
            notes.add_note(tx, AGENT, first, "a note")
            evidence.record(tx, goal, first, None, str(number), evidence.CheckResult(CHECK, True, 0, "", 1))
    return goal


def work(kernel, goal):
    turn = kernel.take(goal)
    kernel.read(brief.work_brief, turn.todo)
    kernel.read(outputs.output_globs, goal)
    kernel.write(planning.plan, turn.id, [planning.Step("a new step", after=(turn.todo,))])
    kernel.as_owner(gates.answer_gate, kernel.write(planning.ask_owner, turn.id, "which?").id, "that")
    kernel.finish(turn)
    kernel.as_owner(leases.claim, goal, 1)
    kernel.clock.advance(1)
    for state in (None, *TodoState):
        kernel.read(todos.list_todos, goal, state)
    claim = kernel.as_owner(leases.claim, goal)
    kernel.as_owner(finishing.finish_todo, claim.todo.id, claim.lease)
    kernel.write(finishing.send_back, kernel.goal(goal), "it broke")
    kernel.as_owner(todos.drop_todo, claim.todo.id)
    kernel.read(goal_report, kernel.goal(goal))
    kernel.read(review_brief, goal, "")
    kernel.read(events.list_events, goal)
    kernel.read(status.status)


def test_a_goal_twenty_times_the_size_costs_the_database_no_more_steps(tmp_path, clock):
    def steps(size):
        with closing(Store(Sqlite(tmp_path / f"{size}.db"), clock)) as store:
            kernel, taken = Kernel(store, clock), []
            goal = grow(kernel, size)
            with store.connection() as connection:
                connection.db.set_progress_handler(lambda: taken.append(1), 1)
            work(kernel, goal)
        return len(taken)

    assert 0 < steps(2000) < 1.05 * steps(100)
