"""What became of a goal, with the evidence. The service writes it; only the summary is the worker's."""

import re
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from longwatch.core.base.attention import Attention
from longwatch.core.base.model import Budget, ChangedFile, Files, Goal, Outcome, Spent
from longwatch.core.goals import evidence, spans
from longwatch.store.transaction import Transaction
from longwatch.text import format_duration, one_line
from longwatch.texts import Action, Phrase, joined, quote
from longwatch.texts.actions import Do

Result = Literal["done", "cancelled", "stopped", "stalled", "failed", "budget", "unfinished"]
_LISTED = 10


class CheckStanding(Struct, frozen=True):
    command: str
    state: Literal["passed", "failed", "not_run"]
    seconds: float = 0


class Return(Struct, frozen=True, kw_only=True):
    goal: str
    workspace: str | None
    objective: str  # its first words
    result: Result
    outcome: Outcome | None
    reason: str | None  # why it can't go on
    summary: str | None
    checks: tuple[CheckStanding, ...]
    files: Files
    branch: str | None
    left_out: tuple[str, ...] = ()  # the owner's uncommitted files, which its branch lacks
    spent: Spent
    budget: Budget
    attention: Attention | None = None  # what the owner can act on
    conversation: str | None = None  # the steward's
    turn: str | None = None  # the one that asked for it


def describe(tx: Transaction, goal: Goal, result: Result, item: Attention | None = None) -> Return:
    commands, snapshot = evidence.goal_checks(goal), _latest_snapshot(tx, goal)
    checks = (
        CheckStanding(command, "passed" if found.passed else "failed", found.seconds)
        if found
        else CheckStanding(command, "not_run")
        for command, found in zip(commands, evidence.latest(tx, goal.id, snapshot, commands), strict=True)
    )
    return Return(
        goal=goal.id,
        workspace=goal.workspace,
        objective=one_line(goal.objective, 200),
        result=result,
        outcome=goal.outcome,
        reason=item.text if item else None,
        summary=goal.summary,
        checks=tuple(checks),
        files=goal.files,
        branch=goal.branch,
        left_out=goal.start.left_out if goal.start else (),
        spent=goal.spent,
        budget=goal.budget,
        attention=item,
        conversation=goal.origin.conversation if goal.origin else None,
        turn=goal.origin.turn if goal.origin else None,
    )


def _latest_snapshot(tx: Transaction, goal: Goal) -> str | None:
    """A check that ran on earlier files says nothing of these."""
    if goal.closing.snapshot:
        return goal.closing.snapshot
    span = spans.newest_span(tx, goal.id, goal.folder)
    return span.result or span.last if span else goal.start.snapshot if goal.start else None


_HEADLINES = {
    "verified": Phrase("{} is done and verified"),
    "reviewed": Phrase("{} is done: reviewed, but no check of yours ran"),
    "undone": Phrase("{} was done, and you have undone it"),
    "done": Phrase("{} is done, with no check run"),
    "cancelled": Phrase("{} was cancelled"),
    "stopped": Phrase("{} was stopped"),
    "stalled": Phrase("{} is stalled and needs you"),
    "failed": Phrase("{} failed"),
    "budget": Phrase("{} is out of budget"),
    "unfinished": Phrase("{} is not finished"),
}
_CHECKS = {
    "passed": Phrase("Check passed: {}"),
    "failed": Phrase("Check FAILED: {}"),
    "not_run": Phrase("Check not run: {}"),
}


def render_return(ret: Return) -> Phrase:
    """Markdown. Others' words are quoted or set as code, so that none can pass for evidence."""
    facts, files, spent = [], ret.files, ret.spent
    for check in ret.checks:
        command = Phrase("premerge receipt") if check.command == evidence.PREMERGE else code(check.command)
        facts.append(Phrase(_CHECKS[check.state], command))
    if files.total:
        facts.append(Phrase("Files changed ({:,}): {}", files.total, _paths(files.changed, files.total)))
    elif spent.anything:  # nobody watches the files of a goal that outside agents work
        facts.append(Phrase("No file changed"))
    if tests := files.tests:
        facts.append(Phrase("Existing tests changed, so look at these: {}", _paths(tests, len(tests))))
    if files.outputs:
        facts.append(Phrase("Outputs: {}", _names(files.outputs)))
    if files.ignored and files.kept:
        kept = _names(files.ignored), code(files.kept)
        facts.append(Phrase("Ignored files that are no part of the result: {}. They are kept in {}", *kept))
    if files.install:
        facts.append(Phrase("The dependencies changed, so your folder needs: {}", code(files.install)))
    if ret.left_out:
        facts.append(Phrase("Left out, because you had not committed them: {}", _names(ret.left_out)))
    if ret.branch:
        facts.append(Phrase("Branch: {}", code(ret.branch)))
    if spent.anything:
        amounts = spent.turns, ret.budget.turns, spent.tokens, format_duration(spent.seconds)
        facts.append(Phrase("Spent: {} of {} turns, {:,} tokens, {}", *amounts))
    if spent.estimated:
        facts.append(Phrase("{:,} of those tokens are an estimate", spent.estimated))
    name = f"{ret.goal} ({ret.workspace})" if ret.workspace else ret.goal
    to_apply = ret.result == "done" and ret.branch and (files.total or files.outputs)
    to_resume = ret.result in ("stopped", "failed")
    parts = [
        Phrase("**{}**", Phrase(_HEADLINES[ret.outcome or ret.result], name)),
        quote(ret.objective),
        ret.reason and quote(Phrase(ret.reason)),
        joined("\n", (Phrase("- {}", fact) for fact in facts)),
        ret.summary and Phrase("The worker's summary:\n{}", quote(ret.summary)),
        Action(Do.APPLY, "Bring it in with `longwatch goal apply {}`", ret.goal) if to_apply else None,
        Action(Do.RESUME, "Go on with `longwatch goal resume {}`", ret.goal) if to_resume else None,
    ]
    return joined("\n\n", parts)


def code(text: str, width: int = 200) -> str:
    line = one_line(text, width)
    fence = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    return f"{fence} {line} {fence}" if "`" in line else f"`{line}`"


def _names(paths: Sequence[str]) -> str:
    return ", ".join([*map(code, paths[:_LISTED])] + ["…"] * (len(paths) > _LISTED))


def _paths(files: Sequence[ChangedFile], total: int) -> str:
    return ", ".join([code(file.path) for file in files[:_LISTED]] + ["…"] * (total > _LISTED))
