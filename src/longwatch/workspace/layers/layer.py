"""One worker's layer: a sheet over a ground, from the start of a turn to its landing."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from longwatch.errors import NotFound
from longwatch.home import Home
from longwatch.sandbox.confinement import Stack
from longwatch.workspace.folders import Entry, ancestors, folders_above
from longwatch.workspace.git import locked, write_whole
from longwatch.workspace.journal import Landed
from longwatch.workspace.landing import stranded
from longwatch.workspace.layers.conflicts import has_markers, with_markers
from longwatch.workspace.layers.grounds import Ground
from longwatch.workspace.layers.lookup import content, files_at
from longwatch.workspace.layers.screens import Screens
from longwatch.workspace.layers.sheets import Sheet
from longwatch.workspace.layers.writes import Writes, save, sort_writes
from longwatch.workspace.objects import EMPTY_TREE
from longwatch.workspace.snapshots import Snapshots
from longwatch.workspace.trees import LINK, NONE, Change, Edit, File, Span

SHEET, STATE = "files", "state"


class State(Struct, frozen=True):
    turn: str | None = None  # the one whose writes are still to land
    base: str = EMPTY_TREE  # the ground as that turn began
    sent: dict[bytes, File] = {}  # what that turn has landed already, as the agent wrote it
    conflicts: Span | None = None  # the edits that could not land
    marked: set[bytes] = set()  # files on the sheet that were given conflict markers
    spent: set[bytes] = set()  # marks that have landed and may still be on the sheet


class Draft(Struct, frozen=True):
    """What an agent has written that has not landed."""

    edits: dict[bytes, Edit] = {}
    entries: dict[bytes, Entry] = {}  # the modes of its files and its new folders
    unresolved: set[bytes] = set()  # edits that still hold conflict markers, or were moved into one that does
    writes: Writes = Writes()
    outputs: dict[bytes, Entry] = {}  # of one that was set aside, whose sheet may be gone

    @property
    def change(self) -> Change:
        """All of it that may land."""
        edits = {path: [edit] for path, edit in self.edits.items() if path not in self.unresolved}
        new = {path: (None, each) for path, each in self.entries.items() if each.is_folder or path in edits}
        return Change(edits, {**new})


class Conflicts(Struct, frozen=True):
    marked: list[bytes]  # they hold both versions
    lost: list[bytes]  # they can't, so they are as the owner has them
    blocked: list[bytes]  # files that were to replace a folder in which the owner has ignored ones


def read_state(place: Path) -> State:
    file = place / STATE
    return msgspec.msgpack.decode(file.read_bytes(), type=State) if file.exists() else State()


class Layer:
    """`place` is its folder, inside that of the goal or conversation `owner`."""

    def __init__(self, home: Home, owner: str, place: Path, ground: Ground) -> None:
        self.ground, self.place, self.sheet = ground, place, Sheet(place / SHEET)
        self._home, self._owner = home, owner
        snapshots = Snapshots(home, ground.folder)
        self._trees, self._landings, self.store = snapshots.trees, snapshots.landings, snapshots.trees.store

    @cached_property
    def screens(self) -> Screens:
        return Screens(self._home, self.ground.root, self._owner)

    @property
    def turn(self) -> str | None:
        """The one whose writes are still to land."""
        return read_state(self.place).turn

    @property
    def marked(self) -> set[bytes]:
        """The files that were given conflict markers as this turn began."""
        return read_state(self.place).marked

    def open(self, turn: str) -> tuple[Sequence[Stack], Conflicts]:
        """Begin a turn on the ground as it is now. Gives what its sandbox is to show."""
        with self._locked() as state:
            assert state.turn is None
            self.sheet.forget(state.spent)
            base = self.ground.take()
            self.ground.lay(self.place)
            # An ignored file of the agent's must not pass for an edit of one that git has come to see.
            self.sheet.forget(sort_writes(self.store, self.sheet, base, self.ground).stale)
            conflicts = self._put_back(state, base)
            screen = self.screens(self.place, self.ground.path)
            lower = self.ground.hiding.mask(self.place, self.ground.lower(self.place))
            stack = screen.show(self.ground.path, lower, self.sheet)
            stacks = (stack, *self.ground.around(self.place, self.screens, self.place))
            self._save(State(turn, base, marked=set(conflicts.marked)))
            return stacks, conflicts

    def draft(self) -> Draft:
        with self._locked() as state:
            return self._draft(state)

    def land(self, turn: str, record: Callable[[Landed], None], *, last: bool) -> list[bytes]:
        """Merge a turn's writes into the ground's folder, and give the paths in conflict.

        `record` hears what was written, twice if need be after a crash. Unless this is the turn's `last`
        landing, its sandbox may be alive, and so the sheet is left as it is.
        """
        key = str(self.place)

        def keep(landed: Landed) -> None:
            if landed.before != landed.after:
                self.ground.keep(landed)
                record(landed)
            self._landings.forget(key)

        with self._locked() as state:
            if state.turn != turn:
                return []
            if unrecorded := self._landings.landed(key):
                keep(unrecorded)
            draft = self._draft(state)
            change, refused = draft.change, set(draft.unresolved)
            if change.edits or change.details:
                landed = self._landings.land(change, whole=False, key=key)
                keep(landed)
                refused.update(path for path in landed.conflicts if path in change.edits)
            if last:
                conflicts = self._span({path: draft.edits[path] for path in refused}) if refused else None
                state = State(conflicts=conflicts, marked=draft.unresolved, spent=draft.writes.marks)
            else:
                sent = {path: new for path, (_, new) in draft.edits.items() if path not in refused}
                state = replace(state, sent=state.sent | sent)
            self._save(state)
            self.sheet.forget(state.spent)
            return sorted(refused)

    def discard(self, but: Mapping[bytes, Entry]) -> None:
        """Throw away all that was written, ignored files too, and hold only these stored ones."""
        with self._locked():
            self._save(State())  # first, so that half a sheet can't pass for a turn's work
            self.sheet.clear()
            self.sheet.put(self.store, but)

    def _draft(self, state: State) -> Draft:
        if state.turn:
            self.screens.collect(self.place, self.ground.path, self.sheet)
        try:
            writes = sort_writes(self.store, self.sheet, state.base, self.ground, state.sent)
        except NotFound:  # restored without its snapshots: each file that the folder has too is a conflict
            writes = sort_writes(self.store, self.sheet, EMPTY_TREE, self.ground)
        if state.turn is None:
            return Draft(writes=writes)
        if self.ground.keeps_details:
            entries = save(self.store, self.sheet.path, writes.files | writes.folders)
        else:
            saved = save(self.store, self.sheet.path, writes.files)
            entries = {path: entry_of(File.of(entry)) for path, entry in saved.items()}
        before = {p: file for p, file in (writes.covered | state.sent).items() if p not in writes.staying}
        after = dict.fromkeys(before, NONE) | {path: File.of(entries.get(path)) for path in writes.files}
        pairs = {path: (before.get(path, NONE), new) for path, new in after.items()}
        edits = {path: (old, new) for path, (old, new) in pairs.items() if old != new}
        marked = (path for path in state.marked & edits.keys() if edits[path][1] != NONE)
        unresolved = {path for path in marked if has_markers(content(self.store, edits[path][1]))}
        unresolved |= stranded(self.store, edits, unresolved)
        if self.ground.keeps_details:
            entries |= self._new_folders((writes.files & edits.keys()) - unresolved | writes.folders)
        return Draft(edits, entries, unresolved, writes)

    def _new_folders(self, paths: Iterable[bytes]) -> dict[bytes, Entry]:
        """Those that must be made for these paths, so that a private one that was moved stays private."""
        new = (each for each in folders_above(paths) if not (self.ground.folder / os.fsdecode(each)).is_dir())
        return save(self.store, self.sheet.path, new)

    def _span(self, edits: Mapping[bytes, Edit]) -> Span:
        before, after = (
            self._trees.write({path: edit[side] for path, edit in edits.items()}) for side in (0, 1)
        )
        return before, after

    def _put_back(self, state: State, base: str) -> Conflicts:
        """Put the edits that could not land on the sheet again, merged with the owner's files as they are."""
        compared = self._trees.compare(*state.conflicts) if state.conflicts else []
        edits = {path: (old, new) for path, old, new in compared}
        owners = files_at(self.store, base, edits)
        folders = folders_above(owners)
        conflicts, files = Conflicts([], [], []), {}
        blocked = self._landings.foresee(Change({path: [edit] for path, edit in edits.items()}, {})).blocked
        for path, (old, new) in edits.items():
            if path in folders or not owners.keys().isdisjoint(ancestors(path)):
                conflicts.lost.append(path)
                continue
            if path in blocked:
                conflicts.blocked.append(path)
                continue
            merged = self._trees.merge(old, owners.get(path, NONE), new)
            if (file := merged or with_markers(self.store, old, owners.get(path, NONE), new)) is None:
                conflicts.lost.append(path)
                continue
            files[path] = file
            if file != NONE and (merged is None or path in state.marked):
                conflicts.marked.append(path)
        while held := stranded(self.store, edits, edits.keys() - files.keys()):
            conflicts.lost.extend(sorted(held))
            files = {path: file for path, file in files.items() if path not in held}
        for path in (path for path, file in files.items() if file == NONE):
            self.sheet.white_out(path)
        self.sheet.put(self.store, {path: entry_of(file) for path, file in files.items() if file != NONE})
        return replace(conflicts, marked=[path for path in conflicts.marked if path in files])

    @contextmanager
    def _locked(self) -> Iterator[State]:
        with locked(self.place / "guard"):
            yield read_state(self.place)

    def _save(self, state: State) -> None:
        write_whole(self.place / STATE, msgspec.msgpack.encode(state))


def entry_of(file: File) -> Entry:
    return Entry(stat.S_IFLNK | 0o777 if file.mode == LINK else int(file.mode, 8), blob=file.blob)


def entries_for(files: Mapping[bytes, File]) -> dict[bytes, Entry | None]:
    """None stands for a file that is not there."""
    return {path: None if file == NONE else entry_of(file) for path, file in files.items()}
