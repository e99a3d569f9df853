"""What the owner has that the remote lacks, and whether a change carries it along. It all blocks."""

import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from hashlib import sha1
from itertools import islice

from msgspec import Struct

from longwatch.premerge.inspection import additions
from longwatch.text import one_line
from longwatch.texts import Phrase, joined
from longwatch.workspace.folders import ancestors, folders_above
from longwatch.workspace.git import listed, readable
from longwatch.workspace.layers.leftovers import is_tools
from longwatch.workspace.layers.sheets import walk
from longwatch.workspace.layers.tool_folders import tools_among
from longwatch.workspace.repository import Repository
from longwatch.workspace.staging import RAW_CHANGE

_MOST_ASKED = 10  # files that one question names, and so that one yes allows
BY_CHANCE = 40  # bytes of lines that two files may well share
_SMALLEST, _BUILT_ALIKE = (
    20,
    150,
)  # the same for an ignored file as a whole, and for its lines: builds have many
_MOST_WALKED, _MOST_READ, _LARGEST = 2000, 20 * 2**20, 2**20  # entries of each folder; bytes; bytes


class Yours(Struct, frozen=True):
    """What the owner has under the goal's work that the remote lacks."""

    files: Sequence[bytes] = ()  # not committed
    commit: str | None = None  # the newest that is not pushed
    subjects: Sequence[str] = ()

    @property
    def asks(self) -> list[str]:
        files = () if self.too_many else self.files
        return [
            *(f"file:{readable(path)}" for path in files),
            *[f"commits:{self.commit}"] * bool(self.commit),
        ]

    @property
    def too_many(self) -> bool:
        return len(self.files) > _MOST_ASKED

    @property
    def words(self) -> str:
        names = ", ".join(f'"{one_line(subject, 60)}"' for subject in self.subjects[:5])
        return joined(
            "; ",
            [
                Phrase("your uncommitted files {}", listed(self.files)) if self.files else None,
                Phrase("your unpushed commits ({:,}) {}", len(self.subjects), names) if self.commit else None,
            ],
        )


class Added:
    """What is new in the tree `after`. What has only moved since `before` is not."""

    def __init__(self, owner: Repository, before: str, after: str) -> None:
        changes = RAW_CHANGE.findall(owner.reader.run("diff-tree", "-r", "-z", before, after))
        self._blobs = {new for *_, new, _ in changes} - {old for _, _, old, *_ in changes} - {_blob(b"")}
        came, went = (new_lines(owner, *pair).values() for pair in ((before, after), (after, before)))
        self._lines = set[str]().union(*came).difference(*went)

    def holds(self, blob: bytes, lines: set[str], chance: int = BY_CHANCE) -> bool:
        """Whether it has that file, or most of these lines of it and more than `chance` bytes of them."""
        found = sum(map(len, lines & self._lines))
        return blob in self._blobs or (2 * found >= sum(map(len, lines)) and found > chance)


def lines_of(content: bytes) -> set[str]:
    return set(map(str.strip, content.decode(errors="replace").split("\n")))


def new_lines(owner: Repository, before: str, after: str) -> dict[bytes, set[str]]:
    patch = owner.git.run("diff-tree", "-r", "-p", "-U0", "--output-indicator-new=>", before, after)
    return {path: {text.strip() for _, text in lines} for _, path, lines in additions(patch)}


def ignored_roots(owner: Repository) -> list[bytes]:
    """The outermost ignored files and folders, tools and their caches aside."""
    found = owner.filtering.paths("ls-files", "--others", "--ignored", "--exclude-standard", "--directory")
    roots = {path.removesuffix(b"/") for path in found if not is_tools(path)}
    # Git also lists a folder that has nothing but ignored files, beside those.
    aside = {*tools_among(owner.root, roots)}
    inner = roots - folders_above(path.removesuffix(b"/") for path in found)
    return sorted(path for path in inner if aside.isdisjoint((path, *ancestors(path))))


def has_unshared(owner: Repository) -> bool:
    """Whether a check could be lent anything that no checkout has: an ignored file, or an empty folder."""
    untracked = ("ls-files", "--others", "--exclude-standard", "--directory")
    filled = owner.filtering.paths(*untracked, "--no-empty-directory")
    return bool(ignored_roots(owner) or set(owner.filtering.paths(*untracked)).difference(filled))


def copied_ignored(owner: Repository, added: Added, before: float) -> list[bytes]:
    """Among the ignored files of that age: a later one may be a build of the change itself."""
    found, left = [], _MOST_READ
    for path in _small_files(owner, ignored_roots(owner), before):
        with suppress(OSError):
            content = (owner.root / os.fsdecode(path)).read_bytes()
            found += [path] * added.holds(_blob(content), lines_of(content), _BUILT_ALIKE)
            if (left := left - len(content)) < 0:
                break
    return found


def _small_files(owner: Repository, roots: Iterable[bytes], before: float) -> Iterator[bytes]:
    """Those in folders come last."""
    places = {root: owner.root / os.fsdecode(root) for root in roots}
    entries = [(root, place.lstat()) for root, place in places.items() if os.path.lexists(place)]
    for root in [root for root, status in entries if stat.S_ISDIR(status.st_mode)]:
        entries += (
            (root + b"/" + path, each) for path, _, each in islice(walk([places[root]]), _MOST_WALKED)
        )
    for path, status in entries:
        if (
            stat.S_ISREG(status.st_mode)
            and _SMALLEST < status.st_size <= _LARGEST
            and status.st_mtime < before
        ):
            yield path


def _blob(content: bytes) -> bytes:
    return sha1(b"blob %d\0%s" % (len(content), content), usedforsecurity=False).hexdigest().encode()
