"""A private git index that follows one folder, byte for byte."""

import os
import stat
from collections.abc import Iterable
from functools import lru_cache, partial
from hashlib import sha256
from pathlib import Path

import msgspec
from msgspec import Struct

from longwatch.abandoning import stop_if_unwanted
from longwatch.errors import Unavailable
from longwatch.workspace.folders import Folder, blob_name, folders_above, settled_before
from longwatch.workspace.git import BIG, Git, locked, write_whole
from longwatch.workspace.glance import MOST_FILES, Glance
from longwatch.workspace.ignoring import (
    EVERYTHING,
    FOLLOW_IGNORE_FILES,
    nested_rules,
    outer_rules,
    tracked_files,
)
from longwatch.workspace.objects import Store
from longwatch.workspace.repository import Repository
from longwatch.workspace.staging import PACKING, Survey, update
from longwatch.workspace.trees import File

_FORMAT = 3
_BATCH = 32 * 2**20  # bytes, with 8 KB for the opening of each file, after which a stop is noticed
_MANY = 500  # more files than this go into one pack, which is four times as quick as a file for each
_ENTRY = 100  # bytes that an index takes for a file, more or less


class Memo(Struct):
    """What the last look at a folder found. It is only a cache: without it the index is built again."""

    folder: bytes
    format: int  # of this record and its index
    folders: set[bytes]  # those that the index has had files in
    tree: str = ""
    index: int = 0  # the index file's change time
    rules: bytes = b""  # a digest of all outside the snapshot that decides what is in it
    nested: set[bytes] = set()
    forced: set[bytes] = set()  # tracked by the user, but out of git's sight here: ignored or absent
    watched: dict[bytes, int] = {}  # change times to the nanosecond, where git compares whole seconds
    big: dict[bytes, int] = {}  # change times of the files that are named here, and not by git


def sweep_indexes(store: Store) -> list[str]:
    """Drop the indexes of folders that are gone, and return the trees that the others hold."""
    trees = []
    for file in store.indexes.glob("*.memo"):
        with locked(file.with_suffix(".guard")):
            memo = _read(file)
            if memo and os.path.isdir(memo.folder):
                trees.append(memo.tree)
            else:
                for suffix in ("", ".memo", ".rules", ".guard"):
                    file.with_suffix(suffix).unlink(missing_ok=True)
    return trees


