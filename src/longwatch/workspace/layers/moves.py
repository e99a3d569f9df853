"""Files that an agent has moved across the line between what is ignored and what is not.

A sheet shows a move as a removal and a new file. If only one of the two lands, a file of the owner's is gone,
or a secret of theirs is on a branch.
"""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Set
from functools import cached_property, partial
from os.path import basename

from longwatch.workspace.folders import Folder, ancestors
from longwatch.workspace.layers.grounds import Ground
from longwatch.workspace.layers.leftovers import is_tools
from longwatch.workspace.layers.sheets import Sheet
from longwatch.workspace.likeness import ends_of, likenesses, namesakes, pair_off
from longwatch.workspace.objects import EMPTY_BLOB
from longwatch.workspace.trees import NONE, File


class Moves:
    """`gone` are the files that the sheet removes, `seen` its own that git sees, and `old` those below."""

    def __init__(
        self, sheet: Sheet, ground: Ground, gone: Mapping[bytes, File], seen: Set[bytes], old: Set[bytes]
    ) -> None:
        self._sheet, self._ground, self._gone, self._seen, self._new = sheet, ground, gone, seen, seen - old

    def into_ignored(self, ignored: Set[bytes]) -> set[bytes]:
        """Those of the sheet's ignored files that are removed ones in a new place."""
        if not (self._gone and ignored):
            return set()
        along = {path: old for path in ignored for old in self._origins(path) if old in self._gone}
        moved = {*along, *self._by_content(self._gone.keys() - along.values(), ignored - along.keys())}
        moved -= self._ground.hiding.among(moved)
        return {path for path in moved if not os.path.lexists(self._ground.path / os.fsdecode(path))}

    def of_only_copies(
        self, files: Mapping[bytes, File], ignored: Set[bytes], landing: Set[bytes]
    ) -> tuple[set[bytes], set[bytes]]:
        """For those of these removed or replaced files that can't be had again, however they were changed.

        Gives the ignored files that must land as well, and the removed ones that must stay instead.
        """
        if not (files and (ignored := {path for path in ignored if not is_tools(path)})):
            return set(), set()
        precious = self._ground.irreplaceable(
            {each.blob for each in files.values()} - {EMPTY_BLOB, NONE.blob}
        )
        with Folder(self._ground.folder) as owners, Folder(self._sheet.path) as ours:
            before, after = partial(ends_of, owners), partial(ends_of, ours)
            lost = {path for path, file in files.items() if file.blob in precious}
            lost -= {path for path in lost & landing if any(likenesses(before, {path}, after, [path]))}
            if not lost:
                return set(), set()
            taken, gone = (
                {*self._ground.hiding.among(ignored), *filter(owners.status, ignored)},
                lost - landing,
            )
            found = [*likenesses(before, lost, after, ignored | landing), *namesakes(gone, ignored - taken)]
            found.sort(key=lambda each: (each[0], each[2] in landing, each[2] not in taken, each[2]))
            places = pair_off(reversed(found))
            blocked = {old: new for old, new in places.items() if old in gone and new in taken}
            stay = {old for old, new in blocked.items() if File.of(owners.read(new)) != files[old]}
        return {*places.values()} & ignored - taken, stay

    def out_of_ignored(self, removals: Set[bytes]) -> set[bytes]:
        """The new files that are ignored ones of the owner's, taken along with their folder."""
        if self._ground.may_hold_ignored:  # such a copy is cleared from the sheet with what has landed
            return set()
        pairs = [
            (old, path)
            for path in self._new
            for old in self._origins(path)
            if old not in self._gone and not removals.isdisjoint(ancestors(old))
        ]
        if not pairs:
            return set()
        lent = self._ground.ignoring().ignored(old for old, _ in pairs)
        with Folder(self._ground.path) as owners, Folder(self._sheet.path) as ours:
            return {
                path
                for old, path in pairs
                if old in lent and (entry := ours.read(path)) and entry.holds_same(owners.read(old))
            }

    def _origins(self, path: bytes) -> Iterator[bytes]:
        """Where it was, if it has moved with a folder."""
        for folder in (*ancestors(path), b"") if self._folders else ():
            for old in self._folders.get(folder, ()):
                yield os.path.join(old, path[len(folder) :].lstrip(b"/"))

    @cached_property
    def _folders(self) -> dict[bytes, set[bytes]]:
        """For each folder, those from which files that git sees have come to it under the same names."""
        found, gone = defaultdict(set), _by_name(self._gone)
        for name, paths in _by_name(self._new).items():
            for before, after in zip(gone.get(name, ()), paths, strict=False):
                old, new = before.split(b"/"), after.split(b"/")
                while old and new and old[-1] == new[-1]:
                    del old[-1], new[-1]
                found[b"/".join(new)].add(b"/".join(old))
        return found

    def _by_content(self, gone: Set[bytes], ignored: Set[bytes]) -> set[bytes]:
        """One copy of each file that was tracked in spite of the rules, or that can't be had again.

        Not of the others: a build's copy of a source that has since been removed looks just the same.
        """
        sizes = {_size(bytes(self._ground.folder), path) for path in gone}
        alike = {path for path in ignored if _size(bytes(self._sheet.path), path) in sizes}
        if not any(map(is_tools, gone)):
            alike = {path for path in alike if not is_tools(path)}
        if not alike:
            return set()
        alike.update(path for path in self._seen if _size(bytes(self._sheet.path), path) in sizes)
        with Folder(self._sheet.path) as folder:
            blobs = {path: File.of(folder.read(path)).blob for path in alike}
        wanted = {self._gone[path].blob for path in gone} & {*blobs.values()}
        if not (wanted := wanted - {blobs[path] for path in alike & self._seen} - {EMPTY_BLOB}):
            return set()
        forced = {self._gone[path].blob for path in self._ground.ignoring().matched(gone)}
        wanted = (wanted & forced) | self._ground.irreplaceable(wanted)
        names = {(self._gone[path].blob, basename(path)) for path in gone}
        copies = sorted(alike - self._seen, key=lambda path: ((blobs[path], basename(path)) in names, path))
        return {*{blobs[path]: path for path in copies if blobs[path] in wanted}.values()}


def _by_name(paths: Iterable[bytes]) -> dict[bytes, list[bytes]]:
    named = defaultdict(list)
    for path in sorted(paths):
        named[basename(path)].append(path)
    return named


def _size(folder: bytes, path: bytes) -> int | None:
    try:
        return os.lstat(folder + b"/" + path).st_size
    except OSError:
        return None
