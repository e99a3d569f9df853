"""What turns are charged, and what happens when nothing is left."""

import pytest

from longwatch.core.base.model import UNATTENDED, HostSession
from longwatch.core.base.values import Agent, Budget, Spent
from longwatch.core.dispatch import dispatch, runners
from longwatch.core.goals import control, finishing, goals, leases, planning
from longwatch.core.turns import budgets, spending, turns
from tests.support.kernel import CHECK


def test_every_kind_of_turn_is_charged_once_but_only_work_counts_as_a_turn(
    kernel,
):
    goal, _ = kernel.add_goal("a", checks=(CHECK,), review=True)

    def spend():
        turn = kernel.take(goal)
        kernel.clock.advance(10)
        kernel.write(spending.charge, turn.id, 100, 5000)
        return turn

    stopped = spend()
    kernel.as_owner(control.stop, stopped.id)
    kernel.end(stopped), kernel.end(stopped)
    kernel.as_owner(goals.resume_goal, goal)
    parked = spend()
    kernel.write(planning.wait, parked.id, kernel.clock.now + 3600, None)
    kernel.end(parked)
    for _ in range(3):
        kernel.end(spend(), "host_crashed")
    replan = spend()
    kernel.finish(replan)
    kernel.judge(spend(), accepted=True)

    assert (replan.kind, kernel.goal(goal).state) == ("replan", "done")
    assert kernel.goal(goal).spent == Spent(6, 700, pytest.approx(70))
    assert [(total.tokens, total.cached) for total in kernel.read(spending.totals, "subject")] == [
        (700, 35000)
    ]


def test_a_runners_crash_costs_one_estimated_response_if_its_agent_had_been_prompted(kernel):
    goal, _ = kernel.add_goal("a", budget=Budget(tokens=15_000))

    def crash(*charges, prompted=True):
        turn = kernel.take(goal)
        if prompted:
            kernel.write(turns.attach_session, turn.id, HostSession("thread"))
        for tokens in charges:
            kernel.write(spending.charge, turn.id, tokens)
        kernel.write(runners.retire, kernel.runner)
        kernel.runner = kernel.new_runner()
        spent = kernel.goal(goal).spent
        return spent.tokens, spent.estimated

    assert crash(prompted=False) == (0, 0)
    assert crash() == (10_000, 10_000)
    assert crash(500, 3000, 40) == (16_540, 13_000)
    assert kernel.advance(goal).wait.reason == "budget"
    assert [total.estimated for total in kernel.read(spending.totals, "day")] == [13_000]


def test_the_report_that_passes_the_budget_ends_the_turn_and_raising_it_resumes_the_work(kernel):
    goal, todo = kernel.add_goal("a", budget=Budget(tokens=10_000))
    turn = kernel.take(goal)

    shortages = [bool(kernel.write(spending.charge, turn.id, 4000).shortage) for _ in range(3)]
    kernel.end(turn, "budget")

    assert (shortages, kernel.goal(goal).spent.tokens) == ([False, False, True], 12_000)
    assert [kernel.advance(goal).wait.reason for _ in range(3)] == ["budget"] * 3
    assert (kernel.attention(), kernel.events("attention.raised")) == ([f"budget:{goal}"], 1)
    kernel.as_owner(goals.raise_budget, goal)
    assert (kernel.attention(), kernel.take(goal).todo) == ([], todo)


def test_a_turn_is_told_how_much_time_is_left(kernel):
    goal, _ = kernel.add_goal("a", budget=Budget(seconds=100))
    turn = kernel.take(goal)

    kernel.clock.advance(60)
    assert kernel.write(spending.charge, turn.id).seconds == 40
    kernel.clock.advance(40)
    assert "--max-time" in kernel.write(spending.charge, turn.id).shortage


def test_with_three_turns_the_fourth_never_starts_however_many_workers_there_are(kernel):
    goal, *_ = kernel.add_goal(*"abcde", workers=5, budget=Budget(turns=3))

    turns = [kernel.take(goal) for _ in range(3)]

    assert kernel.advance(goal).wait.reason == "budget"
    assert [kernel.write(spending.charge, turn.id, 1).shortage for turn in turns] == [None] * 3


def test_todos_finished_from_outside_neither_cost_a_turn_nor_buy_one(kernel):
    goal, *_ = kernel.add_goal(*"abcdefg", budget=Budget(turns=3))

    for charged in (1, 2, 3):
        claim = kernel.as_owner(leases.claim, goal)
        turn = kernel.take(goal)
        kernel.as_owner(finishing.finish_todo, claim.todo.id, claim.lease)
        kernel.finish(turn)
        assert kernel.goal(goal).spent.turns == charged

    assert (kernel.advance(goal).wait.reason, kernel.goal(goal).todos.done) == ("budget", 6)
    assert kernel.as_owner(leases.claim, goal).reason == "budget"


def test_a_dead_runners_turn_is_not_charged_for_the_time_that_nobody_was_there(kernel):
    goal, _ = kernel.add_goal("a")
    kernel.take(goal)
    kernel.clock.advance(10)
    kernel.write(runners.renew, kernel.runner, 30)
    kernel.clock.advance(86400)

    kernel.write(runners.retire, kernel.runner)

    assert kernel.goal(goal).spent == Spent(1, 0, 10)


def test_a_usage_limit_parks_every_goal_on_that_account_until_it_resets(kernel):
    shared = [kernel.add_goal("a") for _ in range(3)]
    other, _ = kernel.add_goal("a", agent=Agent(provider="another"))
    resets = kernel.clock.now + 3600

    kernel.end(kernel.take(shared[0][0]), "usage_limit", resets)

    for goal, _ in shared:
        wait = kernel.advance(goal).wait
        assert (wait.reason, wait.until) == ("usage_limit", resets)
    assert kernel.take(other).kind == "work"
    kernel.clock.now = resets
    assert [kernel.take(goal).todo for goal, _ in shared] == [todo for _, todo in shared]
    assert (kernel.todo(shared[0][1]).idle_turns, kernel.attention()) == (0, [])


def test_the_daily_cap_holds_unattended_goals_until_midnight(kernel):
    kernel.write(budgets.set_daily_cap, UNATTENDED, 1000)
    goal, _ = kernel.add_goal("a")
    attended, _ = kernel.add_goal("a", pool=None)
    turn = kernel.take(goal)

    assert kernel.write(spending.charge, turn.id, 1000).shortage
    kernel.end(turn, "budget")

    wait = kernel.write(dispatch.advance_goal, kernel.runner, goal).wait
    assert (wait.reason, wait.until % 86400, kernel.attention()) == ("budget", 0, ["daily_cap:unattended"])
    assert kernel.take(attended).kind == "work"
    kernel.clock.now = wait.until
    assert (kernel.take(goal).kind, kernel.attention()) == ("work", [])
