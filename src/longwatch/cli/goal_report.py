"""A goal's report, laid out for a terminal."""

from collections.abc import Iterator

from msgspec.structs import replace

from longwatch.cli.output import set_off
from longwatch.cli.spec_rows import Rows, lay_out, spec_rows
from longwatch.core.base.model import Goal
from longwatch.core.goals.report.facts import gather
from longwatch.core.goals.report.outline import Line, headline, sections
from longwatch.core.views import status
from longwatch.store.transaction import Transaction
from longwatch.text import printable


def goal_report(tx: Transaction, goal: Goal, left: bool = False, setup: bool = False) -> str:
    """With `left`, `run` is leaving it unfinished and names the next step. `setup` adds its settings."""
    report = gather(tx, goal)
    report = replace(report, reason=None) if left and goal.pause else report  # its last line gives that
    rows: Rows = {
        section.heading: [text for line in section.lines for text in _texts(line)]
        for section in sections(report)
    }
    steps = rows.pop("Next steps", [])
    if setup:
        rows |= {
            "Asked": [*goal.objective.splitlines(), *rows["Asked"][1:]],
            **spec_rows(goal),
            "Outputs": () if goal.files.outputs or goal.ended else goal.outputs,
            "Return": [_delivery(tx, goal) if goal.origin else None],
        }
        if goal.hidden:
            rows["Hidden"] = [*goal.hide, f"checks: see `longwatch goal hidden {goal.id}`"]
    if not left:
        explained = report.result != "unfinished" or report.needs
        rows["Next steps"] = steps if explained else [status.why_waiting(tx, goal).detail, *steps]
    return lay_out(headline(report), rows)


def standing(goal: Goal) -> str:
    """Its state in a word or two, for a list."""
    word, last = goal.outcome or goal.state, goal.last_apply
    if goal.abandoned:
        return f"{word}, discarded"
    if goal.pull and goal.pull.number:
        return f"{word}, #{goal.pull.number} {goal.pull.state}"
    if last is None:
        return word
    if last.kind == "refused":
        return f"{word}, apply refused"
    return f"{word}, applied{'' if last.checked or not last.files else ' unchecked'}"


def _texts(line: Line) -> Iterator[str]:
    if line.label:
        what = ", ".join(filter(None, [line.title, *line.names]))
        yield line.label + (f": {what}" if what else "") + (f" ({line.aside})" if line.aside else "")
    for words in line.words:
        rows = printable(words).strip().splitlines()
        yield from set_off(rows) if line.label else rows


def _delivery(tx: Transaction, goal: Goal) -> str | None:
    from longwatch.core.steward import delegations  # slow to load, and most goals were not delegated

    return delegations.progress(tx, goal).delivery
