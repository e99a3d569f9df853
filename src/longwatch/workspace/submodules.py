"""Filling a worktree's submodules at their recorded commits, from the owner's own copies.

Nothing is fetched and no `.gitmodules` is read. Each gets a `.git` with that one commit, for the agent's and
the build's git. longwatch never reads it: it keeps an index of its own.
"""

import os
import shutil
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

from longwatch.workspace.checkouts import delete
from longwatch.workspace.git import Git
from longwatch.workspace.ignoring import SKIP_TOOLS
from longwatch.workspace.repository import Repository
from longwatch.workspace.staging import SUBMODULE

_Module = tuple[bytes, str, Repository | None]  # its path, its commit and the repository that has it


class Submodules:
    """Those of the worktree at `root`. `indexes` is a folder that no agent can reach."""

    def __init__(self, owner: Repository, root: Path, indexes: Path) -> None:
        self._owner, self._root, self._indexes = owner, root.resolve(), indexes

    def fill(self, commit: str) -> None:
        """Bring each to what this commit records. One that is there already keeps any edits."""
        for path, wanted, source in self._modules(self._owner, commit):
            if source and self._is_folder(path) and not self._is_filled(path, wanted):
                git, index = self._git(source, path), self._index(path)
                self._indexes.mkdir(parents=True, exist_ok=True)
                git.run("read-tree", "--reset", "-u", wanted)
                self._give_history(source, path, wanted)
                index.with_suffix(".commit").write_text(wanted)

    def drop_removed(self, before: str, after: str) -> None:
        """Git leaves the files of a submodule that a commit removes, and they would look like new work."""
        if leaving := (had := self.paths(before)) and had - self.paths(after):
            edited = self.edited(before)
            for path in leaving:
                if self._is_folder(path) and not any(
                    (each + b"/").startswith(path + b"/") for each in edited
                ):
                    delete(self._place(path))

    def paths(self, commit: str) -> set[bytes]:
        return {path for path, *_ in self._modules(self._owner, commit)}

    def unfilled(self, commit: str) -> list[bytes]:
        return [path for path, _, source in self._modules(self._owner, commit) if source is None]

    def edited(self, commit: str) -> list[bytes]:
        """What was changed inside them, which no commit of the worktree's can hold."""
        found: list[bytes] = []
        for path, wanted, source in self._modules(self._owner, commit):
            if not self._is_folder(path) or not any(self._place(path).iterdir()):
                continue
            if source is None or not self._is_filled(path, wanted):
                found.append(path)
                continue
            git = self._git(source, path)
            git.attempt("update-index", "-q", "--ignore-submodules", "--refresh")
            names = git.paths("diff-files", "--name-only", "--ignore-submodules")
            names += git.paths("ls-files", "--others", "--exclude-standard", *SKIP_TOOLS)
            found += (path + b"/" + name for name in names)
        return found

    def _modules(self, parent: Repository, commit: str, prefix: bytes = b"") -> Iterator[_Module]:
        for entry in parent.reader.paths("ls-tree", "-r", "-d", "--full-tree", commit):
            if entry.startswith(SUBMODULE):
                about, _, path = entry.partition(b"\t")
                wanted = about.split()[2].decode()
                source = next((each for each in self._sources(prefix + path) if each.resolve(wanted)), None)
                yield prefix + path, wanted, source
                if source:
                    yield from self._modules(source, wanted, prefix + path + b"/")

    def _sources(self, path: bytes) -> Iterator[Repository]:
        """The owner's checkout of it, and then those that git keeps for other branches."""
        place = self._owner.root / os.fsdecode(path)
        if checkout := Repository.at(place, self._owner.root):
            yield checkout
        for top in dict.fromkeys((self._owner.git_dir, self._owner.common)):
            for folder, inner, files in os.walk(top / "modules"):
                if "HEAD" in files and "objects" in inner:
                    inner[:] = ["modules"] if "modules" in inner else []
                    yield Repository(self._owner.root, Path(folder))

    def _place(self, path: bytes) -> Path:
        return self._root / os.fsdecode(path)

    def _is_folder(self, path: bytes) -> bool:
        """And no link leads to it."""
        return self._place(path).is_dir() and self._place(path).resolve() == self._place(path)

    def _is_filled(self, path: bytes, commit: str) -> bool:
        mark = self._index(path).with_suffix(".commit")
        return mark.exists() and mark.read_text() == commit and any(self._place(path).iterdir())

    def _index(self, path: bytes) -> Path:
        return self._indexes / sha256(path).hexdigest()[:24]

    def _git(self, source: Repository, path: bytes) -> Git:
        place, index = self._place(path), self._index(path)
        index.with_suffix(".lock").unlink(missing_ok=True)
        settings = {"core.sparseCheckout": "false"}
        # A turn can create a repository in a subfolder, with settings of its choice, but not in `.git`.
        owners = self._owner.common.resolve()
        trusted = all(folder.resolve().is_relative_to(owners) for folder in (source.git_dir, source.common))
        git = source.filtering if trusted else source.git
        return git.using(place, settings, GIT_WORK_TREE=place, GIT_INDEX_FILE=index)

    def _give_history(self, source: Repository, path: bytes, commit: str) -> None:
        """Built beside the worktree, out of the agent's reach, and with objects of its own."""
        with TemporaryDirectory(dir=self._root.parent) as scratch:
            git, own = Git(Path(scratch)), Path(scratch, ".git")
            git.run("init", "--template=", f"--object-format={'sha1' if len(commit) == 40 else 'sha256'}")
            (own / "HEAD").write_text(f"{commit}\n")
            (own / "shallow").write_text(f"{commit}\n")
            (own / "objects/info/alternates").write_bytes(bytes(source.common / "objects") + b"\n")
            git.run("pack-objects", "-q", "--revs", "--window=0", own / "objects/pack/pack", input=b"HEAD\n")
            (own / "objects/info/alternates").unlink()
            shutil.copy2(self._index(path), own / "index")
            delete(self._place(path) / ".git")
            own.rename(self._place(path) / ".git")
