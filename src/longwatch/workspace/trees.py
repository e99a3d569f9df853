"""The snapshot store's contents: saving files, and comparing and merging what was saved.

A git tree knows no empty folder, no owner and only one bit of a mode. Where those matter, a snapshot is a
commit of its tree whose message lists them. Git takes either wherever it wants a tree.
"""

import io
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from longwatch.errors import NotFound
from longwatch.workspace.folders import Entry
from longwatch.workspace.git import locked
from longwatch.workspace.listings import Listings, listings_of
from longwatch.workspace.objects import EMPTY_TREE, Store
from longwatch.workspace.staging import ABSENT

Span = tuple[str, str]  # the snapshots before and after one change
LINK, PLAIN, EXECUTABLE = b"120000", b"100644", b"100755"
_COMMIT = b"tree %s\nauthor longwatch <> 0 +0000\ncommitter longwatch <> 0 +0000\n\n%s\n"


class File(NamedTuple):
    """A file or link as git knows it."""

    mode: bytes
    blob: bytes

    @classmethod
    def of(cls, entry: Entry | None) -> "File":
        if entry is None or not entry.blob:
            return NONE
        return cls(
            LINK if stat.S_ISLNK(entry.mode) else EXECUTABLE if entry.mode & 0o100 else PLAIN, entry.blob
        )


NONE = File(ABSENT, b"0" * 40)
Edit = tuple[File, File]
Compared = list[tuple[bytes, File, File]]
_compared: dict[tuple[object, Span], Compared] = {}  # by the store's era; a name fixes a snapshot's content
_listed: dict[object, tuple[str, dict[bytes, File]]] = {}
_MOST_REMEMBERED = 10_000  # spans and their files, about 5 MB


class Change(Struct, frozen=True):
    """What a run of spans did."""

    edits: dict[bytes, list[Edit]]
    # The first and last modes and owners of files and folders, where the snapshots have them.
    details: dict[bytes, tuple[Entry | None, Entry | None]]


