"""`longwatch demo`: the real thing, on a scripted model, in a home that is thrown away."""

import click

from longwatch import deferred
from longwatch.cli.output import Group
from longwatch.cli.session import Session
from longwatch.core.channels.kinds import KINDS, Kind


@click.group("demo", cls=Group, invoke_without_command=True)
@click.pass_context
def command(context: click.Context) -> None:
    """See it work, with no account: real Codex on a scripted model.

    With no subcommand, an agent's false "done" is refused, and then its real fix is verified.
    """
    if context.invoked_subcommand is None:
        from longwatch.cli.commands.demo.goal import play

        context.exit(play(context.obj))


def _add_chat_demo(kind: Kind) -> None:
    @command.command(kind.name, help=f"Two Topics, a stop and a crash, on a simulated {kind.title}.")
    def chat_demo(session: Session) -> None:
        from longwatch.cli.commands.demo.chat import play

        deferred.add("web")  # now, since a demo hides the user's settings, and pip's among them
        play(session, kind)


for each in KINDS.values():
    _add_chat_demo(each)


@command.command("github")
def github_demo(session: Session) -> None:
    """From an issue to a merged pull request, on a simulated GitHub."""
    from longwatch.cli.commands.demo.github import play

    deferred.add("scanner")
    play(session)


@command.command("web")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="The web page's port [any free one].")
def web_demo(session: Session, port: int) -> None:
    """Open the web page on a scripted run."""
    deferred.add("web")
    from longwatch.cli.commands.demo.web import play

    play(session, port)
