"""No everyday operation does more work in a long goal or chat than in a short one."""

from contextlib import closing

import pytest

from longwatch.cli.goal_report import goal_report
from longwatch.core.base import events
from longwatch.core.base.actors import AGENT, OWNER
from longwatch.core.base.model import ConversationSpec, TodoState, TurnKind
from longwatch.core.dispatch import dispatch
from longwatch.core.goals import brief, evidence, finishing, gates, leases, notes, outputs, planning, todos
from longwatch.core.goals.review.brief import review_brief
from longwatch.core.imports import batches
from longwatch.core.imports.drafts import Draft
from longwatch.core.steward import reports
from longwatch.core.turns import conversations, turns
from longwatch.core.views import overview, status
from longwatch.store.database import Store
from longwatch.store.sqlite import Sqlite
from tests.support.kernel import CHECK, Kernel


def grow(kernel, size):
    """A goal with that many done todos, open ones, turns, notes and results, and a todo that needs all."""
    (goal,) = kernel.add_goal(checks=(CHECK,))
    drafts = [Draft(n, f"step {n}", str(n), state="done" if n < size else "open") for n in range(2 * size)]
    last = Draft(0, "the end", after=tuple(draft.name for draft in drafts))
    first = kernel.as_owner(batches.import_todos, goal, [*drafts, last]).first
    with kernel.store.transaction(write=True) as tx:
        for number in range(size):
            turn = turns.queue_turn(tx, TurnKind.CHECK, goal=goal, todo=first, started=tx.now)
            turns.end_turn(tx, turn.id, turns.Ending())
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
    kernel.read(overview.busy_goals, [goal])
    kernel.read(reports.overview)
    kernel.read(turns.last_turns_on, turn.todo, 20)


def grow_chat(kernel, size):
    chat = kernel.as_owner(conversations.start_conversation, ConversationSpec(dir="/project", machine="here"))
    with kernel.store.transaction(write=True) as tx:
        for _ in range(size):
            turns.end_turn(tx, conversations.send(tx, OWNER, chat.id, "hello").id, turns.Ending())
    return chat.id


def talk(kernel, chat):
    kernel.as_owner(conversations.send, chat, "one more")
    kernel.read(conversations.queued, chat)
    turn, _ = kernel.write(dispatch.take_chat_turn, kernel.runner, chat)
    kernel.write(turns.end_turn, turn.id, turns.Ending())


@pytest.mark.parametrize(("fill", "use"), [(grow, work), (grow_chat, talk)], ids=["goal", "chat"])
def test_twenty_times_the_history_costs_the_database_no_more_steps(tmp_path, clock, fill, use):
    def steps(size):
        with closing(Store(Sqlite(tmp_path / f"{size}.db"), clock)) as store:
            kernel, taken = Kernel(store, clock), []
            id = fill(kernel, size)
            with store.connection() as connection:
                connection.db.set_progress_handler(lambda: taken.append(1), 1)
            use(kernel, id)
        return len(taken)

    assert 0 < steps(2000) < 1.05 * steps(100)
