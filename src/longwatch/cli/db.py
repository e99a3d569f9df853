"""`longwatch db`: back up, restore, move and prune the store."""

import click

from longwatch.cli.output import Group


@click.group(cls=Group)
def command() -> None:
    """Back up, restore, move or prune the store."""
