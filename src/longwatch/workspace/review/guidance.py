"""The files that agent programs load unasked. Through them a worker could instruct its reviewer."""

import os
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from fnmatch import fnmatchcase

from longwatch.workspace.layers.lookup import content
from longwatch.workspace.objects import Store
from longwatch.workspace.trees import LINK, NONE, Edit, File

_LOADED = re.compile(
    rb"(?i)(?:^|/)(?:"
    rb"(?:AGENTS?|CLAUDE|GEMINI|QWEN|CONTEXT|SKILL|copilot-instructions)(?:\.override|\.local)?\.md"
    rb"|opencode\.jsonc?|\.mcp\.json|\.goosehints|\.(?:cursor|cline|windsurf)?rules"
    rb"|\.(?:agents|claude|codex|cursor|gemini|goose|opencode|qwen)|\.github/(?:agents|instructions|skills)"
    rb")(?:$|/)"
)
_MOST_READ = 200


def guidance_among(
    store: Store, files: Mapping[bytes, File], edits: Mapping[bytes, Edit], outputs: Collection[bytes] = ()
) -> set[bytes]:
    """Those of the changed paths that are loaded by name, or that an unchanged file of that kind pulls in."""
    changed = {*edits, *outputs}
    found = set(filter(_LOADED.search, changed))
    if changed == found:
        return found
    before = {**files, **{path: old for path, (old, _) in edits.items()}}
    queue = sorted(filter(_LOADED.search, before), key=lambda path: path.count(b"/"))
    for count, path in enumerate(queue):  # which grows
        if count == _MOST_READ:
            break
        if (file := before[path]) != NONE:
            for pattern in _pulled_in(os.fsdecode(path), file, content(store, file)):
                found.update(_matching(pattern, changed))
                if (named := os.fsencode(pattern)) in before and named not in queue:
                    queue.append(named)
    return found


def _pulled_in(path: str, file: File, data: bytes) -> Iterator[str]:
    """A link's target, `@path` in Markdown, and OpenCode's `instructions` and `{file:path}`."""
    text = os.fsdecode(data)
    names = [text] if file.mode == LINK else re.findall(r"(?:^|\s)@([\w./-]*\w)", text)
    names += re.findall(r"\{file:([^}]+)\}", text)
    for listed in re.findall(r'"instructions"\s*:\s*\[([^]]*)', text):
        names += re.findall(r'"([^"]+)"', listed)
    folder = posixpath.dirname(path)
    for name in names:
        yield posixpath.normpath(posixpath.join(folder, name))
        if posixpath.basename(folder).startswith("."):  # a program's own folder speaks for the project
            yield posixpath.normpath(posixpath.join(posixpath.dirname(folder), name))


def _matching(pattern: str, paths: Iterable[bytes]) -> Iterator[bytes]:
    glob = os.fsencode(pattern.replace("**/", "*"))
    return (path for path in paths if fnmatchcase(path, glob) or path.startswith(glob + b"/"))
