"""`longwatch chat`."""

import os
import select
import stat
import sys
from typing import Any

import click

from longwatch.cli.options import agent_options, folder_options, typed
from longwatch.cli.output import Command, say
from longwatch.cli.session import Session
from longwatch.core.base.slash import parse_command
from longwatch.text import require_text

_PIPE_SECONDS = 3
_INSTEAD = {
    "stop": "`longwatch stop ID`",
    "steer": "`longwatch steer ID TEXT`",
    "status": "`longwatch status`",
    "attach": "--attach FILE",
    "new": "--new",
}


@click.command("chat", cls=Command)
@click.argument("text", required=False)
@click.option("--conversation", metavar="ID", help="Go on with this conversation. Other options change it.")
@click.option("--continue/--new", "-c", "last", default=None, help="Go on with the last one here [--new].")
@click.option("--steward", is_flag=True, help="Talk to the steward, going on from last time.")
@click.option("--write/--no-write", default=None, help="Let the agent change the folder [no].")
@click.option("--attach", "files", multiple=True, metavar="FILE", help="Send this image or file too.")
@folder_options
@agent_options
def command(session: Session, /, text: str | None, files: tuple[str, ...], **options: Any) -> int:
    """Talk to an agent about a project.

    \b
    longwatch chat                              talk until Ctrl-D; /help lists the commands
    longwatch chat "where is tax worked out?"   one answer
    git diff | longwatch chat "review this"     standard input is added to the message

    Ctrl-C stops the turn. Without a terminal, whatever the agent asks for is denied at once.

    \b
    Exit status: 0 answered, 1 failed or stopped, 2 wrong usage, 130 interrupted.
    """
    import asyncio

    from longwatch.cli.commands.chat.client import ChatRequest
    from longwatch.cli.commands.chat.driver import chat

    request = ChatRequest(**options)
    if request.conversation is not None and request.last is not None:
        raise click.UsageError("--conversation names one already; leave out --continue and --new")
    on_screen = not session.json and text != "-" and _has_terminal()
    if text is None and not on_screen:
        if sys.stdin.isatty():
            raise click.UsageError("Give the TEXT to send, since the answer is not going to a terminal")
        text = "-"
    if text is not None:
        text = typed(text) if text == "-" else "\n\n".join(filter(None, [text, _piped()]))
        if meant := parse_command(text, _INSTEAD, lenient=True):
            raise click.UsageError(f"That command is for an interactive chat; use {_INSTEAD[meant.name]}")
        text = require_text("message", text) if text or not files else ""
    return asyncio.run(chat(session, request, text, files, on_screen))


def _piped() -> str:
    """Read what a pipe or file adds. The wait is short, since an inherited pipe may never speak."""
    mode = os.fstat(0).st_mode if sys.stdin else 0
    if not (stat.S_ISFIFO(mode) or stat.S_ISREG(mode)):
        return ""
    if select.select([0], [], [], _PIPE_SECONDS)[0]:
        return typed("-")
    say(f"Standard input was silent for {_PIPE_SECONDS} seconds, so only the TEXT is sent.", err=True)
    return ""


def _has_terminal() -> bool:
    """Whether this is a terminal's foreground job. The shell suspends any other that reads."""
    try:
        return sys.stdout.isatty() and os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    except OSError:
        return sys.stdin.isatty()  # a terminal that controls no session has no background
