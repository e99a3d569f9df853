"""Showing an agent where its change and the owner's overlap."""

import io
import re

from longwatch.workspace.layers.lookup import content
from longwatch.workspace.objects import Store
from longwatch.workspace.trees import LINK, NONE, File

_LABELS = ("the owner's", "before", "yours")
_MARKER = re.compile(rb"^(?:<{7} the owner's|>{7} yours)\r?$", re.MULTILINE)


def with_markers(store: Store, base: File, owners: File, agents: File) -> File | None:
    """Both versions in one text, where a missing file counts as empty. None if they are not text."""
    sides = (owners, base, agents)
    if any(side.mode == LINK for side in sides):
        return None
    with store.scratch() as scratch:
        for label, side in zip(_LABELS, sides, strict=True):
            (scratch / label).write_bytes(b"" if side == NONE else content(store, side))
        merged = store.git.using(scratch).attempt("merge-file", "--stdout", *_LABELS)
    if not has_markers(merged.stdout):
        return None
    return File(owners.mode if agents == NONE else agents.mode, store.add(io.BytesIO(merged.stdout)))


def has_markers(text: bytes) -> bool:
    return bool(_MARKER.search(text))
