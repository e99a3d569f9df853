"""The owner of a project, who works on in its folder and knows every byte that should be there."""

import hashlib
import os
import stat
from collections.abc import Collection
from pathlib import Path

from acceptance.matrix.projects import Project
from tests.support.repositories import git, write


def _survey(folder: Path) -> dict[str, tuple[int, str]]:
    """The mode and content of everything but `.git`, ignored or not."""
    found = {}
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if name != ".git"]
        for name in (*folders, *files):
            found[os.path.relpath(Path(parent, name), folder)] = _look_at(Path(parent, name))
    return found


def _look_at(path: Path) -> tuple[int, str]:
    mode = path.lstat().st_mode
    if stat.S_ISREG(mode):
        return mode, hashlib.sha256(path.read_bytes()).hexdigest()
    return mode, os.readlink(path) if stat.S_ISLNK(mode) else ""


class Owner:
    def __init__(self, folder: Path, project: Project, *, keeps_own_fix: bool) -> None:
        """Commits the bug. With `keeps_own_fix`, the folder and its build are left passing, and newer."""
        self.folder, self._project = folder, project
        source = folder / project.source
        published, dates = source.read_text(), source.stat()
        source.write_text(published.replace(project.published, project.bug))
        git(folder, "commit", "--all", "-m", "Add a bug")
        if keeps_own_fix:
            source.write_text(published)
            os.utime(source, ns=(dates.st_atime_ns, dates.st_mtime_ns))
        write(folder, {".env": "KEY=first\n", "orders.sqlite": b"\0orders", "ideas.txt": "untracked\n"})
        (folder / ".env").chmod(0o600)
        self._files, self._git = _survey(folder), self._git_state()

    def work(self) -> None:
        """Commits, stages, edits the agent's file and ignored ones, and moves to another branch."""
        source = self._project.source
        self._write({"CHANGES.txt": "committed\n"})
        self._run("add", "CHANGES.txt")
        self._run("commit", "-m", "Note the changes")
        self._write({"staged.txt": "staged\n"})
        self._run("add", "staged.txt")
        self._write({source: f"{self._project.comment}\n{(self.folder / source).read_text()}"})
        self._write({".env": "KEY=second\n", f"{self._project.built}/mine": "ignored\n"})
        self._run("switch", "--create", "side")

    def switch_back(self) -> None:
        self._run("switch", "main")

    def drop_own_fix(self) -> None:
        project = self._project
        text = (self.folder / project.source).read_text()
        self._write({project.source: text.replace(project.published, project.bug)})

    def losses(self, changed: Collection[str] = ()) -> list[str]:
        """What is not as they left it, but for the files that the goal has `changed`."""
        files, state = _survey(self.folder), self._git_state()
        paths = (files.keys() | self._files.keys()) - set(changed)
        lost = sorted(path for path in paths if files.get(path) != self._files.get(path))
        # Applying a branch moves main and its index on.
        kept = ("head", "side", "staged") if changed else state
        return lost + [f"git's {part}" for part in kept if state[part] != self._git[part]]

    def _write(self, files: dict[str, str]) -> None:
        write(self.folder, files)
        self._files |= {name: _look_at(self.folder / name) for name in files}

    def _run(self, *words: str) -> None:
        git(self.folder, *words)
        self._git = self._git_state()

    def _git_state(self) -> dict[str, str]:
        questions = {
            "head": ("symbolic-ref", "HEAD"),
            "main": ("rev-parse", "main"),
            "side": ("branch", "--list", "side", "--format=%(objectname)"),
            "index": ("ls-files", "--stage"),
            "staged": ("diff", "--cached"),
        }
        return {part: git(self.folder, *words) for part, words in questions.items()}
