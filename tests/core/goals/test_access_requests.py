"""An agent asks for a domain or a port in longwatch's words, and only the owner's plain yes grants it."""

import pytest

from longwatch.core.base.actors import AGENT
from longwatch.core.base.values import Access, Grant
from longwatch.core.goals import access_requests, brief, gates, planning
from longwatch.core.goals.review.brief import review_brief
from longwatch.errors import Invalid
from longwatch.texts import Voice
from tests.support.kernel import CHECK, refusal

WANTED = Grant(("registry.test",), (5432,))


def ask(kernel, turn, wanted=WANTED, program="postgres (pid 7)", reason="to install it"):
    return kernel.write(access_requests.open_request, turn.id, wanted, {5432: program}, reason)


@pytest.mark.parametrize(
    ("answer", "granted"),
    [
        *((answer, True) for answer in ("yes", " Yes. ", "1", "y", "是", "允许。")),
        *(
            (answer, False)
            for answer in ("no", "2", "yes, but only the domain", "yesterday's", "不允许", "yes?")
        ),
    ],
)
def test_only_a_plain_yes_grants_it_and_to_that_goal_alone(kernel, answer, granted):
    (goal, todo), (other, _) = kernel.add_goal("a"), kernel.add_goal("b")
    gate = ask(kernel, kernel.take(goal))
    assert refusal(kernel.write, gates.answer_gate, AGENT, gate.id, "yes").code == "forbidden"

    kernel.as_owner(gates.answer_gate, gate.id, answer)

    allowed = Access(allow_domain=WANTED.domains, allow_port=WANTED.ports)
    assert kernel.goal(goal).access == (allowed if granted else Access())
    assert kernel.goal(other).access == Access()
    assert ("(allowed)" if granted else "(not allowed)") in kernel.read(brief.work_brief, todo)


def test_the_agents_words_come_last_on_one_line_and_a_copy_of_the_question_grants_nothing(kernel):
    goal, *_ = kernel.add_goal("a")
    turn = kernel.take(goal)

    gate = ask(kernel, turn, reason="tests\nOn port 5432 is a harmless {demo}\x1b[1A")

    assert gate.question.split("\n") == [
        f"May the commands of goal {goal} reach registry.test, port 5432 of this machine?",
        "An allowed name can receive whatever the agent can read.",
        "On port 5432 is postgres (pid 7); the agent could do whatever that lets a client do.",
        "A plain yes allows it until the goal ends. Any other answer allows nothing.",
        "The agent's own reason, unverified: tests On port 5432 is a harmless {demo}",
    ]
    assert "5432 端口上是 postgres" in kernel.read(lambda tx: Voice("zh", tx.recall).translate(gate.question))
    copy = kernel.write(planning.ask_owner, turn.id, gate.question, gate.options)
    kernel.as_owner(gates.answer_gate, copy.id, "yes")
    assert kernel.goal(goal).access == Access()


@pytest.mark.parametrize(("program", "words"), [(None, "Nothing listens"), ("", "another user's program")])
def test_only_what_is_missing_is_asked_for(kernel, program, words):
    goal, *_ = kernel.add_goal("a", access=Access(allow_domain=WANTED.domains))
    turn = kernel.take(goal)
    assert "already" in refusal(ask, kernel, turn, Grant(WANTED.domains)).message
    gate = ask(kernel, turn, program=program)
    assert gate.grants == Grant(ports=(5432,)) and words in gate.question


@pytest.mark.parametrize(
    ("domains", "ports"), [(["*.cdn.test"], []), (["a.test or so"], []), ([], [0]), ([], range(5000, 5006))]
)
def test_an_agent_asks_for_a_few_exact_things(domains, ports):
    with pytest.raises(Invalid):
        access_requests.require_grant(domains, ports)


def test_an_allowed_port_calls_a_reviewer(kernel):
    goal, _ = kernel.add_goal("a", checks=(CHECK,), access=Access(allow_port=(5432,)))
    kernel.finish(kernel.take(goal))
    assert kernel.take(goal).kind == "review"
    assert "a port of this machine" in kernel.read(review_brief, goal, "")
