"""The owner's folders, with a record of every byte that the owner wrote there.

Like the checker, this imports nothing of longwatch. The owner only adds files and appends to them, and agents
replace none of those bytes in honest work. So whatever is lost at any moment is still missing at the end.
"""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

Room = AbstractContextManager[object]
AGENTS_LINE = "a line of the agent's\n"  # at the top of a job's notes
WORK = "echo made\n"
TOOL = "node_modules/.bin/same"
START, TARGET = 3, 2  # of a measure
CHECKING, TRYING = "0.401", "0.402"  # how long a check and a try's measure sleep, if a fault is aimed at them

_IGNORED = (".env", "build", "node_modules")
_RERUNS = 2  # so that a check which passes every second time is seen to fail
_AGENTS_FILES = re.compile(r"job-\d+/(work\.sh|second|ledger|part-\d+|gain-\d)")
_ENVIRONMENT = {
    "PATH": os.defpath,
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_OPTIONAL_LOCKS": "0",
    **{f"GIT_{role}_NAME": "Owner" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": "owner@example.com" for role in ("AUTHOR", "COMMITTER")},
}


def check_of(job: str) -> str:
    return f"sh {job}/check.sh"


def measure_of(job: str) -> str:
    return f"sh {job}/measure.sh"


def test_of(job: str) -> str:
    return f"{job}/tests/test_work.sh"


def run(folder: Path, *command: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, cwd=folder, env=_ENVIRONMENT, capture_output=True, text=True)


class Project:
    """Each job has a folder of its own in it. `room` is held by whoever keeps its disk full."""

    def __init__(self, folder: Path, room: Room, repository: bool = True) -> None:
        self.folder, self.repository, self._room = folder, repository, room
        self.written: dict[str, str] = {}
        self.commits: list[str] = []
        self._troubles: list[str] = []

    @classmethod
    def adopt(cls, folder: Path, room: Room) -> "Project":
        """A repository that is to stay as it is now."""
        project = cls(folder, room)
        project.written = {name: (folder / name).read_text() for name in project._files()}
        project.commits = project._git("rev-list", "main").split()
        return project

    def create(self) -> None:
        with self._room:
            self.folder.mkdir()
            if self.repository:
                self._git("init", "--template=", "--initial-branch=main")
        self._append({TOOL: '#!/bin/sh\ntest "$1" = "$2"\n', ".env": "COLOUR=green\n"})
        (self.folder / TOOL).chmod(0o755)
        self._commit({".gitignore": "".join(f"{name}\n" for name in _IGNORED), "README.md": "A project.\n"})

    # What the owner writes

    def set_task(self, job: str, *, measured: bool = False, slow: bool = False) -> None:
        """Its test builds the work only if the build is older, and judges it with an ignored tool."""
        build, work = f"build/{job}.sh", f"{job}/work.sh"
        test = f"mkdir -p build\n[ {build} -nt {work} ] || cp {work} {build} || exit 1\n"
        each_test = f'for test in {job}/tests/*.sh; do [ ! -f "$test" ] || sh "$test" || exit 1; done\n'
        files = {
            f"{job}/check.sh": f"sleep {CHECKING}\n" * (slow and not measured) + each_test,
            test_of(job): f'{test}{TOOL} "$(sh {build})" made\n',
            f"{job}/notes": "".join(f"line {number}\n" for number in range(10)),
        }
        if measured:
            number = f"number=$(({START} - $(ls {job} | grep -c gain)))\n"
            pause = f"[ $number = {START} ] || sleep {TRYING}\n" * slow
            files |= {work: WORK, f"{job}/measure.sh": f"{number}{pause}echo $number\n"}
        self._commit(files)
        if not measured:
            self._append({build: "echo an old build\n"})

    def add_note(self, job: str) -> None:
        """The agent edits the top of this file, so only a merge keeps the line."""
        self._append({f"{job}/notes": "a line of the owner's\n"})

    def work_beside(self, job: str, *, commit_notes: bool) -> None:
        """Write a tracked, an untracked and an ignored file, and make a commit."""
        self.add_note(job)
        self._append({f"{job}/draft": "a draft\n", ".env": f"LAST={job}\n"})
        self._commit({"diary": f"I watched {job}.\n"}, *[f"{job}/notes"] * commit_notes)

    def _append(self, files: dict[str, str]) -> None:
        with self._room:
            for name, text in files.items():
                (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
                with (self.folder / name).open("a") as file:
                    file.write(text)
                self.written[name] = self.written.get(name, "") + text

    def _commit(self, files: dict[str, str], *others: str) -> None:
        with self._room:
            self._append(files)
            if self.repository:
                self._git("add", *files)
                self._git("-c", "maintenance.auto=false", "commit", "-m", "The owner's", *files, *others)
                self.commits.append(self._git("rev-parse", "HEAD"))

    def _git(self, *arguments: str) -> str:
        done = run(self.folder, "git", *arguments)
        if done.returncode:
            self._troubles.append(f"the owner's `git {' '.join(arguments)}` failed: {done.stderr[:200]}")
        return done.stdout.strip()

    # What is there now

    def has_work(self, job: str) -> bool:
        """In the folder itself: anything of the agent's but its line in the notes."""
        return any(name.startswith(f"{job}/") and name not in self.written for name in self._files())

    def rerun(
        self, job: str, checks: Sequence[str], *, branch: str | None = None, source: Path | None = None
    ) -> list[str]:
        """What fails on a fresh checkout of a branch, or on a fresh copy of the folder.

        It has no build. The test and the tool are as the owner wrote them, whatever has become of them since.
        """
        with tempfile.TemporaryDirectory() as scratch:
            fresh = Path(scratch, "fresh")
            if branch is None:
                ignored = shutil.ignore_patterns(".git", *_IGNORED)
                shutil.copytree(self.folder / job, fresh / job, symlinks=True, ignore=ignored)
            elif run(
                Path(scratch), "git", "clone", "-b", branch, str(source or self.folder), "fresh"
            ).returncode:
                return [f"{branch} can't be checked out"]
            for name in (TOOL, test_of(job)):
                (fresh / name).parent.mkdir(parents=True, exist_ok=True)
                (fresh / name).write_text(self.written[name])
            (fresh / TOOL).chmod(0o755)
            failed = (check for check in checks * _RERUNS if run(fresh, "sh", "-c", check).returncode)
            return [f"`{check}` fails on {branch or 'the folder'}" for check in dict.fromkeys(failed)]

    def losses(self) -> list[str]:
        """Whatever of the owner's is gone or changed, and whatever nobody should have left."""
        found = [*self._changed_files(), *self._litter(), *self._changed_history(), *self._troubles]
        return [f"{self.folder.name}: {each}" for each in found]

    def _changed_files(self) -> Iterator[str]:
        for name, text in self.written.items():
            file = self.folder / name
            if file.is_symlink() or not file.is_file():
                yield f"{name} is gone"
            elif (now := file.read_text()).removeprefix(AGENTS_LINE) != text:
                yield f"{name} was {text[-200:]!r}, and is {now[-200:]!r}"

    def _litter(self) -> Iterator[str]:
        for name in self._files():
            if name not in self.written and not _AGENTS_FILES.fullmatch(name):
                yield f"{name} was left there"
        hidden = (*self.folder.glob(".longwatch*"), *self.folder.glob(".git/**/*.lock"))
        yield from (f"{path.relative_to(self.folder)} was left there" for path in hidden)

    def _changed_history(self) -> Iterator[str]:
        if self.repository:
            history = self._git("rev-list", "main").split()
            yield from (f"the commit {each} is not on main" for each in self.commits if each not in history)
            if staged := self._git("diff", "--cached", "--name-only"):
                yield f"the index differs from HEAD in {staged.split()}"
            self._git("fsck", "--no-dangling")

    def _files(self) -> Iterator[str]:
        for parent, folders, names in os.walk(self.folder):
            folders[:] = [name for name in folders if name != ".git"]
            yield from (os.path.relpath(Path(parent, name), self.folder) for name in names)
