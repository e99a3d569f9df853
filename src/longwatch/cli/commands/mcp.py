"""`longwatch mcp`."""

import click

from longwatch.cli.output import Command
from longwatch.cli.session import Session
from longwatch.text import require_text


@click.command("mcp", cls=Command)
@click.option("--as", "name", default="mcp", metavar="NAME", help="Who holds the todos that it claims [mcp].")
def command(session: Session, name: str) -> None:
    """Let your own agent claim and finish todos, over MCP.

    \b
    It has a worker's rights, and longwatch still runs the checks. Add it with one of:
      codex mcp add longwatch -- longwatch mcp --as codex
      claude mcp add longwatch -- longwatch mcp --as claude
    """
    import asyncio

    from longwatch import deferred

    deferred.add("mcp")
    from longwatch.mcp.server import serve_mcp

    asyncio.run(serve_mcp(session.home, session.store, require_text("worker's name", name)))
