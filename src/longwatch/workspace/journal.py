"""Carrying out a landing's steps so that all happen or none does, whenever the process dies.

New content is first written into a hidden folder on the same file system, the stage. Each step then only
renames: what it displaces goes to the stage, whole, and is looked at there. So an edit that was saved at the
last moment is seen and put back, and going back needs no free space. The journal's suffix is its phase:

    .staging    the owner's files are as they were, and the stage holds nothing of theirs
    .swapping   some steps may have been taken; whoever finds this takes them back
    .landed     all steps were taken; only the stage is left to clear
"""

import logging
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec
from msgspec import Struct

from longwatch.workspace.folders import GONE, Entry, Folder
from longwatch.workspace.git import readable, write_whole
from longwatch.workspace.heads import Advance
from longwatch.workspace.objects import Store

log = logging.getLogger(__name__)

STAGE = ".longwatch-landing-"
PHASES = _STAGING, _SWAPPING, _LANDED = ".staging", ".swapping", ".landed"


class Step(Struct, frozen=True):
    """A folder is only made, removed or given another mode: never replaced."""

    path: bytes
    old: Entry | None
    new: Entry | None
    spare: bytes  # its name in the stage

    @property
    def only_mode(self) -> bool:
        return self.new is not None and self.new.holds_same(self.old)

    @property
    def spares(self) -> tuple[bytes, bytes]:
        """The second is for file systems that can't exchange two names."""
        return self.spare, self.spare + b".other"


class Landed(Struct, frozen=True):
    """`before` and `after` are snapshots of exactly what was written, and are equal if nothing was."""

    before: str
    after: str
    conflicts: tuple[bytes, ...] = ()


class Journal(Struct, frozen=True):
    folder: bytes
    inode: int
    steps: list[Step]
    result: Landed
    receipt: str | None = None  # where the journal goes once it is done, in the store
    advance: Advance | None = None  # once this is made, the steps stand

    @property
    def stages(self) -> set[bytes]:
        return {os.path.dirname(step.spare) for step in self.steps if not step.only_mode}


class Overtaken(Exception):
    """Somebody else changed these paths after the steps were planned. Nothing has landed."""

    def __init__(self, paths: Iterable[bytes]) -> None:
        self.paths = set(paths)


def read_journal(file: Path) -> Journal:
    return msgspec.msgpack.decode(file.read_bytes(), type=Journal)


