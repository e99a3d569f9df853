"""Charging turns for what they use, and adding it up."""

from math import inf
from typing import Literal

from msgspec import Struct
from msgspec.structs import astuple

from longwatch.core.base.lookup import get
from longwatch.core.base.model import Conversation, Goal, Turn, TurnKind, TurnState
from longwatch.core.base.money import Cost, cost_of
from longwatch.core.base.values import Page, Spent
from longwatch.core.turns import budgets
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Event, Transaction, marks

_FIRST_RESPONSE = 10_000  # tokens: roughly what a host's own instructions and tools come to
_SUMMED = ("tokens", "cached", "seconds", "estimated", "dollars", "priced", "subscribed")


class Allowance(Struct, frozen=True):
    """What a running turn has left, and why it must end if that is nothing."""

    seconds: float
    shortage: str | None = None
    tokens: float = inf


class Total(Struct, frozen=True):
    name: str
    tokens: int
    cached: int
    seconds: float
    estimated: int = 0
    cost: Cost = Cost()


def charge(
    tx: Transaction,
    id: str,
    tokens: int = 0,
    cached: int = 0,
    estimated: int = 0,
    until: float | None = None,
    *,
    output: int = 0,
    written: int = 0,
) -> Allowance:
    """Add these tokens, and the time that has passed. Tokens count even if the turn was taken away.

    `estimated` says how many of `tokens` are a guess. Budgets count those like any others. `output`
    and `written` say how many have a price of their own.
    """
    turn = get(tx, Turn, id)
    if turn.kind is TurnKind.CHECK or turn.started is None or turn.conversation is None:
        return Allowance(inf)
    running = turn.state is TurnState.RUNNING
    seconds = max((until or tx.now) - turn.started - turn.seconds, 0) if running else 0
    cost = cost_of(turn.price, tokens, cached, output, written)
    tx.update(
        turn,
        cost=turn.cost + cost,
        tokens=turn.tokens + tokens,
        estimated=turn.estimated + estimated,
        seconds=turn.seconds + seconds,
    )
    goal = get(tx, Goal, turn.goal) if turn.goal else None
    pool = (goal or get(tx, Conversation, turn.conversation)).pool
    added = (tokens, cached, seconds, estimated, *astuple(cost))
    tx.run(
        f"INSERT INTO spending (day, subject, model, pool, {', '.join(_SUMMED)}) "
        f"VALUES (?, ?, ?, ?, {marks(added)}) ON CONFLICT (day, pool, subject, model) DO UPDATE SET "
        + ", ".join(f"{column} = spending.{column} + excluded.{column}" for column in _SUMMED),
        *(int(tx.now // budgets.DAY), turn.goal or turn.conversation, turn.model or "", pool or ""),
        *added,
    )
    shortage, left = budgets.flag_daily_cap(tx, pool), inf
    affordable, money = budgets.left_today(tx, pool)
    if goal:
        was, budget = goal.spent, goal.budget
        now = Spent(
            was.turns, was.tokens + tokens, was.seconds + seconds, was.estimated + estimated, was.cost + cost
        )
        goal = tx.update(goal, spent=now)
        shortage = budgets.overspent(goal, turns=False) or shortage
        left = (budget.seconds - now.seconds) / goal.workers
        affordable = min(affordable, budget.tokens - now.tokens)
        money = min(money, (budget.dollars or inf) - now.cost.dollars)
    if dearest := cost_of(turn.price, 1, output=1).dollars:
        affordable = min(affordable, money / dearest)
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


def charge_unstored(
    tx: Transaction, id: str, tokens: int, cached: int, output: int, written: int, until: float
) -> None:
    """Bring a turn up to the totals that its dead runner had heard of, with each kind in proportion."""
    if (missing := tokens - get(tx, Turn, id).tokens) > 0:
        cached, output, written = (part * missing // tokens for part in (cached, output, written))
        charge(tx, id, missing, cached, until=until, output=output, written=written)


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
        f"SELECT {column}, {', '.join(f'SUM({each})' for each in _SUMMED)} FROM spending "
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
            Cost(dollars, int(priced), subscribed),
        )
        for name, tokens, cached, seconds, estimated, dollars, priced, subscribed in rows
    ]


def of_conversation(tx: Transaction, id: str) -> tuple[int, Cost]:
    rows = tx.rows("SELECT tokens, cost FROM turns WHERE conversation = ?", id)
    return sum(tokens for tokens, _ in rows), sum((Cost(**cost) for _, cost in rows), Cost())
