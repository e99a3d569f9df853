"""A goal in words: where it stands, how we know, what it changed and what it cost."""

import time
from collections.abc import Sequence

from longwatch.core.base.model import ChangedFile, Goal, GoalState
from longwatch.core.goals import evidence
from longwatch.core.goals.owners import moves
from longwatch.core.views import status
from longwatch.store.transaction import Transaction
from longwatch.text import clip, format_duration, one_line

_OUTCOMES = {
    "verified": "done, verified: longwatch ran your checks and they passed",
    "reviewed": "done, reviewed: a fresh reviewer accepted it, but no check of yours ran on the result",
    "undone": "undone: its changes were taken out of your folder, and `longwatch goal undo` brings them back",
    None: "done, with no check of yours run on the result",
}


def spending(goal: Goal) -> str:
    spent, budget = goal.spent, goal.budget
    guess = f" ({spent.estimated:,} estimated)" if spent.estimated else ""
    return (
        f"{spent.turns} of {budget.turns} turns, {spent.tokens:,} of {budget.tokens:,} tokens{guess}, "
        f"{format_duration(spent.seconds)} of {format_duration(budget.seconds)}"
    )


def file_lines(files: Sequence[ChangedFile], total: int) -> list[str]:
    more = [f"… and {total - len(files):,} more"] if total > len(files) else []
    return [f"{file.status:8} {one_line(file.path, 200)}" for file in files] + more


def goal_report(tx: Transaction, goal: Goal, left: bool = False) -> str:
    """Describe a goal. With `left`, `run` is leaving it unfinished and names the next step itself."""
    why = None if left or goal.ended else status.why_waiting(tx, goal)
    counts, agent, files = goal.todos, goal.agent, goal.files
    tally = ", ".join(
        f"{count:,} {state}" for state in counts.__struct_fields__ if (count := getattr(counts, state))
    )
    rows: dict[str, Sequence[str | None]] = {
        "Objective": goal.objective.split("\n"),
        "Next": [why.detail if why else None],
        "Summary": clip(goal.summary or "", 2000).split("\n"),
        "Checks": _checks(tx, goal),
        "Protected": goal.protect,
        "Reaches": goal.access.reachable,
        "Todos": [tally or "none yet"],
        "Changed": [] if goal.manual else file_lines(goal.files.changed, goal.files.total) or ["no files"],
        "Tests": [f"{line}  <- look at this" for line in file_lines(goal.files.tests, 0)],
        "Outputs": _names(files.outputs or (() if goal.ended else goal.outputs)),
        "Ignored": [*_names(files.ignored), f"(no part of the result; kept in {files.kept})"]
        if files.ignored
        else [],
        "Install": [
            files.install
            and f"the dependencies changed, so your folder needs `{one_line(files.install, 500)}`"
        ],
        "Left out": [f"{name} (not committed)" for name in _names(goal.start.left_out if goal.start else ())],
        "Unfilled": [
            f"{name} (content not here)" for name in _names(goal.start.unfilled if goal.start else ())
        ],
        "Base": [goal.base],
        "Folder": [goal.dir or goal.workspace],
        "Branch": [_branch(goal)],
        "History": [f"{_clock(move.at)}  {one_line(moves.describe(move), 400)}" for move in goal.moves[-5:]],
        "Return": [_delivery(tx, goal) if goal.origin else None],
        "Agent": [] if goal.manual else [" ".join(filter(None, [agent.host, agent.model, agent.provider]))],
        "Spent": [] if goal.manual else [spending(goal)],
    }
    state = "not done yet" if left and goal.state is GoalState.ACTIVE else goal.state
    lines = [f"{goal.id} is {_OUTCOMES[goal.outcome] if goal.state is GoalState.DONE else state}"]
    for label, values in rows.items():
        if any(values):
            lines += [f"  {'' if index else label:10} {value}" for index, value in enumerate(values)]
    return "\n".join(lines)


def standing(goal: Goal) -> str:
    """Its state in a word or two, for a list."""
    word, last = goal.outcome or goal.state, goal.last_apply
    if last is None:
        return word
    if last.kind == "refused":
        return f"{word}, apply refused"
    return f"{word}, applied{'' if last.checked or not last.files else ' unchecked'}"


def _branch(goal: Goal) -> str | None:
    if goal.last_apply and goal.last_apply.kind == "applied":
        return goal.branch
    return goal.branch and f"{goal.branch} (bring it in with `longwatch goal apply {goal.id}`)"


def _clock(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(moment))


def _delivery(tx: Transaction, goal: Goal) -> str | None:
    from longwatch.core.steward import delegations  # slow to load, and most goals were not delegated

    return delegations.progress(tx, goal).delivery


def _names(paths: Sequence[str], most: int = 20) -> list[str]:
    return [one_line(path, 200) for path in paths[:most]] + ["…"] * (len(paths) > most)


def _checks(tx: Transaction, goal: Goal) -> list[str]:
    checks = evidence.goal_checks(goal)
    snapshot = goal.closing.snapshot
    if snapshot is None and (recent := evidence.newest(tx, goal.id)):
        snapshot = recent.snapshot
    return [
        f"{'not run' if not found else 'passed' if found.passed else 'FAILED':8} {one_line(check)}"
        + (f"  ({found.id}, {format_duration(found.seconds)})" if found else "")
        for check, found in zip(checks, evidence.latest(tx, goal.id, snapshot, checks), strict=True)
    ]
