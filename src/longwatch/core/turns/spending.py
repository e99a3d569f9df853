"""Charging turns for what they use, and adding it up."""

from typing import Literal

from msgspec import Struct

from longwatch.core.base.lookup import get
from longwatch.core.base.model import Conversation, Goal, Page, Spent, Turn, TurnKind, TurnState
from longwatch.core.turns import budgets
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Event, Transaction

_FIRST_RESPONSE = 10_000  # tokens: roughly what a host's own instructions and tools come to


class Allowance(Struct, frozen=True):
    """What a running turn has left, and why it must end if that is nothing."""

    seconds: float
    shortage: str | None = None
    tokens: float = float("inf")


class Total(Struct, frozen=True):
    name: str
    tokens: int
    cached: int
    seconds: float
    estimated: int = 0


def charge(
    tx: Transaction, id: str, tokens: int = 0, cached: int = 0, estimated: int = 0, until: float | None = None
) -> Allowance:
    """Add these tokens, and the time that has passed. Tokens count even if the turn was taken away.

    `estimated` says how many of `tokens` are a guess. Budgets count those like any others.
    """
    turn = get(tx, Turn, id)
    if turn.kind is TurnKind.CHECK or turn.started is None or turn.conversation is None:
        return Allowance(float("inf"))
    running = turn.state is TurnState.RUNNING
    seconds = max((until or tx.now) - turn.started - turn.seconds, 0) if running else 0
    tx.update(
        turn,
        tokens=turn.tokens + tokens,
        estimated=turn.estimated + estimated,
        seconds=turn.seconds + seconds,
    )
    goal = get(tx, Goal, turn.goal) if turn.goal else None
    pool = (goal or get(tx, Conversation, turn.conversation)).pool
    tx.run(
        "INSERT INTO spending (day, subject, model, pool, tokens, cached, seconds, estimated) "
        "VALUES (?, ?, ?, ?, ?, ?, ?, ?) "
        "ON CONFLICT (day, pool, subject, model) DO UPDATE SET tokens = spending.tokens + excluded.tokens, "
        "cached = spending.cached + excluded.cached, seconds = spending.seconds + excluded.seconds, "
        "estimated = spending.estimated + excluded.estimated",
        *(int(tx.now // budgets.DAY), turn.goal or turn.conversation, turn.model or "", pool or ""),
        *(tokens, cached, seconds, estimated),
    )
    shortage, left = budgets.flag_daily_cap(tx, pool), float("inf")
    affordable = budgets.left_today(tx, pool)
    if goal:
        was = goal.spent
        now = Spent(was.turns, was.tokens + tokens, was.seconds + seconds, was.estimated + estimated)
        goal = tx.update(goal, spent=now)
        shortage = budgets.overspent(goal, turns=False) or shortage
        left = (goal.budget.seconds - goal.spent.seconds) / goal.workers
        affordable = min(affordable, goal.budget.tokens - goal.spent.tokens)
    if tokens:
        spent = goal.spent if goal else None
        tx.emit(
            EventKind.TURN_USAGE,
            goal=turn.goal,
            conversation=turn.conversation,
            turn=id,
            tokens=tokens,
            estimated=estimated,
            spent=spent,
        )
    return Allowance(left, shortage.detail if shortage else None, affordable)


def charge_lost_response(tx: Transaction, turn: Turn, until: float) -> None:
    """For a turn whose runner died. A response may have been under way, and is taken to be like the last."""
    if not tx.first(Event, "turn = ? AND kind = ?", turn.id, EventKind.TURN_PROMPTED):
        return
    column, subject = ("goal", turn.goal) if turn.goal else ("conversation", turn.conversation)
    # Two, because a host may report a response's input and its output apart.
    last = tx.all(Event, f"{column} = ? AND kind = ? ORDER BY id DESC LIMIT 2", subject, EventKind.TURN_USAGE)
    guess = max((event.data["tokens"] for event in last), default=_FIRST_RESPONSE)
    charge(tx, turn.id, guess, estimated=guess, until=until)


def subjects(tx: Transaction, days: int, limit: int, offset: int) -> Page[Total]:
    """What each goal and conversation spent, largest first."""
    since = int(tx.now // budgets.DAY) - days
    count = tx.value("SELECT COUNT(DISTINCT subject) FROM spending WHERE day > ?", since)
    return Page(totals(tx, "subject", days, limit, offset), count)


def totals(
    tx: Transaction, by: Literal["day", "subject", "model"], days: int = 30, limit: int = 50, offset: int = 0
) -> list[Total]:
    """Add up the last `days` UTC days' spending: by day in order, or by anything else largest first."""
    from datetime import date, timedelta

    column = {"day": "day", "subject": "subject", "model": "model"}[by]
    rows = tx.rows(
        f"SELECT {column}, SUM(tokens), SUM(cached), SUM(seconds), SUM(estimated) FROM spending "
        f"WHERE day > ? GROUP BY {column} ORDER BY {'1' if by == 'day' else '2 DESC, 1'} LIMIT ? OFFSET ?",
        int(tx.now // budgets.DAY) - days,
        days if by == "day" else limit,
        offset,
    )
    return [
        Total(
            str(date(1970, 1, 1) + timedelta(name)) if by == "day" else name,
            int(tokens),
            int(cached),
            seconds,
            int(estimated),
        )
        for name, tokens, cached, seconds, estimated in rows
    ]
