"""What a goal does when its provider is down, at a limit, or refuses a request."""

import pytest

from longwatch.core.base.lookup import get
from longwatch.core.base.model import Gate, Goal, HostSession
from longwatch.core.base.values import Agent, Budget
from longwatch.core.goals import attempts, goals
from longwatch.core.goals.attempts import Unfinished
from longwatch.core.goals.brief import work_brief
from longwatch.core.turns import spending, turns
from longwatch.core.turns.failures import REMEDIES, Failure, Remedy
from longwatch.core.turns.turns import Ending
from longwatch.errors import Code


def fail(kernel, turn, error, tokens=0):
    """The turn reached its model, which may have answered for a while."""
    kernel.write(turns.attach_session, turn.id, HostSession(f"thread-{turn.conversation}", "m", "p", True))
    kernel.write(spending.charge, turn.id, tokens)
    kernel.end(turn, error)
    return turn


def under_review(kernel):
    goal, _ = kernel.add_goal("a", checks=("pytest -q",), review=True)
    kernel.finish(kernel.take(goal))
    return goal


def test_every_kind_of_failure_has_a_remedy():
    assert set(REMEDIES) == set(Failure)


@pytest.mark.parametrize("error", [code for code, remedy in REMEDIES.items() if remedy is Remedy.OWNER])
def test_a_lasting_failure_pauses_the_goal_at_once_with_its_words(kernel, error):
    goal, todo = kernel.add_goal("a")

    fail(kernel, kernel.take(goal), error, 100)

    assert kernel.goal(goal).pause.message == f"it ended with {error}"
    assert (kernel.attention(), kernel.todo(todo).idle_turns) == ([f"paused:{goal}"], 0)


def test_an_outage_is_told_of_after_an_hour_and_is_neither_a_stall_nor_a_turn(kernel):
    goal, _ = kernel.add_goal("a", budget=Budget(turns=1))
    began = kernel.clock.now

    for _ in range(7):
        assert fail(kernel, kernel.take(goal), "model_unavailable").kind == "work"
        wait = kernel.advance(goal).wait
        assert (wait.reason, kernel.attention()) == ("outage", []) and "outage" in wait.detail
        kernel.clock.now = wait.until
    kernel.end(kernel.take(goal), "rate_limit")

    assert 3600 <= kernel.clock.now - began < 3700
    assert (kernel.attention(), kernel.goal(goal).spent.turns) == ([f"agent:{goal}"], 0)
    assert kernel.advance(goal).wait.until == kernel.clock.now + 1800
    kernel.as_owner(goals.resume_goal, goal)
    kernel.end(kernel.take(goal), "rate_limit")
    assert kernel.advance(goal).wait.until == kernel.clock.now + 5


def test_blips_between_long_spells_of_work_never_add_up(kernel):
    goal, _ = kernel.add_goal("a")

    for _ in range(10):
        turn = kernel.take(goal)
        kernel.clock.advance(601)
        fail(kernel, turn, "model_unavailable", 100)
        assert kernel.advance(goal).wait.until == kernel.clock.now + 5
        kernel.clock.advance(5)


@pytest.mark.parametrize(("reached_model", "state"), [(True, "paused"), (False, "active")])
def test_a_run_gives_up_early_on_a_silent_model_but_not_on_an_unreachable_account(
    kernel, reached_model, state
):
    goal, _ = kernel.add_goal("a")
    kernel.write(lambda tx: tx.update(get(tx, Goal, goal), runner=kernel.runner))

    for gap in (5, 15, 45):
        turn = kernel.take(goal)
        fail(kernel, turn, "model_unavailable") if reached_model else kernel.end(turn, "model_unavailable")
        kernel.clock.advance(gap)

    assert kernel.goal(goal).state == state


@pytest.mark.parametrize("error", ["usage_limit", "model_unavailable"])
def test_a_resume_ends_the_wait(kernel, error):
    goal, todo = kernel.add_goal("a")
    kernel.end(kernel.take(goal), error, kernel.clock.now + 3600)
    assert kernel.advance(goal).wait.until

    kernel.as_owner(goals.resume_goal, goal)

    assert kernel.advance(goal).turn.todo == todo


@pytest.mark.parametrize(
    ("provider", "tokens", "reason"),
    [(None, 100, "ready"), ("another", 100, "usage_limit"), (None, 0, "usage_limit")],
)
def test_an_answer_on_the_same_account_ends_a_usage_limit(kernel, provider, tokens, reason):
    held, _ = kernel.add_goal("a")
    turn = kernel.take(kernel.add_goal("a", agent=Agent(provider=provider))[0])
    kernel.end(kernel.take(held), "usage_limit", kernel.clock.now + 3600)

    fail(kernel, turn, None, tokens)

    assert kernel.next(held).reason == reason


@pytest.mark.parametrize("error", ["request_rejected", "context_full"])
def test_a_refused_history_is_tried_again_then_dropped_once_and_then_the_goal_pauses(kernel, error):
    goal, todo = kernel.add_goal("a")

    first, second = (fail(kernel, kernel.take(goal), error, 100) for _ in range(2))
    assert (kernel.events("turn.afresh"), kernel.attention()) == (1, [])
    fail(kernel, kernel.take(goal), "model_unavailable")
    kernel.clock.advance(5)
    fresh = kernel.take(goal)
    assert fresh.conversation != second.conversation == first.conversation
    fail(kernel, fresh, error, 100)

    assert kernel.goal(goal).pause.message == f"it ended with {error}"
    assert (kernel.goal(goal).spent.turns, kernel.todo(todo).idle_turns) == (0, 0)


def test_a_request_with_no_history_to_drop_pauses_the_goal_at_once(kernel):
    goal, _ = kernel.add_goal("a")

    fail(kernel, kernel.take(goal), "request_rejected")

    assert (kernel.goal(goal).pause.code, kernel.events("turn.afresh")) == ("request_rejected", 0)


@pytest.mark.parametrize("cured", [True, False])
def test_a_review_starts_afresh_once(kernel, cured):
    goal = under_review(kernel)

    assert fail(kernel, kernel.take(goal), "request_rejected", 100).kind == "review"
    assert (kernel.events("turn.afresh"), kernel.attention()) == (1, [])
    again = kernel.take(goal)
    kernel.judge(again, accepted=True) if cured else fail(kernel, again, "request_rejected", 100)

    assert kernel.goal(goal).state == ("done" if cured else "paused")
    assert kernel.events("gate.opened") == 0


@pytest.mark.parametrize("error", ["host_crashed", Code.TIMEOUT, Code.DISK_LIMIT, Code.MEMORY_LIMIT])
def test_an_error_leaves_the_agent_its_last_failure_and_the_owner_hears_of_the_error(kernel, error):
    goal, todo = kernel.add_goal("a")
    kernel.write(attempts.end_goal_turn, kernel.take(goal).id, Ending(), Unfinished(failure="2 tests fail"))

    for earlier in range(3):
        kernel.clock.advance(60)
        turn, brief = kernel.take(goal), kernel.read(work_brief, todo)
        assert "2 tests fail" in brief and brief.count(f"it ended with {error}") == bool(earlier)
        kernel.end(turn, error)

    assert turn.kind == "replan" and f"it ended with {error}" in kernel.read(get, Gate, "q1").question


def test_an_error_that_is_the_only_failure_is_in_the_brief_once(kernel):
    goal, todo = kernel.add_goal("a")
    kernel.end(kernel.take(goal), Code.TIMEOUT)

    assert kernel.read(work_brief, todo).count(f"it ended with {Code.TIMEOUT}") == 1
