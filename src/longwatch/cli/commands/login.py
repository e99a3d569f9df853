"""`longwatch login`. The hosts that come with longwatch are not on PATH."""

import sys

import click

from longwatch.cli.output import Command, answer
from longwatch.cli.session import Session
from longwatch.errors import Code, Unavailable


@click.command("login", cls=Command, context_settings={"ignore_unknown_options": True})
@click.option("--host", metavar="HOST", help="codex or claude [the default host].")
@click.argument("words", nargs=-1, type=click.UNPROCESSED, metavar="[HOST'S OPTIONS]")
def command(session: Session, host: str | None, words: tuple[str, ...]) -> None:
    """Log Codex or Claude Code in to your account.

    This runs the host's own login, and the host keeps it. Other options are passed on; for Codex:

    \b
    longwatch login --device-auth                             on a machine with no browser
    printenv OPENAI_API_KEY | longwatch login --with-api-key  with a key
    """
    import subprocess

    from longwatch.hosts.registry import login_command

    host = host or session.settings.host
    login = [*login_command(host, session.settings), *words]
    if status := subprocess.run(login, stdout=sys.stderr if session.json else None).returncode:
        raise Unavailable(
            Code.LOGIN, f"{host}'s login ended with status {status}; mend the cause shown above"
        )
    answer(session, {"host": host}, "`longwatch doctor --live` tries it on a tiny goal.")
