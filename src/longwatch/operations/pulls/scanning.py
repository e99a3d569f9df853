"""What may leave this machine: premerge's scan, which here knows the token, paths and `.env` files too."""

import re
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path

from msgspec.structs import replace

from longwatch import deferred
from longwatch.core.base.lookup import known
from longwatch.core.base.model import Goal
from longwatch.core.goals.spans import Span
from longwatch.errors import NotFound
from longwatch.home import Home
from longwatch.operations.changes import closed_spans
from longwatch.operations.project_file import trusted_project
from longwatch.premerge.inspection import Inspection, redacted
from longwatch.premerge.library import Library, library_apart
from longwatch.premerge.report import Finding
from longwatch.premerge.scanner import Scanner
from longwatch.tasks import on_thread
from longwatch.workspace.env_files import env_secrets
from longwatch.workspace.project import PROJECT_FILE
from longwatch.workspace.repository import Repository
from longwatch.workspace.snapshots import Snapshots

_STYLE = ("whitespace", "sign-off")  # the project's own checks may mind these, but they leak nothing


def wrote_project_file(home: Home, goal: Goal, spans: Sequence[Span]) -> bool:
    """Whether work in place may have changed `longwatch.toml` in the owner's folder."""
    if goal.worktree or not goal.start or goal.start.pinned:
        return False
    snapshots = Snapshots(home, Path(known(goal.dir)))
    try:
        written = snapshots.net(closed_spans(snapshots, list(spans)))
    except NotFound:  # pruned
        return True
    return PROJECT_FILE.encode() in written or (snapshots.folder / PROJECT_FILE).is_symlink()


class Censor:
    """It blocks. Call `pulls.pin_project` first, where a turn may have written the scan's settings."""

    def __init__(self, home: Home, goal: Goal, token: str, library: Library) -> None:
        self._owner = Repository.require(Path(known(goal.dir)))
        # A folder such as /app or /root is the same on everyone's machine.
        folders = [str(each) for each in (self._owner.root, Path.home()) if len(each.parts) > 2]
        own = {"local-path": "|".join(rf"(?<![\w.]){re.escape(each)}(?![\w-])" for each in folders)}
        own["credential:github"] = re.escape(token) if len(token) > 7 else ""
        in_env = env_secrets(self._owner.root, self._owner.reader)
        self._secrets = {f"env-{name}": sorted(values) for name, values in in_env.items()}
        own |= {rule: "|".join(map(re.escape, values)) for rule, values in self._secrets.items()}
        scan = trusted_project(goal, lambda: False).scan
        self._scan = replace(
            scan, patterns=scan.patterns | {name: rule for name, rule in own.items() if rule}
        )
        self._scanner = Scanner(home, self._scan, library)

    def redact(self, text: str) -> str:
        return self._scanner.redact(text)

    def findings(self, base: str, ground: str, tree: str, commits: tuple[str, ...]) -> list[Finding]:
        """In what `tree` adds to `ground`, and in those of `commits` that `base` lacks."""
        inspection = Inspection(self._owner.git, self._scanner, self._scan, base, new_allowances=False)
        inspection.files(ground, tree)
        for commit in commits:
            inspection.commits(commit)
        rules = {each.rule for each in inspection.findings}
        harmless = {*_STYLE, *(rule for rule in rules & self._secrets.keys() if self._is_sample(rule, base))}
        found = (each for each in inspection.findings if each.reason is None and each.rule not in harmless)
        return [redacted(each, self._scanner) for each in found]

    def _is_sample(self, rule: str, base: str) -> bool:
        """A value that the base has already, as in its `.env.example`, is no secret."""
        search = ("grep", "--quiet", "--fixed-strings", "-f", "-", base)
        return not any(
            self._owner.git.attempt(*search, input=each.encode()).returncode for each in self._secrets[rule]
        )


@asynccontextmanager
async def open_censor(home: Home, goal: Goal, token: str) -> AsyncIterator[Censor]:
    """Its library loads in a child process, while the caller goes on."""
    await deferred.aadd("scanner")
    child = ExitStack()
    try:
        yield await on_thread(Censor, home, goal, token, child.enter_context(library_apart(home)))
    finally:
        await on_thread(child.close)
