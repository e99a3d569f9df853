"""Reading `--protect` as its owner meant it. A change is known by its real path within the goal's folder."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from longwatch.errors import Code, Invalid
from longwatch.text import one_line, require_text
from longwatch.workspace.ignoring import MARKERS, rule_for
from longwatch.workspace.layers.leftovers import is_tools
from longwatch.workspace.patterns import matching


class Protected(NamedTuple):
    patterns: tuple[str, ...]  # as a goal stores them, with what their links lead to
    unmatched: tuple[str, ...] = ()  # those that name nothing yet, which may be a slip or meant for new files


def as_meant(folder: Path | None, typed: Sequence[str]) -> Protected:
    """None is another machine's folder."""
    folder = folder and folder.resolve()
    patterns = [_within(folder, require_text("protected pattern", pattern)) for pattern in typed]
    matching(patterns, [])  # a malformed one is refused now
    if folder is None:
        return Protected(tuple(dict.fromkeys(patterns)))
    listing = _Listing(folder)
    while more := [each for each in listing.behind(patterns) if each not in patterns]:
        patterns = [*more, *patterns]  # first, so that the owner's `!` has the last word
    distinct = tuple(dict.fromkeys(patterns))
    globs = (each for each in distinct if each[0] != "!" and not os.path.lexists(folder / each.lstrip("/")))
    return Protected(distinct, tuple(each for each in globs if not matching([each], listing.names())))


def _within(folder: Path | None, typed: str) -> str:
    """A leading slash anchors a pattern in the folder, unless it begins a path of this machine's."""
    trimmed = re.sub(r"(?<!\\)\s+\Z", "", typed.lstrip())
    negation, pattern = "!" * trimmed.startswith("!"), trimmed.removeprefix("!")
    path = Path(os.path.normpath(os.path.expanduser(pattern) if pattern.startswith("~/") else pattern))
    whole = Path(os.path.normpath((folder or Path()) / path))
    tops = [top for top in (whole, *whole.parents) if Path(os.path.realpath(top)) == folder]
    if tops and (path.is_absolute() or ".." in path.parts):
        path = "/" / whole.relative_to(tops[-1])
    elif ".." in path.parts or (folder and _is_elsewhere(folder, path)):
        message = "{} is outside the goal's folder; protect a path inside it, such as tests/"
        raise Invalid(Code.BAD_GLOB, message, one_line(typed, 200))
    anchor = "/" * (path.is_absolute() or (len(path.parts) == 1 and "/" in pattern.rstrip("/")))
    return negation + (anchor + str(path).lstrip("/") + "/" * pattern.endswith("/") if path.name else "/**")


def _is_elsewhere(folder: Path, path: Path) -> bool:
    if not path.is_absolute() or len(path.parts) < 3:
        return False
    return os.path.exists(Path(*path.parts[:3])) and not os.path.lexists(folder / path.parts[1])


class _Listing:
    def __init__(self, folder: Path) -> None:
        self._paths = list(_paths(folder))
        self._links: dict[str, str | None] = {}
        self._shown: dict[str, tuple[str, str]] = {}  # for a path through a link, that link and the real path
        for link in (path for path in self._paths if os.path.islink(folder / path)):
            real = Path(os.path.realpath(folder / link))
            # A link to a folder around itself would protect all the work.
            is_apart = folder in real.parents and real not in (folder / link).parents
            self._links[link] = target = str(real.relative_to(folder)) if is_apart else None
            if target and os.path.isdir(real):
                inside = (path for path in self._paths if path.startswith(f"{target}/"))
                self._shown |= {link + path.removeprefix(target): (link, path) for path in inside}

    def names(self) -> list[str]:
        return [*self._paths, *self._shown]

    def behind(self, patterns: Sequence[str]) -> Iterator[str]:
        """Patterns for what these name through a link and leave open, and for the link itself."""
        whole = {name[:-1] for name in matching(patterns, (f"{link}/" for link in self._links))}
        through = (self._shown[name] for name in matching(patterns, self._shown))
        wanted = {path: link for link, path in through if link not in whole}
        wanted |= {path: link for link in whole for path in (link, self._links[link]) if path}
        still_open = sorted(wanted.keys() - matching(patterns, wanted))
        yield from map(_rule, still_open)
        for link in sorted({wanted[path] for path in still_open} - whole):
            yield from (_rule(link), f"!{_rule(link)}/")  # and not all that it shows


def _rule(path: str) -> str:
    return os.fsdecode(rule_for(os.fsencode(path)))[:-1]


def _paths(folder: Path) -> Iterator[str]:
    """Of files and links. What a tool installed or built is named only by its folder."""
    for at, folders, files in os.walk(folder):
        start = "" if at == str(folder) else os.path.relpath(at, folder) + "/"
        is_made = is_tools(os.fsencode(start)) or any(os.fsdecode(marker) in files for marker in MARKERS)
        if start and (is_made or start.endswith(".git/")):
            folders.clear()
            yield start
        else:
            yield from (start + name for name in files)
            yield from (start + name for name in folders if os.path.islink(os.path.join(at, name)))