class Index:
    """Without `rules` it follows the ignore files as they are. Without `keep_files` it stores no content."""

    def __init__(
        self, store: Store, folder: Path, rules: bytes | None = None, *, keep_files: bool = True
    ) -> None:
        self._store = store
        self._folder = folder.resolve()
        self._name = os.fsencode(self._folder)
        self._file = store.indexes / sha256(self._name).hexdigest()[:24]
        self._rules = rules
        self._git = store.git.using(self._folder, GIT_WORK_TREE=self._folder, GIT_INDEX_FILE=self._file)
        self._keep_files = keep_files

    def tree(self) -> str:
        """Big files are named in it, but not stored."""
        try:
            return self._tree()
        except Unavailable:
            self._store.clear_drafts_if_idle()
            raise

    def _tree(self) -> str:
        memo_file = self._file.with_suffix(".memo")
        with locked(self._store.lock, shared=True), locked(self._file.with_suffix(".guard")):
            if (glance := self._glance) and (tree := glance.tree()):
                return tree
            self._file.with_suffix(".lock").unlink(missing_ok=True)
            memo = _read(memo_file)
            try:
                memo = self._follow(memo if memo and memo.index == _changed_at(self._file) else None)
            except Unavailable:  # a power cut tore the index, or a file changed while git read it
                memo = self._follow(None)
            memo.index = _changed_at(self._file)
            write_whole(memo_file, msgspec.msgpack.encode(memo), durable=False)
            if glance:
                is_small = memo.index and self._file.stat().st_size < MOST_FILES * _ENTRY
                glance.start_from(memo.tree if is_small and not (memo.nested or memo.big) else None)
            return memo.tree

    @property
    def _glance(self) -> Glance | None:
        return None if self._rules is None else _glance_at(self._store.era(), self._folder, self._rules)

    def left_out(self) -> list[bytes]:
        """The outermost files and folders that the last tree has nothing of. A folder ends in a slash."""
        with locked(self._file.with_suffix(".guard")):
            if (glance := self._glance) and (ignored := glance.left_out()) is not None:
                return ignored
            return self._git.paths("ls-files", "--others", "--directory")

    def _follow(self, memo: Memo | None) -> Memo:
        if memo is None:
            self._file.unlink(missing_ok=True)
            memo = Memo(self._name, _FORMAT, set())
        git, rules_file = self._git, self._file.with_suffix(".rules")
        outer = outer_rules(self._store, self._folder) if self._rules is None else b""
        follow = FOLLOW_IGNORE_FILES if self._rules is None and outer != EVERYTHING else ()
        ignore = [f"--exclude-from={rules_file}", *follow]
        settled = settled_before()
        # Git names no repository in a folder that the index has files in.
        memo.nested |= {
            path + b"/" for path in memo.folders if os.access(b"%s/%s/.git" % (self._name, path), os.F_OK)
        }
        while True:  # a repository that is found inside brings rules of its own
            text = outer + nested_rules(self._folder, memo.nested) if self._rules is None else self._rules
            rules_file.write_bytes(text)
            rules = sha256(repr((ignore, text, self._tracking(memo))).encode()).digest()
            survey = Survey(git, ignore)
            if survey.nested <= memo.nested:
                break
            memo.nested |= survey.nested
        survey.changed -= {path for path, at in memo.big.items() if self._stamp(path) == at}
        seen = survey.changed | survey.gone
        # What has left the index is git's to find again, or a file that is now ignored would come back.
        held = {path: at for path, at in memo.watched.items() if at or path in memo.forced}
        hidden = {path for path, at in held.items() if path not in seen and self._stamp(path) != at}
        memo.watched = {path: at for path, at in memo.watched.items() if at > settled or path in memo.forced}
        self._stage(git, memo, survey.changed | self._inside(hidden), survey.gone | hidden)

        touched = seen | hidden
        if rules != memo.rules or any(path.endswith(b".gitignore") for path in touched):
            memo.rules = rules
            touched |= self._apply_rules(git, ignore, memo)
        if touched or not memo.tree:
            memo.tree = git.text("write-tree", "--missing-ok")  # looking for every object costs the most
        return memo

    def _stage(self, git: Git, memo: Memo, changed: set[bytes], gone: set[bytes]) -> None:
        found = {path: status for path in sorted(changed) if (status := self._status(path))}
        memo.watched |= dict.fromkeys(gone | changed, 0) | {
            path: each.st_ctime_ns for path, each in found.items()
        }
        memo.folders |= folders_above(found)
        memo.big = {path: at for path, at in memo.big.items() if path not in gone and path not in changed}
        update(git, remove=gone | (changed - found.keys()))
        batch, weight = [], 0
        for path, status in found.items():
            if status.st_size > BIG:
                self._name_big(git, path)
                memo.big[path] = status.st_ctime_ns
                continue
            batch.append(path)
            if (weight := weight + status.st_size + 8192) > _BATCH:
                self._add(git, batch)
                batch, weight = [], 0
                stop_if_unwanted()
        self._add(git, batch)

    def _add(self, git: Git, paths: list[bytes]) -> None:
        if self._keep_files:
            update(git.using(settings=PACKING) if len(paths) > _MANY else git, paths)
        else:
            update(git, paths, (), "--info-only")

    def _name_big(self, git: Git, path: bytes) -> None:
        """Once for each change. Git's hashing is slower, and it reads a file that is new several times."""
        with Folder(self._folder) as folder:
            entry = folder.read(path, partial(blob_name, between_blocks=stop_if_unwanted))
        git.run("update-index", "-z", "--index-info", input=b"%s %s\t%s\0" % (*File.of(entry), path))

    def _apply_rules(self, git: Git, ignore: list[str], memo: Memo) -> set[bytes]:
        """Drop what has become ignored and add what the user tracks. Returns the paths that this touched."""
        tracked = set(tracked_files(self._folder, memo.nested))
        ignored = set(git.paths("ls-files", "--cached", "--ignored", *ignore))
        missing = tracked.difference(git.paths("ls-files")) if tracked else set()
        memo.forced = missing | (ignored & tracked)
        memo.watched |= {path: self._stamp(path) for path in memo.forced - memo.watched.keys()}
        self._stage(git, memo, self._inside(missing), ignored - tracked)
        return missing | (ignored - tracked)

    def _tracking(self, memo: Memo) -> list[object]:
        """Changes whenever the set of tracked files may have."""
        nested = (Repository.at(self._folder / os.fsdecode(path)) for path in sorted(memo.nested))
        return [each.index_version() for each in (Repository.find(self._folder), *nested) if each]

    def _status(self, path: bytes) -> os.stat_result | None:
        """None for anything that git can't store."""
        try:
            status = os.lstat(self._name + b"/" + path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        return status if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode) else None

    def _stamp(self, path: bytes) -> int:
        """The change time, which no program can set, or 0."""
        return status.st_ctime_ns if (status := self._status(path)) else 0

    def _inside(self, paths: Iterable[bytes]) -> set[bytes]:
        """Those that no symbolic link leads to."""
        parents = {path: os.path.dirname(os.path.join(self._name, path)) for path in paths}
        return {path for path, parent in parents.items() if os.path.realpath(parent) == parent}


@lru_cache(16)
def _glance_at(era: tuple[Path, int], folder: Path, rules: bytes) -> Glance:
    return Glance(Store(era[0]), folder, rules)


def _changed_at(file: Path) -> int:
    return file.stat().st_ctime_ns if file.exists() else 0


def _read(file: Path) -> Memo | None:
    try:
        return msgspec.msgpack.decode(file.read_bytes(), type=Memo)
    except (FileNotFoundError, msgspec.DecodeError):
        return None
