"""What longwatch's commits say, and whose name they bear."""

import os
import textwrap
from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from longwatch.text import clip, one_line, storable
from longwatch.workspace.git import EMAIL, NAME

BEFORE_MERGE = "Save work before a merge"
_SIGNATURE = "(longwatch)"
OUR_MARKS = (_SIGNATURE, BEFORE_MERGE)  # the message of each commit of an agent's work has one
_WIDTH = 72
_LONGEST_BODY = 4000


class Message(Struct, frozen=True):
    title: str  # what doesn't fit the subject line opens the body
    body: str = ""
    agent: str | None = None  # such as `codex gpt-5`
    sign_off: bool = False
    topic: str | None = None  # commits in a row on one topic, such as a todo, are folded into one

    def without(self, secrets: Mapping[str, set[str]]) -> "Message":
        """With each secret's name in place of its values."""
        title, body = self.title, self.body
        named = ((value, f"[env-{name}]") for name, values in secrets.items() for value in values)
        for value, name in sorted(named, key=lambda pair: -len(pair[0])):  # one may hold another
            title, body = title.replace(value, name), body.replace(value, name)
        return replace(self, title=title, body=body)

    def text(self, identity: Mapping[str, str]) -> str:
        title = storable(self.title).strip()
        subject = one_line(title.partition("\n")[0], _WIDTH) or "Save an agent's changes"
        parts = [
            clip(title, _LONGEST_BODY) if title != subject else "",
            clip(storable(self.body), _LONGEST_BODY),
        ]
        lines = "\n\n".join(filter(None, map(str.strip, parts))).splitlines()
        body = "\n".join(
            textwrap.fill(line, _WIDTH, break_long_words=False, break_on_hyphens=False) for line in lines
        )
        author = f"{identity['GIT_AUTHOR_NAME']} <{identity['GIT_AUTHOR_EMAIL']}>"
        trailers = [
            f"Assisted-by: {one_line(self.agent)} {_SIGNATURE}" if self.agent else "",
            f"Signed-off-by: {author}" if self.sign_off else "",
        ]
        return "\n\n".join(filter(None, [subject, body, "\n".join(filter(None, trailers))]))


def identity(settings: Mapping[str, str] | None) -> dict[str, str]:
    """Git's variables for the owner as their settings name them, or without settings for longwatch."""
    found = {}
    for role in ("author", "committer"):
        for field, fallback in (("name", NAME), ("email", EMAIL)):
            variable, owners = f"GIT_{role}_{field}".upper(), None
            if settings is not None:
                owners = (
                    os.environ.get(variable)
                    or settings.get(f"{role}.{field}")
                    or settings.get(f"user.{field}")
                )
            found[variable] = owners or fallback
    return found
