"""The one way that longwatch writes changes into the owner's folder.

A change is merged with whatever is there now, and lands whole or not at all. Only the changed paths are
looked at. No link is followed, no `.git` is written, and a folder is removed only if it is empty.
"""

import os
import stat
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from functools import cached_property
from hashlib import sha256
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from longwatch.workspace.folders import Entry, Folder, ancestors, folders_above, is_writable_path
from longwatch.workspace.git import locked
from longwatch.workspace.heads import Advance
from longwatch.workspace.journal import PHASES, STAGE, Journal, Landed, Overtaken, Run, Step, read_journal
from longwatch.workspace.likeness import likenesses_in, pair_off
from longwatch.workspace.objects import EMPTY_BLOB, EMPTY_TREE, Store
from longwatch.workspace.trees import EXECUTABLE, LINK, NONE, Change, Edit, File, Trees

_TRIES = 4  # a path that is written under our hands this often counts as a conflict
_RECEIPT_SECONDS = 30 * 86400


class Foreseen(Struct, frozen=True):
    """What a landing would do to the folder as it is now."""

    entries: dict[bytes, Entry | None] = {}  # None for a file that goes
    conflicts: set[bytes] = set()
    blocked: set[bytes] = set()  # those of them where a folder that can't be emptied is in a file's way


class Landings:
    """Those into one folder."""

    def __init__(self, store: Store, folder: Path) -> None:
        self._store, self._folder = store, folder.resolve()
        self._name = _digest(os.fsencode(self._folder))
        self._journals = store.path / "landings"

    def land(
        self, change: Change, *, whole: bool, key: str | None = None, advance: Advance | None = None
    ) -> Landed:
        """Files in conflict are left alone and reported; if there are any and `whole`, nothing is written.

        A caller that records the result gives a `key`, and calls `forget` once it has. Until then the same
        key gives the same result and writes nothing, so a crash in between loses no record. An `advance`
        happens if and only if the files land.
        """
        self.settle()
        with self._locked(), locked(self._store.lock, shared=True), Folder(self._folder) as folder:
            self._settle(folder)
            if key and (landed := self._receipt_for(key)):
                return landed
            overtaken: dict[bytes, int] = {}
            while True:
                busy = {path for path, times in overtaken.items() if times >= _TRIES}
                plan = self._plan(folder, change, busy)
                if (whole and plan.conflicts) or not (plan.steps or advance):
                    return Landed(EMPTY_TREE, EMPTY_TREE, tuple(sorted(plan.conflicts)))
                journal = Journal(
                    os.fsencode(self._folder),
                    self._folder.stat().st_ino,
                    plan.steps,
                    plan.result(),
                    key and self._receipt(key),
                    advance,
                )
                try:
                    Run(
                        self._store, folder, journal, self._journals / f"{self._name}-{plan.token}"
                    ).carry_out()
                    return journal.result
                except Overtaken as error:
                    overtaken |= {path: overtaken.get(path, 0) + 1 for path in error.paths}
                    time.sleep(0.02 * max(overtaken.values()))  # for a save to end

    def foresee(self, change: Change) -> Foreseen:
        with locked(self._store.lock, shared=True), Folder(self._folder) as folder:
            plan = self._plan(folder, change, set())
        # A path that is removed and then written ends as it is written.
        entries = {step.path: step.new for step in plan.steps if step.new or (step.old and step.old.blob)}
        return Foreseen(entries, plan.conflicts, plan.blocked)

    def landed(self, key: str) -> Landed | None:
        """What was landed under this key, if anything was and it has not been forgotten."""
        self.settle()
        return self._receipt_for(key)

    def forget(self, key: str) -> None:
        (self._store.path / self._receipt(key)).unlink(missing_ok=True)

    def settle(self) -> None:
        """Wait for any landing in, above or below the folder, and finish or take back one that died."""
        for _, journal in _journals(self._journals, PHASES):
            other = Path(os.fsdecode(journal.folder))
            if (other.is_relative_to(self._folder) or self._folder.is_relative_to(other)) and other.is_dir():
                landings = Landings(self._store, other)
                with landings._locked(), Folder(landings._folder) as folder:
                    landings._settle(folder)

    def _plan(self, folder: Folder, change: Change, busy: set[bytes]) -> "_Plan":
        """One that carries out no half of a move."""
        plan = _Plan(Trees(self._store), folder, change, busy)
        if plan.conflicts:
            edits = {path: (own[0][0], own[-1][1]) for path, own in change.edits.items()}
            if held := stranded(self._store, edits, plan.conflicts) - busy:
                return self._plan(folder, change, busy | held)
        return plan

    def _settle(self, folder: Folder) -> None:
        for file, journal in _journals(self._journals, PHASES):
            if file.name.startswith(self._name):
                Run(self._store, folder, journal, file).settle()

    def _locked(self) -> AbstractContextManager[None]:
        """Folders share these locks, so that their number is bounded."""
        return locked(self._journals / f"{self._name[:2]}.guard")

    def _receipt(self, key: str) -> str:
        return f"{self._journals.name}/{self._name}-{_digest(key.encode())}.receipt"

    def _receipt_for(self, key: str) -> Landed | None:
        with suppress(FileNotFoundError):
            return read_journal(self._store.path / self._receipt(key)).result
        return None


