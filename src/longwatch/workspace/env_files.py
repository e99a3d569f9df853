"""The secrets in the owner's `.env` files, which agents can read and must not publish."""

import os
import re
from contextlib import suppress
from pathlib import Path

from longwatch.workspace.git import Git

_ENV_FILE = re.compile(rb"(^|/)(\.env[^/]*|[^/]*\.env)$")
_ENV_SECRET = re.compile(
    r"(?im)^(?:export +)?(?:(\w*(?:KEY|KEY_BASE|TOKEN|SECRET|PASS|PASSWORD|PASSWD|PWD)) *= *[\"']?"
    r"(?![$/]|\./|[a-z]{0,15}(?:[\s\"']|$))([^\s\"']{8,})"  # neither a path nor a plain word
    r"|(\w+) *=.*://[^\s:/]*:(?!\$|[a-z]{0,15}@)([^\s@]{8,})@)"
)


def env_secrets(root: Path, git: Git) -> dict[str, set[str]]:
    """The passwords and keys in `.env` files that git does not track, by their variables."""
    found: dict[str, set[str]] = {}
    for path in filter(_ENV_FILE.search, git.paths("ls-files", "--others", "--directory")):
        with suppress(OSError):
            if (file := root / os.fsdecode(path)).is_file():
                for match in _ENV_SECRET.finditer(file.read_text(errors="replace")):
                    found.setdefault(match[1] or match[3], set()).add(match[2] or match[4])
    return found
