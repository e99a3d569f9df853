"""The settings of the owner's own git. longwatch's git runs without them, and takes over only a few."""

import os
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from longwatch.workspace.git import Git, split

_SYSTEM_FILES = ("/etc/gitconfig", "/usr/local/etc/gitconfig", "/opt/homebrew/etc/gitconfig")
_MOST_REMEMBERED = 32
_read: dict[object, dict[str, str]] = {}  # by all that they were read from


def owner_variables() -> dict[str, str]:
    """With these git reads the owner's global and system settings. That is only for `git config`."""
    names = ("HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM")
    return {name: os.environ.get(name, "") for name in names}


def ask_settings(git: Git, *options: str) -> subprocess.CompletedProcess[bytes]:
    """`git config`, with its answers ended by NUL, as the owner's own git would read the settings there."""
    return git.using(None, None, **owner_variables()).attempt("config", "-z", *options)


def owner_settings(git: Git | None = None, files: Sequence[Path] = ()) -> dict[str, str]:
    """In the repository whose own `files` these are, or outside any.

    Each look at a folder needs them, so git is asked again only if a file has changed, or includes others.
    """
    variables = owner_variables()
    personal = Path(variables["XDG_CONFIG_HOME"] or Path(variables["HOME"], ".config"), "git/config")
    named = (variables["GIT_CONFIG_GLOBAL"], variables["GIT_CONFIG_SYSTEM"])
    sources = [*files, personal, Path(variables["HOME"], ".gitconfig"), *map(Path, (*named, *_SYSTEM_FILES))]
    contents = [*map(_content, sources)]
    key = *variables.values(), *files, *contents
    if (settings := _read.get(key)) is None:
        listing = ask_settings(git or Git(Path("/"), GIT_DIR=os.devnull), "--list")
        entries = (os.fsdecode(entry).partition("\n") for entry in split(listing.stdout))
        settings = {name: value if assigned else "true" for name, assigned, value in entries}
        if len(_read) >= _MOST_REMEMBERED:
            _read.clear()
        is_whole = not (listing.returncode or any(name.startswith("include") for name in settings))
        if is_whole and contents == [*map(_content, sources)]:
            _read[key] = settings
    return dict(settings)


def _content(file: Path) -> bytes | None:
    with suppress(OSError):
        return file.read_bytes() if file.is_file() else None
    return None
