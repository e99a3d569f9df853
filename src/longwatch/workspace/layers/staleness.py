"""Changes that a build tool would miss, so that the owner's old build would stand in for them."""

import re
from collections.abc import Collection, Iterable, Mapping
from os.path import basename, splitext

from longwatch.workspace.layers.grounds import Ground
from longwatch.workspace.trees import LINK, NONE, Edit

_MAKEFILE = re.compile(rb"(^|/)(GNUm|[Mm])akefile$|\.mk$")
_HEADER = re.compile(rb"\.(h|hh|hpp|hxx|inc|inl)$")
_COMPILED = (  # the endings of sources, and of what is made from them
    ((b".c", b".cc", b".cpp", b".cxx", b".s", b".S"), (b".o", b".obj", b".lo")),
    ((b".ts", b".tsx", b".mts", b".cts"), (b".js", b".mjs", b".cjs", b".d.ts")),
    ((b".java",), (b".class",)),
)


def escapes_make(edits: Mapping[bytes, Edit], files: Iterable[bytes]) -> bool:
    """A rule seldom lists its makefile or every header, and neither a removal nor a link has a date."""

    def is_missed(path: bytes, edit: Edit) -> bool:
        old, new = edit
        undated = new.mode == LINK or NONE.mode != old.mode != new.mode
        return bool(undated or _MAKEFILE.search(path) or _HEADER.search(path))

    return any(is_missed(*each) for each in edits.items()) and any(map(_MAKEFILE.search, files))


def orphans(ground: Ground, edits: Mapping[bytes, Edit], files: Collection[bytes]) -> set[bytes]:
    """The lent files that seem to come from a removed source, as `out/util.o` does from `src/util.c`.

    If one of the `files` that are left has that source's name, only those that lay beside it.
    """
    if not (beside := _products(path for path, (_, new) in edits.items() if new == NONE)):
        return set()
    names = {*map(basename, beside)} - {*map(basename, _products(files))}
    return {path for path, _ in ground.built() if path in beside or basename(path) in names} - {*files}


def _products(paths: Iterable[bytes]) -> set[bytes]:
    return {
        splitext(path)[0] + ending
        for path in paths
        for sources, products in _COMPILED
        if path.endswith(sources)
        for ending in products
    }
