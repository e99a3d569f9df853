"""What turns cost in dollars, and the caps on that."""

import pytest

from longwatch.core.base.model import UNATTENDED, HostSession
from longwatch.core.base.money import Cost, Price, Rates, cost_of, describe_cost
from longwatch.core.base.values import Budget
from longwatch.core.goals import goals
from longwatch.core.turns import budgets, spending, turns
from tests.support.kernel import refusal

PRICE = Price((Rates(2, 10, 0.2, 2.5), Rates(4, 15, 0.4, 5, above=200_000)))
SESSION = HostSession("id", "a-model")


def priced_turn(kernel, goal, price=PRICE):
    turn = kernel.take(goal)
    kernel.write(turns.attach_session, turn.id, SESSION, price)
    return turn


def test_each_kind_of_token_has_its_rate_and_a_long_request_the_higher_ones():
    assert cost_of(PRICE, 60_000, 100_000, 10_000, 20_000).dollars == pytest.approx(0.06 + 0.05 + 0.02 + 0.1)
    assert cost_of(PRICE, 110_000, 200_000, 10_000).dollars == pytest.approx(0.4 + 0.08 + 0.15)


def test_a_cost_says_what_is_unknown_and_what_a_subscription_paid_for():
    costs = [Cost(), Cost(1.5, 10), Cost(1.5, 4), Cost(1.5, 10, 1.5), Cost(1.5, 10, 0.5)]

    assert [describe_cost(cost, 10) for cost in costs] == [
        "cost unknown",
        "about $1.50",
        "$1.50 and an unknown rest",
        "about $1.50 if the API had been paid",
        "about $1.50, of which $0.50 only if the API had been paid",
    ]


def test_a_goal_stops_at_its_cost_and_goes_on_with_more(kernel):
    goal, _ = kernel.add_goal("a", budget=Budget(dollars=1))
    turn = priced_turn(kernel, goal)
    assert kernel.write(spending.charge, turn.id, 60_000, output=60_000).tokens == pytest.approx(40_000)

    assert "--max-cost" in kernel.write(spending.charge, turn.id, 60_000, output=60_000).shortage

    kernel.end(turn, "budget")
    assert kernel.advance(goal).wait.reason == "budget"
    assert kernel.read(spending.totals, "model")[0].cost.dollars == pytest.approx(1.2)
    assert kernel.as_owner(goals.raise_budget, goal).budget.dollars == pytest.approx(2.4)
    assert kernel.take(goal)


def test_the_daily_cap_holds_every_unattended_goal_until_the_next_day(kernel):
    kernel.write(budgets.set_daily_cap, UNATTENDED, 10**9, 0.5)
    (first, _), (second, _) = kernel.add_goal("a"), kernel.add_goal("b")
    turn = priced_turn(kernel, first)
    kernel.write(spending.charge, turn.id, 60_000, output=60_000)

    wait = kernel.advance(second).wait

    assert "daily_cost" in wait.detail and kernel.attention() == ["daily_cap:unattended"]
    kernel.clock.now = wait.until
    assert kernel.take(second)


def test_no_cap_is_put_on_an_unknown_price(kernel):
    (capped, _), (free, _), (pooled, _) = (
        kernel.add_goal("a", budget=Budget(dollars=each)) for each in (1, None, None)
    )
    assert refusal(priced_turn, kernel, capped, None).code == "no_price"
    assert priced_turn(kernel, free, None)

    kernel.write(budgets.set_daily_cap, UNATTENDED, 10**9, 5)

    assert "daily_cost" in refusal(priced_turn, kernel, pooled, None).message
