"""`longwatch approval`."""

import click

from longwatch.cli import output
from longwatch.cli.dead_runners import retire_dead_runners
from longwatch.cli.options import paged, typed
from longwatch.cli.session import Session
from longwatch.core.base.actors import OWNER
from longwatch.core.base.values import Page
from longwatch.core.turns import approvals
from longwatch.core.turns.approvals import Approval
from longwatch.text import one_line, visible


@click.group("approval", cls=output.Group)
def command() -> None:
    """Allow, deny or answer what a running chat asks."""


def describe(approval: Approval) -> str:
    if approval.kind == "question":
        options = "".join(f"\n  {number}. {option}" for number, option in enumerate(approval.options, 1))
        return f"The agent asks: {approval.text}{options}"
    shown = "".join(f"\n  $ {line}" for line in visible(approval.text, kept="\n").split("\n"))
    reason = f" ({one_line(approval.reason, 300)})" if approval.reason else ""
    return f"The agent asks to run this outside the sandbox, once{reason}:{shown}"


@command.command("list")
@paged
def list_(session: Session, limit: int | None) -> None:
    """List what is waiting. Each is denied after 10 minutes."""
    retire_dead_runners(session)
    pending = session.store.read(approvals.list_pending)
    page = Page(pending[:limit], len(pending))
    entries = [f"{each.id} ({each.conversation}): {describe(each)}" for each in page.items]
    hint = "Reply with `longwatch approval allow ID`, `deny ID` or `answer ID TEXT`."
    output.answer(session, page, "\n\n".join([*entries, hint]) if pending else "No agent is asking anything.")


@command.command()
@click.argument("id")
def allow(session: Session, id: str) -> None:
    """Let that one command run outside the sandbox, once."""
    allowed = session.write(approvals.decide, OWNER, id, True)
    output.answer(session, allowed, f"{allowed.id} is allowed.")


@command.command()
@click.argument("id")
def deny(session: Session, id: str) -> None:
    """Refuse a command, or leave a question unanswered. The turn goes on."""
    denied = session.write(approvals.decide, OWNER, id, False)
    output.answer(session, denied, f"{denied.id} is denied.")


@command.command()
@click.argument("id")
@click.argument("text")
def answer(session: Session, id: str, text: str) -> None:
    """Answer a question, in words or with an option's number."""
    answered = session.write(approvals.answer, OWNER, id, typed(text))
    output.answer(session, answered, f"{answered.id} is answered.")
