"""What a pull request says: its report, and the answers in its threads. It is all English."""

import re
from collections.abc import Iterator, Sequence

from longwatch.core.base.lookup import get, known
from longwatch.core.base.model import Goal, Todo
from longwatch.core.base.pull_parts import Checked
from longwatch.core.github import pulls
from longwatch.core.goals import evidence
from longwatch.core.goals.agents.lineup import lineup
from longwatch.github.api.addresses import parse_issue
from longwatch.github.api.models import BODY_LIMIT
from longwatch.github.words import Writer, marker
from longwatch.store.transaction import Transaction

_LISTED = 20
_LENT = "They failed without ignored files, or settings, that only the author's machine has."


def report(goal: Goal, write: Writer) -> str:
    """Each part has a cap, so that the whole stays under GitHub's limit. It holds no command's output."""
    pushed, worked = (
        known(known(goal.pull).pushed),
        {share.agent for share in goal.roster.shares if share.turns},
    )
    agents = [
        " ".join(filter(None, [each.host, each.model])) for each in lineup(goal) if each.label in worked
    ]
    who = f" ({', '.join(write.span(each, 60) for each in dict.fromkeys(agents[:5]))})" if agents else ""
    objective = pulls.subject(goal).partition("\n")[0] if goal.issue else pulls.subject(goal)
    sections = {
        "Objective": [write.block(objective, 8000), _closes(goal)],
        "The agent's own account, unverified": [write.block(goal.summary, 5000)] if goal.summary else [],
        "Checks": ["\n".join(_checks(pushed, write)), f"**{_LENT}**" * pushed.lent],
        "Regression proof": list(_proof(goal, write)),
        "Review": list(_review(goal, write)),
        "Not checked": ["\n".join(f"- {each}" for each in _unchecked(goal, pushed, write))],
    }
    parts = [f"An AI agent{who} wrote this change. longwatch, and not the agent, ran the checks."]
    for heading, paragraphs in sections.items():
        parts += [f"### {heading}", *filter(None, paragraphs)] if any(paragraphs) else []
    return "\n\n".join([marker(pulls.key(goal)), *parts, _end(goal)])


def replacing(goal: Goal, body: str, ours: str) -> str | None:
    """The body with a new report, keeping what people wrote around the last. None if that can't be."""
    before, start, rest = body.partition(marker(pulls.key(goal)))
    _, end, after = rest.partition(_end(goal))
    whole = f"{before}{ours}{after}" if start and end else f"{body}\n\n{ours}".lstrip()
    return whole if len(whole) <= BODY_LIMIT else None


def answer_marker(goal: Goal, round: int, thread: int | None) -> str:
    """After a restore another round can have the same number, so its time is named too."""
    return marker(f"{pulls.key(goal)}/{round}-{goal.rounds[round - 2].created:.0f}/{thread or 0}")


def summary_of(tx: Transaction, goal: Goal, round: int) -> str | None:
    return get(tx, Todo, goal.rounds[round - 2].todo).summary


def answer(
    goal: Goal, round: int, thread: int | None, keys: Sequence[str], summary: str | None, write: Writer
) -> str:
    """It names the `keys` of what it answers, which a store that is restored may never have seen."""
    pushed = known(known(goal.pull).pushed)
    if pushed.round < round:
        said = "An AI agent looked at this, and changed nothing."
    else:
        checked = "The checks passed on that commit." if pushed.checks else "No check ran on it."
        checked += f" {_LENT}" * pushed.lent
        said = f"An AI agent worked on this, in {pushed.commit}. {checked}"
    marks = f"{answer_marker(goal, round, thread)}\n{marker(' '.join(['answers', *keys]))}"
    parts = [marks, said, summary and write.block(summary, 5000)]
    return "\n\n".join(filter(None, parts))


def answered_by(body: str) -> list[str]:
    """The keys that one of our answers names."""
    found = re.match(rf"{marker('[^ ]+')}\s+{marker('answers ([^>]+)')}", body)
    return found[1].split() if found else []


def _end(goal: Goal) -> str:
    return marker(f"{pulls.key(goal)}/end")


def _closes(goal: Goal) -> str:
    if goal.issue is None:
        return ""
    issue, pull = parse_issue(goal.issue), known(goal.pull)
    if issue.host != pull.host:
        return ""
    return f"Closes {'' if issue.repo == known(pull.repo).lower() else issue.repo}#{issue.number}"


def _checks(pushed: Checked, write: Writer) -> Iterator[str]:
    for check in pushed.checks[:_LISTED]:
        name = "Hidden checks, which the agent can't see," if check == evidence.HIDDEN else write.span(check)
        yield f"- {name} passed on {pushed.commit}"
    if more := pushed.checks[_LISTED:]:
        yield f"- {len(more):,} more passed on it too"


def _proof(goal: Goal, write: Writer) -> Iterator[str]:
    if proof := known(goal.pull).proof:
        yield (
            f"{write.span(proof.check)} passed without the change of {proof.commit}, "
            "failed with only the tests of that change, and passed with all of it."
        )


def _review(goal: Goal, write: Writer) -> Iterator[str]:
    if not ((review := goal.closing.review) and review.accepted):
        return
    yield "A second agent, with no part in the work, accepted it:"
    yield write.block(review.reasons, 3000)
    if concerns := review.concerns[:10]:
        yield "Its concerns:"
        yield write.block("\n".join(f"- {each.place} {each.text}" for each in concerns), 4000)


def _unchecked(goal: Goal, pushed: Checked, write: Writer) -> Iterator[str]:
    yield "Anything that those checks do not cover." if pushed.checks else "No check ran at all."
    if pushed.checks:
        yield "A fresh installation: they ran with the tools and packages of the author's machine."
    if not (goal.closing.review and goal.closing.review.accepted):
        yield "No second agent reviewed it."
    elif any(each.startswith(("commits:", "file:")) for each in known(goal.pull).allowed):
        yield "Any commits and files of the author's own. The review was of the agent's work alone."
    if known(goal.pull).proof is None:
        yield "No test of this change was shown to fail without it."
    if goal.premerge:
        yield "Its premerge receipt is of the agent's own branch, and not of this commit."
    for fact in goal.closing.facts[:10]:
        named = () if fact.kind == "others" else fact.items[:5]  # those files are the owner's, and not pushed
        items = ", ".join(write.span(item, 100) for item in named)
        yield f"Note that {fact.text}{': ' if items else ''}{items}."
