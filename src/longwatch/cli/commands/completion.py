"""`longwatch completion`."""

import click

from longwatch.cli.output import Command, answer
from longwatch.cli.session import Session


@click.command("completion", cls=Command)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def command(session: Session, shell: str) -> None:
    """Print the script that completes commands in your shell.

    \b
    bash, zsh:  eval "$(longwatch completion bash)"
    fish:       longwatch completion fish | source
    """
    from click.shell_completion import get_completion_class

    completer = get_completion_class(shell)
    assert completer
    root = click.get_current_context().find_root().command
    script = completer(root, {}, "longwatch", "_LONGWATCH_COMPLETE").source()
    answer(session, {"script": script}, script)