def stranded(store: Store, edits: Mapping[bytes, Edit], refused: Collection[bytes]) -> set[bytes]:
    """The files that must stay as they are, since most of their content went only to a refused path."""
    bound = {new.blob for path, (_, new) in edits.items() if path in refused} - {NONE.blob, EMPTY_BLOB}
    if not (
        sources := {path for path, (old, _) in edits.items() if bound and old != NONE and path not in refused}
    ):
        return set()
    landing = {new.blob for path, (_, new) in edits.items() if path not in refused}
    sources = {path for path in sources if edits[path][0].blob not in landing}
    found = likenesses_in(store, edits, sources)
    stayed = {old for _, old, new in found if old == new}
    places = pair_off(sorted(found, key=lambda each: (each[0], each[2] not in refused), reverse=True))
    return {
        path
        for path in sources
        if edits[path][0].blob in bound or (places.get(path) in refused and path not in stayed)
    }


def sweep_landings(store: Store) -> Iterator[str]:
    """Drop old receipts that nobody came for, and give the snapshots that the rest and journals need."""
    for file, journal in _journals(store.path / "landings", (*PHASES, ".receipt")):
        with suppress(FileNotFoundError):
            if file.suffix == ".receipt" and file.stat().st_mtime < time.time() - _RECEIPT_SECONDS:
                file.unlink()
                continue
        yield from (journal.result.before, journal.result.after)


def _journals(folder: Path, suffixes: Iterable[str]) -> Iterator[tuple[Path, Journal]]:
    for file in sorted(folder.glob("*-*")):
        if file.suffix in suffixes:
            try:
                journal = read_journal(file)
            except FileNotFoundError:  # its landing is alive, and has moved on to another phase
                yield from _journals(folder, suffixes)
                return
            yield file, journal


def _digest(name: bytes) -> str:
    return sha256(name).hexdigest()[:24]


