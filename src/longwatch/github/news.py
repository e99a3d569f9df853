"""One look at an open pull request, which may begin a round. It calls no model."""

import time
from pathlib import Path

from longwatch.core.base.lookup import known
from longwatch.core.base.model import Goal
from longwatch.core.base.pull_parts import Ci
from longwatch.core.github import asks, pulls
from longwatch.core.github.asks import Ask
from longwatch.github import ci
from longwatch.github.api.models import Pull
from longwatch.github.comments import new_comments
from longwatch.github.publishing import fetch_both, take_note, wind_up
from longwatch.github.site import Site
from longwatch.github.targets import reach
from longwatch.operations.pulls.composing import footing_for
from longwatch.tasks import on_thread
from longwatch.workspace import transplants
from longwatch.workspace.repository import Repository

_PATIENCE = 600  # seconds that a failure waits for the rest of CI, and for the same check on the base
_MOST_LOGS = 5


class Watcher:
    def __init__(self, site: Site) -> None:
        self._site, self._store = site, site.store
        self._failing: dict[str, tuple[str, float]] = {}  # by goal: a commit, and since when
        self._fetched: set[str] = set()

    async def look(self, goal: Goal) -> bool:
        """The caller holds the goal's lock. False if GitHub is behind, so that another look is needed."""
        site, store, pull = self._site, self._store, known(goal.pull)
        account = site.account(known(pull.host))
        found = await account.api.pull(known(pull.repo), known(pull.number))
        goal = await take_note(site, goal, found)
        if (pull := known(goal.pull)).ended:
            self._failing.pop(goal.id, None)
            await wind_up(site, goal)
            return True
        if found.head.sha != pull.head or not await self._has_head(goal):
            goal, _ = await self._take_in(goal)
        state, failed = await self._ci(goal)
        if state != known(goal.pull).ci:
            goal = await store.awrite(pulls.record_ci, goal.id, state)
        if not pulls.is_idle(goal):
            return True
        repo, head = known(pull.repo), known(known(goal.pull).head)
        seen = await store.aread(asks.seen, goal.id)
        wanted, ignored = await new_comments(account, repo, found.number, seen)
        if ignored:
            await store.awrite(asks.pass_over, goal.id, ignored)
            seen.update(ignored)
        unseen = {key: run for run in failed if (key := run.key(head)) not in seen}
        for count, (key, run) in enumerate(unseen.items()):
            run = run if count < _MOST_LOGS else ci.Run(run.name, run.state)
            wanted.append(Ask("ci", key, await ci.describe(account, repo, run)))
        at_fork = await ci.runs_of(account, repo, known(known(goal.pull).fork)) if unseen else []
        behind = bool(ci.names(at_fork, "failed") & ci.names(unseen.values(), "failed"))
        await self._begin_round(goal, found, wanted, seen, behind)
        return found.head.sha == head

    async def _has_head(self, goal: Goal) -> bool:
        """A new clone, or another machine's, lacks it."""
        if goal.id not in self._fetched:
            owner = await on_thread(Repository.require, Path(known(goal.dir)))
            if await on_thread(owner.resolve, known(known(goal.pull).head)):
                self._fetched.add(goal.id)
        return goal.id in self._fetched

    async def _take_in(self, goal: Goal) -> tuple[Goal, str]:
        """Fetch others' pushes. Also gives the base's commit."""
        pull = known(goal.pull)
        remotes = await reach(self._site, Path(known(goal.dir)), pull)
        base, head = await fetch_both(goal, remotes, known(pull.branch))
        if head and head != pull.head:
            fork = await on_thread(transplants.merge_base, remotes.owner, base, head)
            goal = await self._store.awrite(pulls.amend, goal.id, head=head, fork=fork)
        return goal, base

    async def _ci(self, goal: Goal) -> tuple[Ci, list[ci.Run]]:
        """How CI stands, and the failures that are the goal's to mend now."""
        pull = known(goal.pull)
        account, repo, head = self._site.account(known(pull.host)), known(pull.repo), known(pull.head)
        runs = await ci.runs_of(account, repo, head)
        if not (failed := [run for run in runs if run.state == "failed"]):
            return ci.standing(runs), []
        on_base = await ci.runs_of(account, repo, (await account.api.branch(repo, known(pull.base))).sha)
        if not (own := [run for run in failed if run.name not in ci.names(on_base, "failed")]):
            return "failed_on_base", []
        if self._failing.get(goal.id, ("", 0))[0] != head:
            self._failing[goal.id] = head, time.monotonic()
        undecided = ci.names(runs, "pending") or ci.names(on_base, "pending") & ci.names(own, "failed")
        return "failed", [] if undecided and time.monotonic() < self._failing[goal.id][1] + _PATIENCE else own

    async def _begin_round(
        self, goal: Goal, found: Pull, wanted: list[Ask], seen: set[str], behind: bool
    ) -> None:
        """`behind` says that the base has since mended a check that fails here."""
        pull, base = known(goal.pull), known(known(goal.pull).fork)
        if clashes := found.mergeable is False and found.head.sha == pull.head:
            api = self._site.account(known(pull.host)).api
            tip = (await api.branch(known(pull.repo), known(pull.base))).sha
            clashes = (key := f"conflict/{pull.head}/{tip}") not in seen
        if not (wanted or clashes):
            return
        owner, conflicts = await on_thread(Repository.require, Path(known(goal.dir))), list[bytes]()
        if merges := clashes or behind:
            goal, base = await self._take_in(goal)
            tree, conflicts = await on_thread(transplants.merge, owner, known(known(goal.pull).head), [base])
            text = "The base has moved on, and this branch conflicted with it. Resolve that."
            wanted = [Ask("conflict", key, text) if clashes else asks.caught_up(goal), *wanted]
        head = known(known(goal.pull).head)
        footing = await on_thread(
            footing_for, goal, base, tree if merges else head, head, [base] * merges, conflicts
        )
        await self._store.awrite(asks.begin_round, goal, wanted, footing, self._site.settings.github.rounds)