class Trees:
    def __init__(self, store: Store) -> None:
        self.store = store
        self._git = store.git

    def describe(self, entries: Mapping[bytes, Entry]) -> str:
        """A snapshot of entries whose content is stored already."""
        tree = self.write({path: File.of(entry) for path, entry in entries.items()})
        if not entries:
            return tree
        details = {path.decode("latin-1"): replace(entries[path], blob=b"") for path in sorted(entries)}
        commit = _COMMIT % (tree.encode(), msgspec.json.encode(details))
        return self.store.add(io.BytesIO(commit), b"commit").decode()

    def described(self, snapshot: str) -> dict[bytes, Entry]:
        """The files and links that `describe` was given."""
        modes = self.details([snapshot])[snapshot]
        return {path: replace(modes[path], blob=file.blob) for path, file in self.files(snapshot).items()}

    def write(self, files: Mapping[bytes, File], base: str = EMPTY_TREE) -> str:
        """The snapshot `base` with these files, of which NONE removes one."""
        items = {path: None if file == NONE else file for path, file in files.items()}
        with locked(self.store.lock, shared=True), listings_of(self.store) as listings:
            return listings.write(base.encode(), items).decode()

    def files(self, snapshot: str) -> dict[bytes, File]:
        """The last answer is kept: in a large project it is far quicker to amend than to read again."""
        era = self.store.era()
        with listings_of(self.store) as listings:
            files = None
            if last := _listed.get(era):
                with suppress(NotFound):  # that one may have been read just as it was being pruned
                    amended = last[1] | {path: new for path, _, new in _compare(listings, last[0], snapshot)}
                    files = {path: file for path, file in amended.items() if file is not NONE}
            if files is None:
                files = {path: File(*item) for path, item in listings.files(snapshot.encode())}
        _listed.clear()
        _listed[era] = snapshot, files
        return files.copy()

    def for_showing(self, edits: Mapping[bytes, Edit]) -> Span:
        """Both sides as trees that git can diff: a few binary bytes stand in for each big file."""
        big = self.store.big({file.blob for edit in edits.values() for file in edit if file != NONE})
        with locked(self.store.lock, shared=True):
            stand_ins = {blob: self.store.add(io.BytesIO(b"\0" + blob)) for blob in big}
            before, after = (
                self.write(
                    {
                        path: File(edit[side].mode, stand_ins.get(edit[side].blob, edit[side].blob))
                        for path, edit in edits.items()
                    }
                )
                for side in (0, 1)
            )
        return before, after

    def compare(self, before: str, after: str) -> Compared:
        with listings_of(self.store) as listings:
            return _compare(listings, before, after)

    def _compare_all(self, spans: Sequence[Span]) -> Iterator[tuple[bytes, File, File]]:
        """`compare` for each in order. Each turn of a goal asks about all the earlier ones again."""
        if len(_compared) + sum(map(len, list(_compared.values()))) > _MOST_REMEMBERED:
            _compared.clear()
        era = self.store.era()
        with listings_of(self.store) as listings:
            for span in spans:
                if (found := _compared.get(key := (era, span))) is None:
                    found = _compared[key] = _compare(listings, *span)
                yield from found

    def edits(self, spans: Sequence[Span]) -> dict[bytes, list[Edit]]:
        """Each file's edits in order. Those with nobody else's in between count as one."""
        joined: list[Span] = []
        for before, after in spans:
            joined.append((joined.pop()[0] if joined and joined[-1][1] == before else before, after))
        edits: dict[bytes, list[Edit]] = {}
        for path, old, new in self._compare_all([span for span in joined if span[0] != span[1]]):
            own = edits.setdefault(path, [])
            own.append((own.pop()[0] if own and own[-1][1] == old else old, new))
        return edits

    def change(self, spans: Sequence[Span]) -> Change:
        change, known = Change(self.edits(spans), {}), self.details({name for span in spans for name in span})
        for before, after in spans:
            old, new = known.get(before, {}), known.get(after, {})
            for path in old.keys() | new.keys():
                first, last = change.details.get(path, (old.get(path),) * 2)
                # A mode or an owner that was set between two spans is not theirs to change.
                is_others = last != old.get(path) and last and last.holds_same(new.get(path))
                change.details[path] = first, last if is_others else new.get(path)
        return change

    def details(self, snapshots: Iterable[str]) -> dict[str, dict[bytes, Entry]]:
        """The modes and owners in those of the snapshots that have any."""
        names = "".join(f"{name}\n" for name in snapshots).encode()
        kinds = self._git.run("cat-file", "--batch-check=%(objecttype) %(objectname)", input=names)
        found = {}
        with self.store.reader() as copy:
            for kind, _, name in (line.partition(b" ") for line in kinds.splitlines()):
                if kind == b"commit":
                    copy(name, commit := io.BytesIO())
                    listed = msgspec.json.decode(commit.getvalue().splitlines()[-1], type=dict[str, Entry])
                    found[name.decode()] = {path.encode("latin-1"): entry for path, entry in listed.items()}
        return found

    def replay(self, file: File, edits: Sequence[Edit]) -> File | None:
        """`file` with these edits, or None if they conflict with how it differs from their base.

        Edits that end where they began may pass through a version of somebody else's. That is then kept.
        """
        if (is_there := file == edits[-1][1]) and file != edits[0][0]:
            return file
        for old, new in edits:
            if (merged := self.merge(old, file, new)) is None:
                return file if is_there else None
            file = merged
        return file

    def merge(self, base: File, ours: File, theirs: File) -> File | None:
        """`ours` with the change from `base` to `theirs`, or None if they conflict."""
        if ours in (base, theirs):
            return theirs
        if base == theirs:
            return ours
        if not all(file.mode in (PLAIN, EXECUTABLE) for file in (base, ours, theirs)):
            return None
        mode = theirs.mode if ours.mode == base.mode else ours.mode
        if ours.blob in (base.blob, theirs.blob):
            return File(mode, theirs.blob)
        if theirs.blob == base.blob:
            return File(mode, ours.blob)
        if self.store.big([base.blob, ours.blob, theirs.blob]):
            return None
        with self.store.scratch() as scratch, self.store.reader() as copy:
            names = [scratch / name for name in ("ours", "base", "theirs")]
            for name, file in zip(names, (ours, base, theirs), strict=True):
                with name.open("wb") as target:
                    copy(file.blob, target)
            merged = self._git.attempt("merge-file", "--stdout", *names)
            return None if merged.returncode else File(mode, self.store.add(io.BytesIO(merged.stdout)))


def _compare(listings: Listings, before: str, after: str) -> Compared:
    return [
        (path, File(*old) if old else NONE, File(*new) if new else NONE)
        for path, old, new in listings.compare(before.encode(), after.encode())
    ]
