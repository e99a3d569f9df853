"""What the commands of `longwatch goal` share."""

import click

from longwatch.cli.output import Group

goal_argument = click.argument("goal")


@click.group("goal", cls=Group)
def command() -> None:
    """Add, inspect and change goals."""
