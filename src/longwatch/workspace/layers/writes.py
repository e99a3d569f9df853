"""Sorting what was written on a sheet into what git would see and what it would not."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from longwatch.workspace.folders import Entry, Folder, ancestors, folders_above, is_writable_path
from longwatch.workspace.git import locked
from longwatch.workspace.ignoring import MARKERS
from longwatch.workspace.layers.grounds import Ground
from longwatch.workspace.layers.lookup import files_at
from longwatch.workspace.layers.moves import Moves
from longwatch.workspace.layers.sheets import Sheet
from longwatch.workspace.objects import Store
from longwatch.workspace.trees import File


class Writes(Struct, frozen=True):
    covered: dict[bytes, File] = {}  # the files below that the sheet replaces or removes
    staying: set[bytes] = set()  # removed ones that have gone only to a place where nothing lands
    files: set[bytes] = set()  # the sheet's own that git would see
    folders: set[bytes] = set()  # empty, and not ignored
    ignored: set[bytes] = set()  # files
    ignored_gone: set[bytes] = set()  # lent files and folders that it removes
    marks: set[bytes] = set()  # all on the sheet that is not about ignored files
    stale: set[bytes] = set()  # all on the sheet that covers files below


def sort_writes(
    store: Store, sheet: Sheet, base: str, ground: Ground, sent: Mapping[bytes, File] = {}
) -> Writes:
    """`base` is a snapshot of what lies below. No file that it has is ignored, nor one `sent` there since."""
    marks = sheet.read()
    removals = marks.gone | marks.opaque
    if not (everything := marks.files | removals | marks.empty):
        return Writes()
    below = files_at(store, base, everything)
    hiding = marks.files | removals
    folders = folders_above(everything) | marks.empty
    covered = {
        path: file
        for path, file in below.items()
        if path in hiding or path in folders or not hiding.isdisjoint(ancestors(path))
    }
    known = below.keys() | folders_above(below)

    unknown = everything - known
    asked = [*(unknown - marks.opaque - marks.empty), *(path + b"/" for path in unknown - marks.files)]
    # A link in the place of a lent folder is ignored as that folder is.
    asked += (path + b"/" for path in marks.files & unknown if (ground.path / os.fsdecode(path)).is_dir())
    ignored = {path.removesuffix(b"/") for path in ground.ignoring().ignored(asked)}
    # A new virtual environment, or a cache that says so, is a tool's folder under any name.
    made = {os.path.dirname(path) for path in marks.files & unknown if os.path.basename(path) in MARKERS}
    made -= {b"", *(parent for path in files_at(store, base, made - {b""}) for parent in ancestors(path))}
    ignored.update(path for path in unknown if made and not made.isdisjoint((path, *ancestors(path))))

    gone = {path: file for path, file in {**sent, **covered}.items() if path not in marks.files}
    moves = Moves(sheet, ground, gone, marks.files - ignored, covered.keys())
    ignored -= moves.into_ignored(marks.files & ignored) | sent.keys()
    arriving, staying = moves.of_only_copies(
        {**covered, **sent}, marks.files & ignored, marks.files - ignored
    )
    ignored -= arriving
    lent = moves.out_of_ignored(removals)

    return Writes(
        covered=covered,
        staying=staying,
        files={path for path in marks.files - ignored - lent if _can_be_stored(sheet, path)},
        folders=set(filter(is_writable_path, marks.empty - ignored - known)),
        ignored=marks.files & ignored,
        ignored_gone=removals & ignored,
        marks=everything - ignored,
        stale={path for path in everything if path in known or not below.keys().isdisjoint(ancestors(path))},
    )


def _can_be_stored(sheet: Sheet, path: bytes) -> bool:
    """Git leaves a link called `.gitmodules` out of a snapshot, so no diff or undo would know of it."""
    refused = b".gitmodules" in path.lower().split(b"/") and sheet.at(path).is_symlink()
    return is_writable_path(path) and not refused


def save(store: Store, root: Path, paths: Iterable[bytes]) -> dict[bytes, Entry]:
    """Store these files, links and folders of longwatch's own, without their owners."""
    with locked(store.lock, shared=True), Folder(root) as folder:
        found = ((path, folder.read(path, store.add)) for path in paths)
        return {
            path: replace(entry, mode=entry.mode & ~0o7000, uid=-1, gid=-1)
            for path, entry in found
            if entry and (entry.blob or entry.is_folder)
        }
