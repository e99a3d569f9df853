"""A goal's files as they would be if its layer landed now: what its checks are run on."""

import io
import os
import time
from collections.abc import Collection, Mapping, Sequence, Set
from functools import partial
from pathlib import Path

from msgspec import Struct

from longwatch.workspace.dependencies import install_command, pip_of
from longwatch.workspace.folders import Entry, ancestors, folders_above
from longwatch.workspace.ignoring import tracked_files
from longwatch.workspace.layers.layer import Draft, Layer
from longwatch.workspace.layers.leftovers import is_log
from longwatch.workspace.layers.lookup import content
from longwatch.workspace.layers.outputs import Wanted
from longwatch.workspace.layers.sheets import Sheet
from longwatch.workspace.layers.writes import Writes, save
from longwatch.workspace.objects import Store
from longwatch.workspace.snapshots import Snapshots
from longwatch.workspace.trees import LINK, NONE, Edit, File, Span


class Result(Struct, frozen=True, kw_only=True):
    """`snapshot` holds the files that count: the tracked ones, those that the goal touched, and its outputs.

    So a log that the owner's server appends to makes no other result.
    """

    snapshot: str
    files: Mapping[bytes, File]  # all that git would see
    counted: Set[bytes]  # those of them that are in `snapshot`
    net: Mapping[bytes, Edit]  # the goal's whole change
    unlanded: Mapping[bytes, Entry | None]  # how it differs from the folder, outputs aside
    outputs: Mapping[bytes, Entry]
    conflicts: Sequence[bytes]
    blocked: Sequence[bytes]  # those of them where a folder of the owner's is in a file's way
    writes: Writes  # of the layer
    present: str  # the folder itself
    taken: int  # when that was looked at, in nanoseconds

    @property
    def changes(self) -> dict[bytes, Entry | None]:
        """What makes it of the folder."""
        return {**self.unlanded, **self.outputs}


def merge_result(
    layer: Layer,
    snapshots: Snapshots,
    spans: Sequence[Span],
    wanted: Wanted,
    shared: Sheet | None,
    landed: bool,
    draft: Draft | None = None,
) -> Result:
    """`spans` are what the goal has landed. `shared` has the outputs of other workers.

    `draft` is a change to take in place of the layer's.
    """
    taken, present, trees = time.time_ns(), layer.ground.take(), snapshots.trees
    draft, net = draft or (Draft() if landed and layer.turn else layer.draft()), snapshots.net(spans)
    files, edited = trees.files(present), dict[bytes, File]()
    counted = _counted(layer.ground.folder, files)

    landing = snapshots.landings.foresee(draft.change)
    unlanded, conflicts = landing.entries, draft.unresolved | (landing.conflicts & draft.edits.keys())
    for path in unlanded.keys() & draft.edits.keys():
        now, merged = files.get(path, NONE), File.of(unlanded[path])
        first, last = net.get(path, (now, now))
        net[path] = first, trees.merge(now, last, merged) or merged
        files[path] = edited[path] = merged
        if merged == NONE:
            del files[path]
    net = {path: edit for path, edit in net.items() if edit[0] != edit[1]}

    outputs = save(trees.store, shared.path, wanted.among(shared.path, shared.read().files)) if shared else {}
    outputs |= save(trees.store, layer.sheet.path, wanted.among(layer.sheet.path, draft.writes.ignored))
    outputs = {path: entry for path, entry in (outputs | draft.outputs).items() if path not in files}
    uncounted = files.keys() - counted - net.keys()
    edited |= dict.fromkeys(uncounted, NONE) | {path: File.of(entry) for path, entry in outputs.items()}
    edited |= _marks_of_removal(trees.store, net, files.keys() | outputs.keys())
    return Result(
        snapshot=trees.write(edited, present) if edited else present,
        files=files,
        counted=files.keys() - uncounted,
        net=net,
        unlanded=unlanded,
        outputs=outputs,
        conflicts=sorted(conflicts),
        blocked=sorted(landing.blocked),
        writes=draft.writes,
        present=present,
        taken=taken,
    )


def install_for(
    store: Store, edits: Mapping[bytes, Edit], files: Mapping[bytes, File], owners: Path
) -> str | None:
    """The command that installs the dependencies that these edits changed. `files` are as they leave them."""

    def read(version: Mapping[bytes, File], path: str) -> bytes | None:
        file = version.get(os.fsencode(path), NONE)
        return None if file == NONE else content(store, file)

    before = {path: old for path, (old, _) in edits.items()}
    changed = map(os.fsdecode, edits)
    return install_command(changed, partial(read, before), partial(read, files), pip_of(owners))


def _marks_of_removal(store: Store, net: Mapping[bytes, Edit], left: Set[bytes]) -> dict[bytes, File]:
    """An untracked file that is there is in no snapshot, so one that the goal removed needs a mark.

    That is a link to nothing, which no folder can hold. Where a file is in its way, that tells as much.
    """
    if not (removed := {path for path, (_, new) in net.items() if new == NONE} - left):
        return {}
    mark = File(LINK, store.add(io.BytesIO()))
    return {path: mark for path in removed - folders_above(left) if left.isdisjoint(ancestors(path))}


def _counted(folder: Path, files: Collection[bytes]) -> Set[bytes]:
    """The owner's files on which a result depends: the tracked ones or, where none is, all but logs."""
    tracked = tracked_files(folder, folders_above(files))
    return tracked or {path for path in files if not is_log(path)}
