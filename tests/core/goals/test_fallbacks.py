"""The next named agent takes over while the one before it is out, and no other ever does."""

import pytest

from longwatch.core.base.lookup import get
from longwatch.core.base.model import Conversation
from longwatch.core.base.values import Agent
from longwatch.core.goals import brief
from longwatch.core.goals.report.facts import gather
from longwatch.core.goals.report.markdown import as_markdown
from tests.support.kernel import CHECK, refusal

SPARE = Agent("codex", provider="work", name="spare")


@pytest.mark.parametrize("error", ["usage_limit", "model_unavailable", "login"])
def test_a_fallback_takes_the_todo_and_the_first_takes_over_again_when_it_can(kernel, error):
    goal, todo, _ = kernel.add_goal("a", "b", fallback=(SPARE,))
    first = kernel.take(goal)
    kernel.end(first, error, resets=kernel.clock.now + 1000)

    second = kernel.take(goal)

    assert (second.agent, second.todo) == ("spare", todo) and second.conversation != first.conversation
    assert kernel.read(get, Conversation, second.conversation).access == kernel.goal(goal).access
    assert "Another agent had this goal" in kernel.read(brief.work_brief, todo)
    kernel.finish(second)
    kernel.clock.advance(1801)
    assert kernel.take(goal).agent == "codex"
    assert "spare took t1 from codex" in kernel.read(lambda tx: as_markdown(gather(tx, kernel.goal(goal))))


def test_a_fallback_takes_the_review_and_a_stalled_todo(kernel):
    goal, _ = kernel.add_goal("a", checks=(CHECK,), review=True, fallback=(SPARE,))
    for _ in range(3):
        kernel.end(kernel.take(goal))
    turn = kernel.take(goal)
    assert (turn.kind, turn.agent) == ("work", "spare")
    kernel.finish(turn)

    kernel.end(kernel.take(goal), "usage_limit")

    review = kernel.take(goal)
    assert (review.kind, review.agent) == ("review", "spare")


def test_with_every_agent_out_the_goal_waits_for_the_first_to_come_back(kernel):
    goal, _ = kernel.add_goal("a", fallback=(SPARE,))
    for seconds in (5000, 100):
        kernel.end(kernel.take(goal), "usage_limit", resets=kernel.clock.now + seconds)

    wait = kernel.advance(goal).wait

    assert (wait.reason, wait.until) == ("usage_limit", kernel.clock.now + 100)


def test_a_fallback_that_needs_more_access_is_refused(kernel):
    assert refusal(kernel.add_goal, fallback=(Agent("acp:other"),)).code == "bad_agent"
