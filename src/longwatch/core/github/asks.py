"""What a pull request asks of its goal: each is acted on once, and answered once."""

from collections.abc import Iterable, Sequence
from typing import Literal

from msgspec import Struct

from longwatch.core.base.actors import SERVICE
from longwatch.core.base.lookup import get, known
from longwatch.core.base.model import Goal, Todo, TodoState
from longwatch.core.base.pull_parts import Footing
from longwatch.core.github import pulls
from longwatch.core.goals.steering import rounds
from longwatch.store.transaction import Transaction

_TITLES = {"conflict": "merge the base", "ci": "fix the failing CI", "comment": "address the review"}


class Ask(Struct, frozen=True):
    kind: Literal["conflict", "ci", "comment"]
    key: str
    text: str  # for the agent, with others' words quoted
    thread: int | None = None  # of review comments; None for the pull request's conversation


def caught_up(goal: Goal) -> Ask:
    text = (
        "CI failed on the base too, until its newer commits. They are merged in, which may be all it needs."
    )
    return Ask("conflict", f"behind/{goal.round_number}", text)


def seen(tx: Transaction, goal: str) -> set[str]:
    return set(tx.column("SELECT key FROM pull_asks WHERE goal = ?", goal))


def pass_over(tx: Transaction, goal: str, keys: Iterable[str]) -> None:
    """These start nothing, even if their writers are given permission later."""
    sql = "INSERT INTO pull_asks (goal, key) VALUES (?, ?) ON CONFLICT DO NOTHING"
    tx.run_many(sql, [(goal, key) for key in keys])


def begin_round(tx: Transaction, goal: Goal, asks: Sequence[Ask], footing: Footing, most: int) -> Goal:
    """Continue the goal with these, if it has a round left. `goal` is as it was when they were found."""
    if not pulls.take_a_round(tx, goal.id, goal.round_number, most):
        return get(tx, Goal, goal.id)
    kinds = {ask.kind for ask in asks}
    title = ", and ".join(words for kind, words in _TITLES.items() if kind in kinds)
    text = "\n\n".join([title[0].upper() + title[1:], *(ask.text for ask in asks)])
    goal = rounds.continue_goal(tx, SERVICE, goal.id, text, footing=footing, outside=True)
    sql = "INSERT INTO pull_asks (goal, key, round, thread) VALUES (?, ?, ?, ?)"
    tx.run_many(sql, [(goal.id, ask.key, goal.round_number, ask.thread) for ask in asks])
    return goal


def answered_in(tx: Transaction, goal: Goal, thread: int | None) -> list[str]:
    """The comments and CI failures that a thread's next answer is for."""
    pull = known(goal.pull)
    sql = "SELECT key, thread FROM pull_asks WHERE goal = ? AND round > ? AND round <= ? ORDER BY key"
    rows = tx.rows(sql, goal.id, pull.told, pull.round)
    # A conflict is gone once it has been resolved, so no restore brings it back.
    return [
        key for key, asked_in in rows if asked_in == thread and not key.startswith(("conflict/", "behind/"))
    ]


def unanswered(tx: Transaction, goal: Goal) -> dict[int | None, int]:
    """The threads that wait for an answer, each with the last round that it asked for."""
    pull = known(goal.pull)
    worked = {
        each.number
        for each in goal.rounds
        if pull.told < each.number <= pull.round and get(tx, Todo, each.todo).state is not TodoState.DROPPED
    }
    sql = "SELECT thread, round FROM pull_asks WHERE goal = ? AND round > ? ORDER BY round, key"
    return {thread: round for thread, round in tx.rows(sql, goal.id, pull.told) if round in worked}
