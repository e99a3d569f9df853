"""The one comment that tells an issue how its work stands, and the answers that it may get."""

import re
from functools import partial

from longwatch.core.base.last_restore import last_restore
from longwatch.core.base.lookup import known
from longwatch.core.base.model import Gate, Goal, GoalState
from longwatch.core.github import issues
from longwatch.core.github.issues import Labelled
from longwatch.core.github.repos import Repo
from longwatch.core.goals import gates
from longwatch.github.api.errors import GitHubError, Kind
from longwatch.github.site import Site, Trust
from longwatch.github.words import Writer, as_seen, marker
from longwatch.github.writes import Writes
from longwatch.operations.pulls.scanning import open_censor
from longwatch.tasks import on_thread

_MARKER = marker("issue")
_NOT_STARTED = {
    "edited": "This issue was edited after it was labelled, so that label started nothing. Label it again.",
    "waiting": "This issue waits its turn.",
    "withdrawn": "This issue was closed or lost its label, so no work goes on. A new label starts it again.",
}


async def show_progress(site: Site, repo: Repo, answers: bool) -> None:
    """With `answers`, also look for those to the questions that are shown."""
    store = site.store
    for row, goal in await store.aread(issues.live, repo):
        gate = await store.aread(issues.public_gate, repo, goal.id) if goal else None
        waits = bool(goal and (await store.aread(gates.list_gates, goal.id, limit=0)).total)
        text, last = _standing(row, goal, waits)
        shown = f"{text} {gate.id}" if gate else text
        if shown != row.shown or Writes(site, row.id).in_doubt:
            question = await _question(site, repo, known(goal), gate) if gate else ""
            comment = await _say(site, repo, row, "\n\n".join(filter(None, [_MARKER, text, question])))
            await store.awrite(issues.record_shown, row, comment, shown, last)
        elif last:
            await store.awrite(issues.record_shown, row, row.comment, shown, last)
        if gate and answers:
            await _take_answer(site, repo, row, gate)


def _standing(row: Labelled, goal: Goal | None, waits: bool) -> tuple[str, bool]:
    """Only our own words, and no cause: that may name the owner's files. True if nothing will follow."""
    before = _NOT_STARTED.get(row.state)
    if goal is None or (before and not goal.followed):
        return before or "", row.state != "waiting"
    pull = goal.pull
    link = f" Its pull request is {pull.url}." if pull and pull.url else ""
    if pull and pull.ended:
        said = f"The pull request was {pull.state}: {pull.url}" if pull.url else "The work has ended."
        return " ".join(filter(None, [before, said])), row.state != "waiting"
    if goal.state is GoalState.CANCELLED or not goal.followed:
        return f"The work was stopped.{link}", row.state != "waiting" and not (goal.followed and link)
    if waits or goal.state is GoalState.PAUSED or (pull and pull.hold):
        said = "The work waits for its owner."
    elif goal.ended is None:
        said = (
            f"An AI agent is working on this: {goal.todos.done} of {max(goal.todos.total, 1)} steps are done."
        )
    else:
        said = (
            "An AI agent has done the work."
            if link
            else "The work is done, and is being checked for a pull request."
        )
    return " ".join(filter(None, [before, said + link])), False


async def _question(site: Site, repo: Repo, goal: Goal, gate: Gate) -> str:
    options = (f"{number}. {option}" for number, option in enumerate(gate.options, 1))
    async with open_censor(site.home, goal, await site.account(repo.host).token()) as censor:
        asked = await on_thread(Writer(censor.redact).block, "\n".join([gate.question, *options]), 6000)
    return f"The agent asks:\n\n{asked}\n\nWhoever may start work here can reply `/answer {gate.id} TEXT`."


async def _say(site: Site, repo: Repo, row: Labelled, text: str) -> int | None:
    account = site.account(repo.host)
    api, writes = account.api, Writes(site, row.id)
    try:
        there = await writes.settled(partial(api.issue_comments, repo.repo, row.number))
        marked = [each for each in there if each.id == row.comment or each.body.startswith(_MARKER)]
        ours = [each for each in marked if each.id == row.comment or await account.is_me(each.user)]
        comment = row.comment or (ours[0].id if ours else None)
        if any((each.id, each.body) == (comment, text) for each in ours):
            return comment
        with writes.sending(text):
            if comment is None:
                return (await api.create_comment(repo.repo, row.number, text)).id
            return (await api.edit_comment(repo.repo, comment, text)).id
    except GitHubError as error:
        if error.kind is not Kind.NOT_FOUND and "locked" not in error.reason:
            raise
        return None  # somebody deleted the comment, or deleted or locked the issue


async def _take_answer(site: Site, repo: Repo, row: Labelled, gate: Gate) -> None:
    account = site.account(repo.host)
    trust = Trust(account, repo.repo)
    # After a restore, a new question can have the id of one that was answered before it.
    restored = await site.store.aread(last_restore)
    since = int(restored) if gate.created > restored else 0
    for comment in await account.api.issue_comments(repo.repo, row.number):
        typed = re.match(rf"(?i)\s*/answer\s+{gate.id}\s", comment.body)
        if not (typed and comment.user) or comment.id in account.passed_over:
            continue
        if comment.created_at.timestamp() < since:
            continue
        if not await trust.may_start(comment.user, repo):
            account.passed_over.add(comment.id)
        elif text := as_seen(comment.body[typed.end() :]):
            await site.store.awrite(issues.answer, repo, gate.goal, gate.id, comment.user.login, text)
            return
