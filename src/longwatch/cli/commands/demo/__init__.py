"""`longwatch demo`: the real thing, on a scripted model, in a home that is thrown away."""

from importlib import import_module

import click

from longwatch.cli.output import Group

_DEMOS = ("lark", "web")


class Demos(Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_DEMOS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"{__name__}.{cmd_name}").command if cmd_name in _DEMOS else None


@click.group("demo", cls=Demos, invoke_without_command=True)
@click.pass_context
def command(context: click.Context) -> None:
    """See it work, with no account: real Codex on a scripted model.

    With no subcommand, an agent's false "done" is refused, and then its real fix is verified.
    """
    if context.invoked_subcommand is None:
        from longwatch.cli.commands.demo.goal import play

        context.exit(play(context.obj))
