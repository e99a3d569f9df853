"""`longwatch steer`."""

import click

from longwatch.cli.options import repeatable, typed
from longwatch.cli.output import Command, answer
from longwatch.cli.session import Session
from longwatch.core.base.actors import OWNER
from longwatch.core.base.model import Turn
from longwatch.core.goals import control


@click.command("steer", cls=Command)
@click.argument("id")
@click.argument("text")
@repeatable
def command(session: Session, id: str, text: str) -> None:
    """Correct a goal or a conversation while it works."""
    sent = session.write(control.steer, OWNER, id, typed(text))
    if not isinstance(sent, Turn):
        said = f"Kept for {sent.goal}'s later turns, and sent to any that is running."
    elif sent.joins:
        said = f"Offered to turn {sent.joins}. If its host can't take it, it runs next, as {sent.id}."
    else:
        said = f"No turn is running, so it is queued as {sent.id}, for `longwatch serve` or an open chat."
    answer(session, sent, said)
