"""`longwatch demo lark`."""

import click

from longwatch.cli.output import Command
from longwatch.cli.session import Session


@click.command("lark", cls=Command)
@click.pass_obj
def command(session: Session) -> None:
    """Two Topics, a stop and a crash, on a simulated Lark."""
    from longwatch.cli.commands.demo.lark_play import play

    play(session)
