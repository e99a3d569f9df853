"""`longwatch serve`."""

import click

from longwatch.cli.output import Command
from longwatch.cli.session import Session


@click.command("serve", cls=Command)
@click.option("--port", type=click.IntRange(0, 65535), default=7766, help="The web page's port; 0 for any [7766].")
@click.option("--listen", default="127.0.0.1", metavar="ADDRESS", help="The address to listen on [127.0.0.1].")
@click.pass_obj
def command(session: Session, port: int, listen: str) -> None:
    """Keep every goal and conversation going, with the web page and Lark."""
    import asyncio

    from longwatch.cli.serving import serve

    asyncio.run(serve(session, listen, port))
