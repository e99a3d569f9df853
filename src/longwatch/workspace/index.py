"""A private git index that follows one folder, byte for byte."""

import os
import stat
import time
from collections.abc import Iterable, Sequence
from hashlib import sha256
from pathlib import Path

import msgspec
from msgspec import Struct

from longwatch.errors import Unavailable
from longwatch.workspace.git import Git, locked, write_whole
from longwatch.workspace.objects import EMPTY_TREE, Store
from longwatch.workspace.repository import Repository
from longwatch.workspace.staging import SKIP_JUNK, Survey, update

# A .gitignore that lists itself could otherwise hide new files and leave no trace.
_IGNORE = ("--exclude-per-directory=.gitignore", *SKIP_JUNK, "--exclude=!.gitignore")
_MANY = 500  # more files than this go into one pack, which is four times as quick as a file for each


class Memo(Struct):
    """What the last look at a folder found. It is only a cache: without it the index is built again."""

    folder: bytes
    root: bytes = b""  # where ignore rules start: the folder, or the repository around it
    tree: str = ""
    index: int = 0  # the index file's change time
    rules: list[int] = []  # change times of the files outside the snapshot that decide what is in it
    nested: set[bytes] = set()
    forced: set[bytes] = set()  # tracked by the user, but out of git's sight here: ignored or absent
    watched: dict[bytes, int] = {}  # change times to the nanosecond, where git compares whole seconds


def sweep_indexes(store: Store) -> list[str]:
    """Drop the indexes of folders that are gone, and return the trees that the others hold."""
    trees = []
    for file in store.indexes.glob("*.memo"):
        with locked(file.with_suffix(".guard")):
            memo = _read(file)
            if memo and os.path.isdir(memo.folder):
                trees.append(memo.tree)
            else:
                for suffix in ("", ".memo", ".guard"):
                    file.with_suffix(suffix).unlink(missing_ok=True)
    return trees


