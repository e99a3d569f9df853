"""Prints, as JSON, what the longwatch of this interpreter accepts: its commands, and its settings' defaults.

Both versions run it, so it imports nothing of this checkout.
"""

import json
from collections.abc import Iterator

import click
import msgspec

from longwatch.cli.root import longwatch
from longwatch.cli.session import Session
from longwatch.settings import Settings


def commands(context: click.Context) -> Iterator[tuple[str, dict]]:
    command = context.command
    if isinstance(command, click.Group):
        for name in command.list_commands(context):
            yield from commands(click.Context(command.get_command(context, name), context, name))
        return
    accepted = {"required": [each.opts[0] for each in command.params if is_needed(each)]}
    for each in command.params:
        if isinstance(each, click.Option):
            choices = dict.fromkeys(map(str, getattr(each.type, "choices", ())), True)
            traits = {"flag": each.is_flag, "choices": choices} | ({"many": True} if each.multiple else {})
            accepted |= dict.fromkeys(each.opts + each.secondary_opts, traits)
    yield context.command_path.removeprefix("longwatch "), accepted


def is_needed(parameter: click.Parameter) -> bool:
    return parameter.required and isinstance(parameter, click.Option)


if __name__ == "__main__":
    root = click.Context(longwatch, info_name="longwatch", obj=Session())
    print(json.dumps({"commands": dict(commands(root)), "settings": msgspec.to_builtins(Settings())}))
