"""What the commits of goals and conversations say."""

import msgspec

from longwatch.core.base.model import Conversation, Goal
from longwatch.core.base.values import Agent
from longwatch.home import Home
from longwatch.text import one_line
from longwatch.workspace.commits import Message
from longwatch.workspace.project import Project

_SCANNED = 8000  # characters, which is more than a message holds


def goal_message(
    home: Home,
    goal: Goal,
    title: str,
    body: str,
    todo: str | None = None,
    *,
    by: str | None = None,
    agent: str | None = None,
) -> Message:
    """The commits of one `todo` are folded. `by` names an outside worker, and `agent` the goal's own."""
    project = msgspec.convert(goal.start.project if goal.start else {}, Project)
    if not title.endswith(goal.objective):
        body += f"\n\nPart of: {one_line(goal.objective, 300)}"
    if goal.premerge:  # it scans each message, and no agent could take back one that it refuses
        from longwatch.premerge.scanner import Scanner  # slow to import

        scanner = Scanner(home, project.scan)
        title, body = scanner.redact(title[:_SCANNED]), scanner.redact(body[:_SCANNED])
    worked = [agent] if agent else [share.agent for share in goal.roster.shares if share.turns]
    agents = [each for each in (goal.agent, *goal.fallback) if each.label in worked] or [goal.agent]
    return Message(
        _discreet(title),
        _discreet(body),
        by or ", ".join(dict.fromkeys(map(_name, agents))),
        project.scan.sign_off,
        todo,
    )


def chat_message(conversation: Conversation, request: str, answer: str) -> Message:
    """Only the answer's first paragraph: the rest is more likely to quote files that are not to be pushed."""
    model = conversation.session.model if conversation.session else None
    return Message(
        _discreet(request), _discreet(answer.strip().partition("\n\n")[0]), _name(conversation.agent, model)
    )


def _discreet(text: str) -> str:
    """What `.env` files hold is taken out later, by the repository that has them."""
    from longwatch.premerge.scanner import without_credentials  # most commands commit nothing

    return without_credentials(text[:_SCANNED])


def _name(agent: Agent, model: str | None = None) -> str:
    return " ".join(filter(None, [agent.host, agent.model or model]))
