"""What may be spent: a goal's budget, the daily caps, and an account's usage limit."""

from math import inf

from msgspec import Struct

from longwatch.core.base import attention
from longwatch.core.base.model import UNATTENDED, Goal
from longwatch.core.base.money import dollars
from longwatch.core.base.values import Agent, Budget
from longwatch.errors import Code, Invalid
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Transaction
from longwatch.text import format_duration
from longwatch.texts import Action, Phrase
from longwatch.texts.actions import Do

DAY = 86400


class Shortage(Struct, frozen=True):
    detail: str
    until: float | None = None  # when it ends by itself


def require_budget(budget: Budget) -> None:
    amounts = (budget.turns, budget.tokens, budget.seconds, budget.turn_seconds, budget.check_seconds)
    if not all(amount is None or 0 < amount < 10**15 for amount in (*amounts, budget.dollars)):
        raise Invalid(Code.BAD_BUDGET, "every part of a budget must be finite and above 0; correct it")


def overspent(goal: Goal, turns: bool = True) -> Shortage | None:
    """Say which part of the budget is spent. A running turn, charged as it started, passes `turns` false."""
    spent, budget = goal.spent, goal.budget
    if spent.tokens >= budget.tokens:
        used, flag = Phrase("{:,} of {:,} tokens", spent.tokens, budget.tokens), "--max-tokens N"
    elif budget.dollars and spent.cost.dollars >= budget.dollars:
        used, flag = (
            Phrase("{} of {}", dollars(spent.cost.dollars), dollars(budget.dollars)),
            "--max-cost DOLLARS",
        )
    elif spent.seconds >= budget.seconds:
        used, flag = Phrase("{} of agent time", format_duration(budget.seconds)), "--max-time TIME"
    elif turns and spent.turns >= budget.turns:
        used, flag = Phrase("{} of {} turns", spent.turns, budget.turns), "--max-turns N"
    else:
        return None
    return Shortage(
        Phrase(
            "the budget is spent ({}); {}",
            used,
            Action(Do.RAISE_BUDGET, "raise it with `longwatch goal edit {} {}`", goal.id, flag),
        )
    )


def set_daily_cap(tx: Transaction, pool: str, tokens: int, cost: float | None = None) -> None:
    if _daily_cap(tx, pool) != (tokens, cost):
        tx.run("DELETE FROM daily_caps WHERE pool = ?", pool)
        tx.run("INSERT INTO daily_caps (pool, tokens, dollars) VALUES (?, ?, ?)", pool, tokens, cost)
        attention.clear(tx, "daily_cap", pool)
        tx.emit(EventKind.CAP_CHANGED, pool=pool, tokens=tokens, dollars=cost)


def _daily_cap(tx: Transaction, pool: str | None) -> tuple[int | None, float | None]:
    """In tokens, and in dollars."""
    found = tx.rows("SELECT tokens, dollars FROM daily_caps WHERE pool = ?", pool) if pool else []
    return (found[0][0], found[0][1]) if found else (None, None)


def left_today(tx: Transaction, pool: str | None) -> tuple[float, float]:
    """Give the tokens and the dollars that are left under today's caps."""
    most_tokens, most_dollars = _daily_cap(tx, pool)
    if most_tokens is None:
        return inf, inf
    sql = "SELECT SUM(tokens), SUM(dollars) FROM spending WHERE day = ? AND pool = ?"
    tokens, cost = tx.rows(sql, int(tx.now // DAY), pool)[0]
    return most_tokens - int(tokens or 0), (most_dollars or inf) - (cost or 0)


def over_daily_cap(tx: Transaction, pool: str | None) -> Shortage | None:
    tokens, cost = left_today(tx, pool)
    if tokens > 0 and cost > 0:
        return None
    (most_tokens, most_dollars), day = _daily_cap(tx, pool), int(tx.now // DAY)
    if tokens > 0:
        message = "today's cap of {} is spent; wait for 00:00 UTC or raise daily_cost in config.toml"
        return Shortage(Phrase(message, dollars(most_dollars or 0)), (day + 1) * DAY)
    remedy = Phrase("raise daily_tokens in config.toml" if pool == UNATTENDED else "have the owner raise it")
    detail = Phrase("today's cap of {:,} tokens is spent; wait for 00:00 UTC or {}", most_tokens, remedy)
    return Shortage(detail, (day + 1) * DAY)


def require_no_cost_cap(tx: Transaction, goal: Goal | None, pool: str | None, model: str | None) -> None:
    """For a model whose price is unknown: a cap on its cost would hold nothing."""
    if goal and goal.budget.dollars:
        remove = Action(
            Do.RAISE_BUDGET, "take the cap off with `longwatch goal edit {} --no-max-cost`", goal.id
        )
        raise no_price(model, remove)
    if _daily_cap(tx, pool)[1]:
        raise no_price(model, Phrase("remove daily_cost there"))


def no_price(model: str | None, otherwise: str) -> Invalid:
    message = (
        "the price of {} is unknown, so no cap on cost can hold; "
        'give it in config.toml, as [prices."{}"] with input and output, or {}'
    )
    return Invalid(Code.NO_PRICE, message, model or Phrase("this agent's model"), model or "MODEL", otherwise)


def flag_daily_cap(tx: Transaction, pool: str | None) -> Shortage | None:
    shortage = over_daily_cap(tx, pool)
    if pool and shortage:
        attention.raise_item(
            tx, "daily_cap", pool, Phrase("{}: {}", pool, shortage.detail), expires=shortage.until
        )
    return shortage


def hit_usage_limit(tx: Transaction, agent: Agent, resets: float | None) -> None:
    """Park everything on this account. If the host did not say until when, try again in a while."""
    until = resets if resets and resets > tx.now else tx.now + (60 if resets else 900)
    tx.run("DELETE FROM usage_limits WHERE account = ?", _account(agent))
    tx.run("INSERT INTO usage_limits (account, resets) VALUES (?, ?)", _account(agent), until)
    tx.emit(EventKind.USAGE_LIMITED, host=agent.host, until=until)


def any_usage_limit(tx: Transaction) -> bool:
    return bool(tx.value("SELECT 1 FROM usage_limits WHERE resets > ? LIMIT 1", tx.now))


def lift_usage_limit(tx: Transaction, agent: Agent) -> None:
    """The account has answered, or its owner wants another try. A limit may end early, or be bought off."""
    if usage_limited_until(tx, agent):
        tx.run("DELETE FROM usage_limits WHERE account = ?", _account(agent))
        tx.emit(EventKind.USAGE_LIFTED, host=agent.host)


def usage_limited_until(tx: Transaction, agent: Agent) -> float | None:
    sql = "SELECT resets FROM usage_limits WHERE account = ? AND resets > ?"
    resets: float | None = tx.value(sql, _account(agent), tx.now)
    return resets


def _account(agent: Agent) -> str:
    return f"{agent.host}/{agent.provider or ''}"