class _Plan:
    """The steps that would bring a change into the folder as it is now."""

    def __init__(self, trees: Trees, folder: Folder, change: Change, busy: set[bytes]) -> None:
        self._trees, self._folder, self._change, self._busy = trees, folder, change, busy
        self.token = os.urandom(4).hex()
        self.conflicts: set[bytes] = set()
        self.blocked: set[bytes] = set()
        self._seen: dict[bytes, Entry | None] = {}
        self._removed: dict[bytes, Entry] = {}
        self._written: dict[bytes, Entry] = {}

        files = self._merge()
        self._removed |= {
            path: now for path, file in files.items() if file == NONE and (now := self._now(path))
        }
        for path, file in files.items():
            if file != NONE:
                self._put(path, file)
        self._follow_details()
        self._drop_emptied_folders()
        self.steps = self._steps()

    def result(self) -> Landed:
        # The folders that stay are named too, so that an undo leaves them even if it empties them.
        above = {parent for step in self.steps for parent in ancestors(step.path)}
        kept = {path: now for path in above - self._removed.keys() if (now := self._now(path))}
        before = kept | {step.path: step.old for step in self.steps if step.old}
        after = kept | self._written
        return Landed(
            self._trees.describe(before), self._trees.describe(after), tuple(sorted(self.conflicts))
        )

    def _now(self, path: bytes) -> Entry | None:
        if path not in self._seen:
            self._seen[path] = self._folder.read(path, self._trees.store.add)
        return self._seen[path]

    def _merge(self) -> dict[bytes, File]:
        """What each file that must change is to become."""
        wanted = {}
        edits = self._change.edits
        deleted = {path.lower(): path for path, own in edits.items() if own[-1][1] == NONE}
        for path, own in edits.items():
            if not is_writable_path(path):
                self.conflicts.add(path)
                continue
            if own[0][0] == NONE and self._is_alias(path, deleted.get(path.lower(), path)):
                self._seen[path] = None
            now = File.of(self._now(path))
            file = self._trees.replay(now, own)
            if file is None or (file != now and path in self._busy):
                self.conflicts.add(path)
            elif file != now:
                wanted[path] = file
        return wanted

    def _is_alias(self, path: bytes, other: bytes) -> bool:
        """Where names ignore case, a file that is renamed to another case seems to be there already."""
        if path == other or not is_writable_path(other):
            return False
        one, two = self._folder.status(path), self._folder.status(other)
        return bool(one and two and os.path.samestat(one, two))

    def _put(self, path: bytes, file: File) -> None:
        now = self._now(path)
        if now and not now.blob:  # a folder, or a pipe or the like
            if (folders := self._emptied(path)) is None:
                self.conflicts.add(path)
                self.blocked.update([path] * now.is_folder)
                return
            self._removed |= folders
        if self._make_parents(path):
            self._written[path] = self._file_entry(path, file, now if now and now.blob else None)

    def _emptied(self, path: bytes) -> dict[bytes, Entry] | None:
        """This folder and those inside it, if nothing else will be left in them."""
        found = self._folder.status(path)
        if not (found and stat.S_ISDIR(found.st_mode) and is_writable_path(path)) or path in self._busy:
            return None
        folders = {path: Entry(found.st_mode, found.st_uid, found.st_gid)}
        for child in self._folder.children(path):
            if child not in self._removed:
                if (inner := self._emptied(child)) is None:
                    return None
                folders |= inner
        return folders

    def _make_parents(self, path: bytes) -> bool:
        missing = []
        for parent in ancestors(path):
            now = None if parent in self._removed else self._now(parent)
            entry = self._written.get(parent, now)
            if entry and entry.is_folder:
                break
            if entry or parent in self._busy:
                self.conflicts.add(path)
                return False
            missing.append(parent)
        for parent in reversed(missing):
            self._written[parent] = self._folder_entry(parent)
        return True

    def _follow_details(self) -> None:
        """Make the folders that hold no file, and change the modes that git doesn't know."""
        left = self.conflicts | folders_above(self.conflicts)
        for path, (old, new) in sorted(self._change.details.items()):
            if not new or path in self._written or path in left or not is_writable_path(path):
                continue
            if new.is_folder and not (old and old.is_folder):
                now = None if path in self._removed else self._now(path)
                if (now and not now.is_folder) or (not now and path in self._busy):
                    self.conflicts.add(path)
                elif not now and self._make_parents(path):
                    self._written[path] = self._folder_entry(path)
            elif old and old.mode != new.mode and new.holds_same(old) and not stat.S_ISLNK(new.mode):
                now = None if path in self._removed or path in self._busy else self._now(path)
                if now and now.mode == old.mode:
                    self._written[path] = replace(now, mode=new.mode)

    def _drop_emptied_folders(self) -> None:
        details = self._change.details
        candidates = folders_above(self._removed)
        candidates |= {path for path, (old, _) in details.items() if old and old.is_folder}
        needed = folders_above(self._written) | self._busy
        for path in sorted(candidates - needed - self._written.keys() - self._removed.keys(), reverse=True):
            new = details.get(path, (None, None))[1]
            if (new and new.is_folder) or not is_writable_path(path):
                continue
            now = self._now(path)
            if not (now and now.is_folder) or self._device(path) != self._device(os.path.dirname(path)):
                continue
            if all(child in self._removed for child in self._folder.children(path)):
                self._removed[path] = now

    def _file_entry(self, path: bytes, file: File, now: Entry | None) -> Entry:
        old, new = self._change.details.get(path, (None, None))
        if file.mode == LINK:
            return Entry(stat.S_IFLNK | 0o777, *self._owner(path, now or new), file.blob)
        model = now if now and stat.S_ISREG(now.mode) else None
        if new and stat.S_ISREG(new.mode) and (model is None or (old and old.mode == model.mode)):
            model = new
        mode = model.mode & 0o777 if model else self._default_mode & 0o666
        if bool(mode & 0o100) != (file.mode == EXECUTABLE):
            mode = mode | 0o100 | (mode & 0o044) >> 2 if file.mode == EXECUTABLE else mode & 0o666
        return Entry(stat.S_IFREG | mode, *self._owner(path, now or new), file.blob)

    def _folder_entry(self, path: bytes) -> Entry:
        known = next((e for e in reversed(self._change.details.get(path, ())) if e and e.is_folder), None)
        mode = known.mode if known else stat.S_IFDIR | self._default_mode
        if not known or known.uid < 0:  # it was never here
            mode |= self._parent(path).mode & stat.S_ISGID
        return Entry(mode | 0o700 if os.geteuid() else mode, *self._owner(path, known))

    def _owner(self, path: bytes, known: Entry | None) -> tuple[int, int]:
        """What root adds to somebody's folder is theirs."""
        if known and known.uid >= 0:
            return known.uid, known.gid
        parent = self._parent(path)
        if os.geteuid() == 0:
            return parent.uid, parent.gid
        return os.geteuid(), parent.gid if parent.mode & stat.S_ISGID else os.getegid()

    def _parent(self, path: bytes) -> Entry:
        parent = os.path.dirname(path)
        return self._written.get(parent) or self._now(parent) or Entry(0)

    @cached_property
    def _default_mode(self) -> int:
        """Asking for the umask means setting it, which other threads would notice."""
        with self._trees.store.scratch() as scratch:
            (scratch / "probe").mkdir()
            return (scratch / "probe").stat().st_mode & 0o777

    def _device(self, path: bytes) -> int | None:
        found = self._folder.status(path)
        return found.st_dev if found and stat.S_ISDIR(found.st_mode) else None

    def _steps(self) -> list[Step]:
        changes: list[tuple[bytes, Entry | None, Entry | None]] = [
            (path, self._removed[path], None) for path in sorted(self._removed, reverse=True)
        ]
        for path, new in sorted(self._written.items()):
            changes.append((path, None if path in self._removed else self._now(path), new))
        stages = {parent: self._stage(parent) for parent in {os.path.dirname(path) for path, *_ in changes}}
        return [
            Step(path, old, new, b"%s/%d" % (stages[os.path.dirname(path)], number))
            for number, (path, old, new) in enumerate(changes)
        ]

    def _stage(self, parent: bytes) -> bytes:
        """At the top of the file system that this folder is on, since no rename leaves that."""
        top, device = b"", None
        for path in (parent, *ancestors(parent), b""):
            found = self._device(path)
            if device not in (None, found):
                break
            top, device = path, found
        return os.path.join(top, f"{STAGE}{self.token}".encode())
