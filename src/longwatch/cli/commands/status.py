"""`longwatch status`."""

import time

import click

from longwatch.cli.dead_runners import retire_dead_runners
from longwatch.cli.options import paged
from longwatch.cli.output import Command, answer, table
from longwatch.cli.session import Session
from longwatch.core.base import attention
from longwatch.core.base.actors import OWNER
from longwatch.core.base.attention import Attention
from longwatch.core.base.money import brief_cost
from longwatch.core.goals.owners import moves
from longwatch.core.views.status import Running, Status, status
from longwatch.text import format_duration, one_line

_ANSWER = "longwatch gate answer {subject} TEXT"
_DISMISS = "longwatch status --dismiss {id}"
_NEXT_STEPS = {
    "gate": _ANSWER,
    "stall": _ANSWER,
    "approval": "longwatch approval list",
    "paused": "longwatch goal resume {subject}",
    "undelivered": _DISMISS,
    "channel": _DISMISS,
    "schedule": _DISMISS,
}


@click.command("status", cls=Command)
@click.option("--dismiss", metavar="ITEM", help="Put away an item that only informs.")
@paged
def command(session: Session, dismiss: str | None, limit: int | None) -> None:
    """What needs you, what is running, and what waits and why."""
    retire_dead_runners(session)
    if dismiss:
        session.write(attention.dismiss, OWNER, dismiss)
    now = session.store.read(status, limit)
    answer(session, now, lambda: describe(now))


def describe(now: Status) -> str:
    waiting = [
        f"  {goal.goal}  {one_line(goal.objective, 80)}\n      {goal.reason}: {goal.detail}"
        for goal in now.waiting.items
    ]
    runners = [
        (
            runner.id,
            runner.machine,
            "serve" if runner.serving else "terminal",
            ", ".join(runner.hosts + runner.channels),
        )
        for runner in now.runners
    ]
    sections = [
        _section("Needs you", now.attention.total, [_need(item) for item in now.attention.items]),
        _section("Running", len(now.running), table(map(_running, now.running), "  ").splitlines()),
        _section("Waiting", now.waiting.total, waiting),
        f"Replies not yet delivered: {now.undelivered}" if now.undelivered else "",
    ]
    nothing = 'Nothing needs you, and nothing is running. Start with `longwatch run "OBJECTIVE" --check CMD`.'
    present = _section("Runners", len(runners), table(runners, "  ").splitlines())
    moved = [f"  {each.goal}  {one_line(moves.describe(each.move), 400)}" for each in now.moved]
    lately = _section("Applied or undone in the last day", len(moved), moved)
    return "\n\n".join(filter(None, [*(sections if any(sections) else [nothing]), lately, present]))


def _section(title: str, total: int, lines: list[str]) -> str:
    more = [f"  … and {total - len(lines):,} more; add --all"] if total > len(lines) else []
    return "\n".join([f"{title} ({total:,})", *lines, *more]) if total else ""


def _need(item: Attention) -> str:
    step = _NEXT_STEPS.get(item.kind, "").format(subject=item.subject, id=item.id)
    options = f" [{' / '.join(map(one_line, item.options))}]" if item.options else ""
    text = one_line(item.text, 400)
    if item.kind == "gate" and ("\n" in item.text.strip() or text.endswith("…")):
        step = f"read it with `longwatch gate show {item.subject}`, then `{step}`"
    about = f"  {item.goal or item.subject}  {item.kind}: {text}{options}"
    return f"{about}\n      {step}" if step else about


def _running(turn: Running) -> tuple[object, ...]:
    return (
        turn.turn,
        turn.goal or turn.conversation,
        "stopping" if turn.stopping else turn.kind,
        " ".join(
            filter(
                None,
                [
                    turn.agent and f"{turn.agent}:",
                    turn.host,
                    turn.model,
                    turn.provider and f"via {turn.provider}",
                ],
            )
        ),
        format_duration(max(time.time() - (turn.started or 0), 0)),
        f"{turn.tokens:,} tokens",
        brief_cost(turn.cost, turn.tokens),
        one_line(turn.title, 60),
    )
