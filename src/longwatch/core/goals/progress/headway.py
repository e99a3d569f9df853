"""Turns that change files while the checks show nothing new. A reviewer says if they are getting anywhere."""

from msgspec.structs import replace

from longwatch.core.base.actors import SERVICE
from longwatch.core.base.goal_parts import Headway, Review
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Goal, Todo, TodoState, Turn
from longwatch.core.goals import gates, notes, refusals
from longwatch.core.goals.progress import stalls
from longwatch.core.goals.progress.failures import is_nearer
from longwatch.core.goals.progress.patience import DETOURS
from longwatch.core.turns import turns
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Transaction
from longwatch.text import clip
from longwatch.texts import Phrase, quote

_COMPARED = 30  # of a todo's earlier failures


def count_turn(tx: Transaction, turn: Turn, todo: Todo, failure: str | None) -> None:
    """For a turn that changed something, and left its todo open. `todo` is as it was before the turn."""
    goal, earlier = get(tx, Goal, todo.goal), refusals.earlier_failures(tx, todo.id, turn.id, _COMPARED)
    if failure and is_nearer(failure, [*earlier, todo.failure or ""]):
        tx.update(goal, headway=Headway())
    else:
        tx.update(goal, headway=replace(goal.headway, turns=goal.headway.turns + 1, todo=todo.id))


def count_finish(tx: Transaction, todo: Todo, planned: bool) -> None:
    """An agent can make up todos to finish, so only one that an owner's check vouches for starts anew."""
    goal = get(tx, Goal, todo.goal)
    proven = todo.checks and not (todo.mending or planned)
    way = Headway() if proven else replace(goal.headway, turns=0, detours=goal.headway.detours + planned)
    if way != goal.headway:
        tx.update(goal, headway=way)


def count_sent_back(tx: Transaction, todo: Todo, failure: str) -> None:
    goal = get(tx, Goal, todo.goal)
    nearer = is_nearer(failure, refusals.earlier_failures(tx, todo.id, "-", _COMPARED))
    way = Headway() if nearer else replace(goal.headway, detours=goal.headway.detours + 1, todo=todo.id)
    tx.update(goal, headway=way)


def hear(tx: Transaction, turn: Turn, goal: Goal, review: Review | None, agents: int) -> None:
    """A doubt gets a replan, or the next of the goal's `agents`. When none is left, the owner is asked."""
    if review and review.accepted:
        turns.emit(tx, EventKind.HEADWAY_SEEN, turn, reasons=review.reasons)
        tx.update(goal, headway=Headway())
        return
    reasons = review.reasons if review else Phrase("The reviewer gave no verdict.")
    turns.emit(tx, EventKind.HEADWAY_DOUBTED, turn, reasons=reasons)
    way = goal.headway
    todo = tx.first(Todo, "id = ?", way.todo)
    if way.doubts + 1 < max(agents, 2):
        tx.update(goal, headway=Headway(0, DETOURS * goal.workers // 2, way.todo, way.doubts + 1))
        said = Phrase("A reviewer saw no progress in the last turns: {}", reasons)
        notes.add_note(tx, SERVICE, goal.id, said)
        if todo and todo.state is TodoState.OPEN:
            stalls.declare(tx, todo)
        return
    tx.update(goal, headway=Headway())
    question = Phrase(
        "The work is getting nowhere, and replanning did not help. The reviewer says:\n{}\n\n"
        "How should it go on?",
        quote(clip(reasons, 1500)),
    )
    gates.open_gate(tx, SERVICE, goal.id, question, stall=True)
