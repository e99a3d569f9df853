"""Charging turns for what they use, and adding it up."""

from typing import Literal

from msgspec import Struct

from longwatch.core.base.lookup import get
from longwatch.core.base.model import Conversation, Goal, Spent, Turn, TurnKind, TurnState
from longwatch.core.turns import budgets
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Transaction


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


def charge(
    tx: Transaction, id: str, tokens: int = 0, cached: int = 0, until: float | None = None
) -> Allowance:
    """Add these tokens, and the time that has passed. Tokens count even if the turn was taken away."""
    turn = get(tx, Turn, id)
    if turn.kind is TurnKind.CHECK or turn.started is None or turn.conversation is None:
        return Allowance(float("inf"))
    running = turn.state is TurnState.RUNNING
    seconds = max((until or tx.now) - turn.started - turn.seconds, 0) if running else 0
    tx.update(turn, tokens=turn.tokens + tokens, seconds=turn.seconds + seconds)
    goal = get(tx, Goal, turn.goal) if turn.goal else None
    pool = (goal or get(tx, Conversation, turn.conversation)).pool
    tx.run(
        "INSERT INTO spending (day, subject, model, pool, tokens, cached, seconds) "
        "VALUES (?, ?, ?, ?, ?, ?, ?) "
        "ON CONFLICT (day, pool, subject, model) DO UPDATE SET tokens = spending.tokens + excluded.tokens, "
        "cached = spending.cached + excluded.cached, seconds = spending.seconds + excluded.seconds",
        *(int(tx.now // budgets.DAY), turn.goal or turn.conversation, turn.model or "", pool or ""),
        *(tokens, cached, seconds),
    )
    shortage, left = budgets.flag_daily_cap(tx, pool), float("inf")
    affordable = budgets.left_today(tx, pool)
    if goal:
        goal = tx.update(
            goal, spent=Spent(goal.spent.turns, goal.spent.tokens + tokens, goal.spent.seconds + seconds)
        )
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
            spent=spent,
        )
    return Allowance(left, shortage.detail if shortage else None, affordable)


def totals(
    tx: Transaction, by: Literal["day", "subject", "model"], days: int = 30, limit: int = 50
) -> list[Total]:
    """Add up the last `days` UTC days' spending: by day in order, or by anything else largest first."""
    from datetime import date, timedelta

    column = {"day": "day", "subject": "subject", "model": "model"}[by]
    rows = tx.rows(
        f"SELECT {column}, SUM(tokens), SUM(cached), SUM(seconds) FROM spending WHERE day > ? "
        f"GROUP BY {column} ORDER BY {'1' if by == 'day' else '2 DESC'} LIMIT ?",
        int(tx.now // budgets.DAY) - days,
        days if by == "day" else limit,
    )
    return [
        Total(
            str(date(1970, 1, 1) + timedelta(name)) if by == "day" else name,
            int(tokens),
            int(cached),
            seconds,
        )
        for name, tokens, cached, seconds in rows
    ]