class Run:
    """One journal at work. The caller holds its folder's lock."""

    def __init__(self, store: Store, folder: Folder, journal: Journal, file: Path) -> None:
        self._store, self._folder, self._journal, self._file = store, folder, journal, file

    def carry_out(self) -> None:
        steps = self._journal.steps
        self._file = self._file.with_suffix(_STAGING)
        write_whole(self._file, msgspec.msgpack.encode(self._journal))
        try:
            self._enter(_STAGING)
            self._stage([(step, step.new) for step in steps if step.new and not step.only_mode])
            self._enter(_SWAPPING)
            for step in steps:
                self._take(step)
            if overtaken := [step.path for step in steps if not self._displaced_as_planned(step)]:
                raise Overtaken(overtaken)
            self._flush()
            if self._journal.advance:
                self._journal.advance.make()
            self._enter(_LANDED)
        finally:
            self.settle()

    def settle(self) -> None:
        """Finish, forwards or backwards, from wherever the work stopped. This too may be cut short."""
        advance = self._journal.advance
        if self._file.suffix == _SWAPPING and advance and advance.is_made():
            self._enter(_LANDED)
        if self._file.suffix == _SWAPPING:
            if lost := {stage for stage in self._journal.stages if not self._folder.status(stage)}:
                if (root := self._folder.status(b"")) and root.st_ino != self._journal.inode:
                    return  # another folder has taken its place for now
                self._restage(lost)
            if advance:
                advance.take_back()
            for step in reversed(self._journal.steps):
                self._take_back(step)
            self._flush()
            self._enter(_STAGING)
        for stage in self._journal.stages:
            self._clear(stage)
        if self._file.suffix == _LANDED and self._journal.receipt:
            self._file.replace(self._store.path / self._journal.receipt)
        else:
            self._file.unlink()

    def _enter(self, phase: str) -> None:
        self._file = self._file.replace(self._file.with_suffix(phase))
        with Folder(self._file.parent.resolve()) as journals:
            journals.flush(b"")

    def _flush(self) -> None:
        for parent in {os.path.dirname(step.path) for step in self._journal.steps} | self._journal.stages:
            self._folder.flush(parent)

    def _stage(self, drafts: list[tuple[Step, Entry]], suffix: bytes = b"") -> None:
        for stage in self._journal.stages:
            if suffix and self._folder.status(stage):
                continue
            self._folder.create(stage + suffix, Entry(stat.S_IFDIR | 0o700), durable=False)
            ignore = Entry(stat.S_IFREG | 0o600)
            name = stage + suffix + b"/.gitignore"
            self._folder.create(name, ignore, lambda file: file.write(b"*\n"), durable=False)
        with self._store.reader() as copy:
            for step, entry in drafts:
                stage, name = os.path.split(step.spare)
                like = step.path if step.old else None
                self._folder.create(stage + suffix + b"/" + name, entry, partial(copy, entry.blob), like)
        for stage in self._journal.stages:
            self._folder.flush(stage + suffix)

    def _restage(self, lost: set[bytes]) -> None:
        """`git clean` took the stage after a crash, so what had been displaced comes from the store."""
        drafts = []
        for step in self._journal.steps:
            if step.old and not step.only_mode and os.path.dirname(step.spare) in lost:
                now = self._folder.read(step.path)
                if step.new.holds_same(now) if step.new else not step.old.holds_same(now):
                    drafts.append((step, step.old))
        for stage in lost:
            self._clear(stage + b".new")
        self._stage(drafts, b".new")
        for stage in lost:
            self._folder.move(stage + b".new", stage)

    def _take(self, step: Step) -> None:
        try:
            if step.old and step.new and step.only_mode:
                if not self._folder.change_mode(step.path, step.old.mode, step.new.mode):
                    raise Overtaken([step.path])
            elif step.old is None:
                self._folder.move(step.spare, step.path)
            elif step.new:
                self._swap(step, step.spare)
            elif step.old.is_folder and any(self._folder.children(step.path)):
                raise Overtaken([step.path])
            else:
                self._folder.move(step.path, step.spare)
        except (*GONE, FileExistsError):
            raise Overtaken([step.path]) from None

    def _swap(self, step: Step, spare: bytes) -> None:
        if not self._folder.exchange(spare, step.path):
            (other,) = set(step.spares) - {spare}
            self._folder.remove(other)  # at most a second name of the new file
            self._folder.move(step.path, other)
            self._folder.move(spare, step.path)

    def _in_stage(self, step: Step) -> Iterator[tuple[bytes, Entry]]:
        return ((spare, entry) for spare in step.spares if (entry := self._folder.read(spare)))

    def _displaced_as_planned(self, step: Step) -> bool:
        if step.old is None or step.only_mode:
            return True
        if (spare := next(filter(self._folder.status, step.spares), None)) is None:
            return False
        if step.old.is_folder:
            return self._folder.read(spare) == step.old and not any(self._folder.children(spare))
        # In this order: nobody opens it by its new name, so once it has no writer its content is final.
        found = self._folder.status(spare)
        busy = found and stat.S_ISREG(found.st_mode) and self._folder.is_being_written(spare)
        return not busy and self._folder.read(spare) == step.old

    def _take_back(self, step: Step) -> None:
        """A path that the owner has written since is left as they wrote it."""
        folder, old, new = self._folder, step.old, step.new
        if old and new and step.only_mode:
            folder.change_mode(step.path, new.mode, old.mode)
            return
        staged = dict(self._in_stage(step))
        displaced = next((spare for spare, entry in staged.items() if not entry.holds_same(new)), None)
        with suppress(*GONE, FileExistsError):
            if displaced and not folder.status(step.path):
                folder.move(displaced, step.path)
            elif new and old and displaced and new.holds_same(folder.read(step.path)):
                self._swap(step, displaced)
            elif new and not old and self._was_placed(step, new):
                if new.is_folder:
                    folder.remove(step.path)
                else:
                    folder.remove(step.spare)
                    folder.move(step.path, step.spare)
        for spare, entry in self._in_stage(step):
            superseded = entry.holds_same(old) and folder.status(step.path) is not None
            if entry.is_folder or not (entry.holds_same(new) or superseded):
                self._rescue(step.path, spare, entry.is_folder)

    def _was_placed(self, step: Step, new: Entry) -> bool:
        draft, placed = self._folder.status(step.spare), self._folder.status(step.path)
        moved = draft is None or (placed is not None and os.path.samestat(draft, placed))
        return moved and new.holds_same(self._folder.read(step.path))

    def _rescue(self, path: bytes, spare: bytes, is_folder: bool) -> None:
        """Something of the owner's can't go back to its place, so it gets a name in plain sight."""
        if is_folder and self._folder.remove(spare):
            return
        name = b"%s.kept-%s" % (os.path.basename(path)[:200], os.urandom(3).hex().encode())
        try:
            self._folder.move(spare, kept := os.path.join(os.path.dirname(path), name))
        except GONE:
            self._folder.move(spare, kept := os.path.join(os.path.dirname(os.path.dirname(spare)), name))
        log.warning(
            "%s could not be put back in %s; it is now %s", readable(path), self._folder.path, readable(kept)
        )

    def _clear(self, stage: bytes) -> None:
        for spare in sorted(self._folder.children(stage), reverse=True):  # its ignore file goes last
            if not self._folder.remove(spare):  # a program still stood in this folder, and has written there
                self._rescue(b"folder", spare, True)
        self._folder.remove(stage)
