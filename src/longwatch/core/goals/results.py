"""What became of a goal, with the evidence. The service writes it; only the summary is the worker's."""

import re
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from longwatch.core.base.attention import Attention
from longwatch.core.base.model import Budget, ChangedFile, Files, Goal, Spent
from longwatch.core.goals import evidence
from longwatch.core.goals.spans import Span
from longwatch.store.transaction import Transaction
from longwatch.text import format_duration, one_line

Result = Literal["done", "cancelled", "stopped", "stalled", "failed", "budget", "unfinished"]
_LISTED = 10


class Checked(Struct, frozen=True):
    command: str
    state: Literal["passed", "failed", "not_run"]
    seconds: float = 0


class Return(Struct, frozen=True, kw_only=True):
    goal: str
    workspace: str | None
    objective: str  # its first words
    result: Result
    outcome: Literal["verified", "reviewed"] | None
    reason: str | None  # why it can't go on
    summary: str | None
    checks: tuple[Checked, ...]
    files: Files
    branch: str | None
    spent: Spent
    budget: Budget
    attention: Attention | None = None  # what the owner can act on
    conversation: str | None = None  # the steward's
    turn: str | None = None  # the one that asked for it


def describe(tx: Transaction, goal: Goal, result: Result, item: Attention | None = None) -> Return:
    commands, snapshot = evidence.goal_checks(goal), _latest_snapshot(tx, goal)
    checks = (
        Checked(command, "passed" if found.passed else "failed", found.seconds)
        if found
        else Checked(command, "not_run")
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
        spent=goal.spent,
        budget=goal.budget,
        attention=item,
        conversation=goal.origin.conversation if goal.origin else None,
        turn=goal.origin.turn if goal.origin else None,
    )


def _latest_snapshot(tx: Transaction, goal: Goal) -> str | None:
    """A check that ran on earlier files says nothing of these. None while an agent has them."""
    if goal.closing.snapshot:
        return goal.closing.snapshot
    span = tx.first(Span, "goal = ? AND folder = ? ORDER BY number DESC", goal.id, goal.folder)
    return span.last if span else goal.start.snapshot if goal.start else None


_WORDS = {
    "verified": ("{} is done and verified", "{} 已完成并通过验证"),
    "reviewed": (
        "{} is done: reviewed, but no check of yours ran",
        "{} 已完成：已通过评审，但没有运行你的检查",
    ),
    "done": ("{} is done, with no check run", "{} 已完成，未运行检查"),
    "cancelled": ("{} was cancelled", "{} 已取消"),
    "stopped": ("{} was stopped", "{} 已停止"),
    "stalled": ("{} is stalled and needs you", "{} 没有进展，需要你处理"),
    "failed": ("{} failed", "{} 失败了"),
    "budget": ("{} is out of budget", "{} 的预算已用完"),
    "unfinished": ("{} is not finished", "{} 尚未完成"),
    "summary": ("The worker's summary:", "执行者的总结："),
    "passed": ("Check passed: {}", "检查通过：{}"),
    "failed_check": ("Check FAILED: {}", "检查未通过：{}"),
    "not_run": ("Check not run: {}", "检查未运行：{}"),
    "receipt": ("premerge receipt", "premerge 凭据"),
    "files": ("Files changed ({:,}): {}", "改动的文件（{:,}）：{}"),
    "no_files": ("No file changed", "没有改动文件"),
    "tests": ("Existing tests changed, so look at these: {}", "改动了已有的测试，请查看：{}"),
    "branch": ("Branch: {}", "分支：{}"),
    "apply": ("Bring it in with `longwatch goal apply {}`", "用 `longwatch goal apply {}` 合入"),
    "resume": ("Go on with `longwatch goal resume {}`", "用 `longwatch goal resume {}` 继续"),
    "spent": ("Spent: {} of {} turns, {:,} tokens, {}", "用量：{}/{} 轮，{:,} token，{}"),
}


def render_return(ret: Return, language: str = "en") -> str:
    """Markdown. Others' words are quoted or set as code, so that none can pass for evidence."""

    def say(key: str, *values: object) -> str:
        return _WORDS[key][language == "zh"].format(*values)

    facts = []
    for check in ret.checks:
        name = say("receipt") if check.command == evidence.PREMERGE else code(check.command)
        facts.append(say("failed_check" if check.state == "failed" else check.state, name))
    files = ret.files
    if files.total:
        facts.append(say("files", files.total, _paths(files.changed, files.total)))
    elif ret.spent.turns:  # nobody watches the files of a goal that outside agents work
        facts.append(say("no_files"))
    if files.tests:
        facts.append(say("tests", _paths(files.tests, len(files.tests))))
    if ret.branch:
        facts.append(say("branch", code(ret.branch)))
    if ret.spent.turns:
        time = format_duration(ret.spent.seconds)
        facts.append(say("spent", ret.spent.turns, ret.budget.turns, ret.spent.tokens, time))
    name = f"{ret.goal} ({ret.workspace})" if ret.workspace else ret.goal
    to_apply = ret.result == "done" and ret.branch and files.total
    parts = [
        f"**{say(ret.outcome or ret.result, name)}**",
        quote(ret.objective),
        ret.reason and quote(ret.reason),
        "\n".join(f"- {fact}" for fact in facts),
        ret.summary and f"{say('summary')}\n{quote(ret.summary)}",
        say("apply", ret.goal) if to_apply else None,
        say("resume", ret.goal) if ret.result in ("stopped", "failed") else None,
    ]
    return "\n\n".join(filter(None, parts))


def quote(text: str) -> str:
    return "\n".join(f"> {line}" for line in text.strip().splitlines())


def code(text: str, width: int = 200) -> str:
    line = one_line(text, width)
    fence = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    return f"{fence} {line} {fence}" if "`" in line else f"`{line}`"


def _paths(files: Sequence[ChangedFile], total: int) -> str:
    return ", ".join([code(file.path) for file in files[:_LISTED]] + ["…"] * (total > _LISTED))
