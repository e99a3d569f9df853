"""New files that a C or C++ compiler may take for a header which the old files include."""

import os
import posixpath
import re
from collections.abc import Callable, Collection
from glob import iglob
from pathlib import Path

_SOURCE = re.compile(r"\.[ch](?:c|h|pp|xx)?$")
_HEADER = re.compile(r"\.h(?:h|pp|xx)?$")
_INCLUDE = re.compile(r"""(?m)^[ \t]*#[ \t]*include(?:_next)?[ \t]*["<]([^">\n]+)""")
_SYSTEM = (
    *("/usr/include", "/usr/include/*-linux-*", "/usr/include/c++/*", "/usr/include/*-linux-*/c++/*"),
    *("/usr/local/include", "/usr/lib/gcc/*/*/include", "/opt/homebrew/include"),
    "/Library/Developer/CommandLineTools/SDKs/MacOSX.sdk/usr/include",
)


def shadowing_headers(
    files: Collection[str], read: Callable[[str], str], changed: Collection[str], added: Collection[str]
) -> set[str]:
    """A compiler looks beside a source, and in any folder that the build names, before it looks elsewhere.

    A name that only the change's own files include, such as a new `error.h`, misleads no old test.
    """
    sources = [path for path in files if _SOURCE.search(path) and path not in added] if added else []
    system = [folder for pattern in _SYSTEM for folder in iglob(pattern)] if sources else []
    own = {name for path in sources if _HEADER.search(path) for name in endings(path)}

    def in_system(name: str) -> list[str]:
        return [path for folder in system if os.path.isfile(path := f"{folder}/{name}")]

    taken = {name for path in added for name in endings(path) if name in own or in_system(name)}
    if not taken:
        return set()
    included = {"stdc-predef.h"}  # which gcc reads unasked
    included.update(name for path in sources if path not in changed for name in _INCLUDE.findall(read(path)))
    for name in (queue := list(included)):  # which grows
        for path in in_system(name):
            if os.access(path, os.R_OK) and ".." not in name:
                found = set(_INCLUDE.findall(Path(path).read_text(errors="replace"))) - included
                included |= found
                queue += found
    taken &= set(map(posixpath.normpath, included))
    return {path for path in added if not taken.isdisjoint(endings(path))}


def endings(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[skip:]) for skip in range(len(parts))]