class Index:
    """`excludes` are further ignore files. Without `keep_files` the tree names content but stores none."""

    def __init__(
        self, store: Store, folder: Path, excludes: Sequence[Path] = (), *, keep_files: bool = True
    ) -> None:
        self._store = store
        self._folder = folder.resolve()
        self._name = os.fsencode(self._folder)
        self._file = store.indexes / sha256(self._name).hexdigest()[:24]
        self._excludes = excludes
        self._keep_files = keep_files

    def tree(self) -> str:
        memo_file = self._file.with_suffix(".memo")
        with locked(self._store.lock, shared=True), locked(self._file.with_suffix(".guard")):
            self._file.with_suffix(".lock").unlink(missing_ok=True)
            memo = _read(memo_file)
            try:
                memo = self._follow(memo if memo and memo.index == _changed_at(self._file) else None)
            except Unavailable:  # a power cut tore the index, or a file changed while git read it
                memo = self._follow(None)
            memo.index = _changed_at(self._file)
            write_whole(memo_file, msgspec.msgpack.encode(memo), durable=False)
            return memo.tree

    def _follow(self, memo: Memo | None) -> Memo:
        repository = Repository.find(self._folder)
        if memo is None:
            self._file.unlink(missing_ok=True)
            memo = Memo(self._name, self._root(repository))
        rules = self._rules(repository, memo)
        if memo.tree and rules != memo.rules and memo.root != self._root(repository):
            return self._follow(None)
        git = self._store.git.using(
            self._folder, GIT_WORK_TREE=os.fsdecode(memo.root), GIT_INDEX_FILE=self._file
        )
        ignore = [*_IGNORE, *(f"--exclude-from={file}" for file in self._excludes if file.is_file())]

        settled = time.time_ns() - 2 * 10**9
        survey = Survey(git, ignore)
        seen = survey.changed | survey.gone
        hidden = {path for path, at in memo.watched.items() if path not in seen and self._stamp(path) != at}
        memo.watched = {path: at for path, at in memo.watched.items() if at > settled or path in memo.forced}
        self._stage(git, memo, survey.changed | self._inside(hidden), survey.gone | hidden)

        touched = seen | hidden
        if survey.nested - memo.nested:
            memo.nested |= survey.nested
            rules = self._rules(repository, memo)
        if rules != memo.rules or any(path.endswith(b".gitignore") for path in touched):
            memo.rules = rules
            touched |= self._apply_rules(git, ignore, repository, memo)
        if touched or not memo.tree:
            memo.tree = self._write_tree(git, memo)
        return memo

    def _stage(self, git: Git, memo: Memo, changed: set[bytes], gone: set[bytes]) -> None:
        stamps = dict.fromkeys(gone, 0) | {path: self._stamp(path) for path in changed}
        memo.watched |= stamps
        files = {path for path in changed if stamps[path]}
        if len(files) > _MANY and self._keep_files:
            git = git.using(settings={"core.bigFileThreshold": "1"})
        update(git, files, gone | (changed - files), *(() if self._keep_files else ("--info-only",)))

    def _apply_rules(
        self, git: Git, ignore: list[str], repository: Repository | None, memo: Memo
    ) -> set[bytes]:
        """Drop what has become ignored and add what the user tracks. Returns the paths that this touched."""
        tracked = _tracked(repository, self._folder)
        for path in memo.nested:
            root = self._folder / os.fsdecode(path)
            tracked.update(path + name for name in _tracked(Repository.at(root), root))
        ignored = set(git.paths("ls-files", "--cached", "--ignored", *ignore))
        missing = tracked.difference(git.paths("ls-files")) if tracked else set()
        memo.forced = missing | (ignored & tracked)
        memo.watched |= {path: self._stamp(path) for path in memo.forced - memo.watched.keys()}
        self._stage(git, memo, self._inside(missing), ignored - tracked)
        return missing | (ignored - tracked)

    def _write_tree(self, git: Git, memo: Memo) -> str:
        flags: list[str | bytes] = ["--missing-ok"]  # looking for every object costs more than the rest
        if memo.root != self._name:
            if not git.run("ls-files"):
                return EMPTY_TREE
            flags.append(b"--prefix=" + os.path.relpath(self._name, memo.root))
        return git.text("write-tree", *flags)

    def _root(self, repository: Repository | None) -> bytes:
        # A repository that tracks nothing here, such as one for dotfiles, may well ignore all of it.
        if repository and repository.root != self._folder and _tracked(repository, self._folder):
            return os.fsencode(repository.root)
        return self._name

    def _rules(self, repository: Repository | None, memo: Memo) -> list[int]:
        nested = (Repository.at(self._folder / os.fsdecode(path)) for path in sorted(memo.nested))
        files = [each.git_dir / "index" for each in (repository, *nested) if each]
        if repository:
            files += [up / ".gitignore" for up in self._folder.parents if up.is_relative_to(repository.root)]
        return [_changed_at(file) for file in (*files, *self._excludes)]

    def _stamp(self, path: bytes) -> int:
        """The change time, which no program can set; 0 for anything that git can't store."""
        try:
            status = os.lstat(self._name + b"/" + path)
        except (FileNotFoundError, NotADirectoryError):
            return 0
        return status.st_ctime_ns if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode) else 0

    def _inside(self, paths: Iterable[bytes]) -> set[bytes]:
        """Those that no symbolic link leads to."""
        parents = {path: os.path.dirname(os.path.join(self._name, path)) for path in paths}
        return {path for path, parent in parents.items() if os.path.realpath(parent) == parent}


def _tracked(repository: Repository | None, folder: Path) -> set[bytes]:
    if repository is None:
        return set()
    # A broken repository tracks nothing, and must not stop its files from being saved.
    listing = repository.reader.using(folder).attempt("ls-files", "-z", "-t").stdout
    return {entry[2:] for entry in listing.split(b"\0") if entry[:1] in (b"H", b"M")}  # not the sparse ones


def _changed_at(file: Path) -> int:
    return file.stat().st_ctime_ns if file.exists() else 0


def _read(file: Path) -> Memo | None:
    try:
        return msgspec.msgpack.decode(file.read_bytes(), type=Memo)
    except (FileNotFoundError, msgspec.DecodeError):
        return None
