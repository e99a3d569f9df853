"""Reads a slash command, the same way in a chat service, a terminal and the steward's conversation."""

import re
from collections.abc import Container

from msgspec import Struct

STEWARD_COMMANDS = ("delegate", "confirm", "cancel")
_TAKE_WORDS = ("steer", "answer", "resume", "attach", "delegate", "continue")
# Chinese needs no space after the name. What goes on like a longer word or a path is no command.
_COMMAND = re.compile(r"/([a-z]++)(?![0-9_/-]|\.[a-z0-9])(.*)", re.IGNORECASE | re.DOTALL | re.ASCII)


class Command(Struct, frozen=True):
    name: str
    words: str


def parse_command(text: str, names: Container[str] | None = None, lenient: bool = False) -> Command | None:
    """Give the command that is the whole text, in any case. With `names`, it must be one of them.

    Unless `lenient`, words after a command that takes none make it a message, such as "/stop the deploy".
    """
    match = _COMMAND.fullmatch(text.strip())
    if match is None or (names is not None and match[1].lower() not in names):
        return None
    command = Command(match[1].lower(), match[2].strip())
    return command if lenient or command.name in _TAKE_WORDS or not command.words else None
