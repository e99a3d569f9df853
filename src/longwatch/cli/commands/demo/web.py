"""`longwatch demo web`."""

import click

from longwatch.cli.output import Command
from longwatch.cli.session import Session


@click.command("web", cls=Command)
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="The web page's port [any free one].")
@click.pass_obj
def command(session: Session, port: int) -> None:
    """Open the web page on a scripted run."""
    from longwatch.cli.commands.demo.web_story import play

    play(session, port)
