"""Keeping every followed pull request and added repository of this machine going."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from typing import Any, NoReturn

from longwatch.core.base.lookup import get, known
from longwatch.core.base.model import Goal
from longwatch.core.github import pulls, repos
from longwatch.core.github.repos import Repo
from longwatch.errors import Code, LongwatchError
from longwatch.github.api.errors import GitHubError, Kind
from longwatch.github.api.models import Comment, ListedPull, ReviewComment
from longwatch.github.intake import Intake
from longwatch.github.news import Watcher
from longwatch.github.progress import show_progress
from longwatch.github.publishing import publish, pull_lock
from longwatch.github.rota import Rota
from longwatch.github.site import Site
from longwatch.store.feed import Feed
from longwatch.store.kinds import EventKind
from longwatch.tasks import OwnedTasks, background, log_failure, wait_at_most
from longwatch.workspace.git import try_lock

_OF_A_GOAL = ("goal.", "pull.", "gate.", EventKind.TURN_ENDED)
_OF_ALL = ("github.", "workspace.")
_MOST_NAMED = 20  # goals that are read again by name; with more, all are
_FEW = 10  # pull requests in a repository, all of which each poll looks at
# Among more, those that it looks at although its lists show no news. Any push in the repository changes the
# ETag of every pull request, so in a busy one each such look counts against the rate limit.
_SPARE_LOOKS = 4
_AT_ONCE = 4  # goals whose commits are checked
_QUIET = 300  # seconds for which an outage is only logged
_LONGEST_PAUSE = 600
Place = tuple[str, str]  # a host, and OWNER/NAME in lower case


class _Setback:
    """Failures in a row."""

    def __init__(self) -> None:
        self.began, self.count, self.until = time.monotonic(), 0, 0.0

    def add(self, error: Exception, pause: float) -> bool:
        """Says whether the owner is to be told."""
        self.count += 1
        wait = error.wait if isinstance(error, GitHubError) else 0
        self.until = time.monotonic() + (wait or min(pause * 2 ** min(self.count - 1, 20), _LONGEST_PAUSE))
        outage = error.is_outage if isinstance(error, GitHubError) else self.count < 3
        return bool(wait) or not outage or time.monotonic() > self.began + _QUIET


class Follower:
    def __init__(self, site: Site, feed: Feed) -> None:
        self._site, self._store, self._feed = site, site.store, feed
        self._pause = site.settings.github.poll_seconds
        self._changed, self._slots = asyncio.Event(), asyncio.Semaphore(_AT_ONCE)
        self._tasks, self._busy = OwnedTasks(), set[object]()
        self._goals: dict[str, Goal] = {}
        self._stale: set[str] | None = None  # the goals that have changed since; None for everything
        self._repos: list[Repo] = []
        self._watcher = Watcher(site)
        self._rotas: dict[Place, Rota] = {}
        self._turns: dict[Place, asyncio.Lock] = {}
        self._intakes: dict[str, Intake] = {}
        self._setbacks: dict[object, _Setback] = {}
        self._well: set[Place] = set()  # those of which the store is known to hold no trouble

    async def run(self) -> NoReturn:
        polled = -self._pause
        self._changed.set()
        try:
            async with background(self._listen(self._feed.last)):
                while True:
                    if changed := self._changed.is_set():
                        self._changed.clear()
                        await self._read_again()
                    if polls := time.monotonic() >= polled + self._pause:
                        polled = time.monotonic()
                    self._start_what_is_due(polls, changed)
                    watching = self._goals or self._repos
                    await wait_at_most(
                        polled + self._pause - time.monotonic() if watching else None, self._changed
                    )
        finally:
            await self._tasks.cancel()

    async def _listen(self, after: int) -> None:
        async for events in self._feed.follow(after):
            for event in events:
                if event.kind.startswith(_OF_ALL):
                    self._stale = None
                    self._changed.set()
                elif event.goal and event.kind.startswith(_OF_A_GOAL):
                    if self._stale is not None:
                        self._stale.add(event.goal)
                    self._changed.set()

    async def _read_again(self) -> None:
        machine, stale, self._stale = self._site.home.machine, self._stale, set()
        named = sorted(stale) if stale and len(stale) <= _MOST_NAMED else []
        found = await self._store.aread(pulls.followed, machine, named)
        kept = {id: goal for id, goal in self._goals.items() if named and id not in named}
        self._goals = kept | {goal.id: goal for goal in found}
        if not named:
            self._repos = await self._store.aread(repos.on_machine, machine)

    def _start_what_is_due(self, polls: bool, changed: bool) -> None:
        places: dict[Place, list[Goal]] = {(repo.host, repo.repo.lower()): [] for repo in self._repos}
        for goal in sorted(self._goals.values(), key=lambda goal: goal.number):
            pull = known(goal.pull)
            if pulls.is_due(goal) or pull.ended:
                self._start(goal.id, partial(self._publish, goal.id))
            elif pull.state == "open":
                places.setdefault((known(pull.host), known(pull.repo).lower()), []).append(goal)
        for place, goals in places.items():
            repo = next((each for each in self._repos if (each.host, each.repo.lower()) == place), None)
            if polls or (changed and repo):
                self._start(place, partial(self._in_turn, place, repo, goals if polls else None), polls)

    def _start(self, key: object, work: Callable[[], Coroutine[Any, Any, None]], polls: bool = False) -> None:
        if (job := (key, polls)) not in self._busy and not self._is_set_back(key):
            self._busy.add(job)
            self._tasks.start(work()).add_done_callback(lambda _: self._busy.discard(job))

    def _is_set_back(self, key: object) -> bool:
        return key in self._setbacks and time.monotonic() < self._setbacks[key].until

    async def _in_turn(self, place: Place, repo: Repo | None, goals: list[Goal] | None) -> None:
        """A poll that falls due while the issues are told of a change waits for that, and is not lost."""
        async with self._turns.setdefault(place, asyncio.Lock()):
            if not self._is_set_back(place):
                await self._poll(place, repo, goals)

    async def _publish(self, id: str) -> None:
        try:
            async with self._slots:
                await publish(self._site, id)
            self._setbacks.pop(id, None)
        except Exception as error:
            if not (isinstance(error, LongwatchError) and error.code == Code.STALE):
                await self._fail(
                    id, error, lambda text, tell: self._store.awrite(pulls.report_trouble, id, text, tell)
                )

    async def _poll(self, place: Place, repo: Repo | None, goals: list[Goal] | None) -> None:
        """With None for `goals`, only the issues are told what has changed here."""

        async def report(trouble: str | None, tell: bool) -> None:
            if tell:
                await self._store.awrite(repos.report, place[1], trouble)

        steps: dict[str, Callable[[], Awaitable[None]]] = {}
        if goals:
            steps["pulls"] = partial(self._look_at, place, goals)
        if repo and goals is not None:
            steps["issues"] = partial(self._intakes.setdefault(repo.id, Intake(self._site)).poll, repo)
        if repo:
            steps["progress"] = partial(show_progress, self._site, repo, goals is not None)
        # One step's lasting fault, such as a missing permission, sets no other back.
        for name, step in steps.items():
            if self._is_set_back(key := (place, name)):
                continue
            try:
                await step()
            except Exception as error:
                shared = isinstance(error, GitHubError) and error.kind in (Kind.RETRY, Kind.UNAUTHORISED)
                self._well.discard(place)
                await self._fail(place if shared else key, error, report)
                if shared:
                    return
            else:
                self._setbacks.pop(key, None)
        if goals is not None:
            self._setbacks.pop(place, None)
            if place not in self._well and not any((place, name) in self._setbacks for name in steps):
                await report(None, True)
                self._well.add(place)

    async def _look_at(self, place: Place, goals: list[Goal]) -> None:
        numbered = {known(known(goal.pull).number): goal for goal in goals}
        rota, few = self._rotas.setdefault(place, Rota(_FEW)), len(goals) <= _FEW
        rota.spare = _FEW if few else _SPARE_LOOKS
        news = {} if few else await self._news(place[0], known(known(goals[0].pull).repo))
        # One that has just come to rest may have had comments meanwhile.
        signatures = {
            n: (news.get(n), known(goal.pull).told, pulls.is_idle(goal)) for n, goal in numbered.items()
        }
        awaiting_ci = {
            n for n, goal in numbered.items() if known(goal.pull).ci in ("none", "pending", "failed")
        }
        for number in rota.due(signatures, awaiting_ci):
            rota.begin(number)
            if await self._look(numbered[number].id):
                rota.settle(number, signatures[number])

    async def _news(self, host: str, repo: str) -> dict[int, list[object]]:
        """What three lists of the whole repository say of each pull request that has changed lately."""
        api, news = self._site.account(host).api, dict[int, list[object]]()
        changed, talk = await api.latest_pulls(repo), await api.latest_comments(repo)
        inline = await api.latest_review_comments(repo)
        listed: list[ListedPull | Comment | ReviewComment] = [*changed, *talk, *inline]
        for each in listed:
            news.setdefault(each.number, []).append((each.id, each.updated_at))
        return news

    async def _look(self, id: str) -> bool:
        with try_lock(pull_lock(self._site.home, id)) as free:
            goal = await self._store.aread(get, Goal, id)
            if not (free and goal.followed and known(goal.pull).state == "open") or pulls.is_due(goal):
                return False
            try:
                settled = await self._watcher.look(goal)
            except LongwatchError as error:
                if isinstance(error, GitHubError) and not error.is_particular:
                    raise
                if error.code != Code.STALE:
                    await self._store.awrite(pulls.report_trouble, id, error.message, True)
                return False
        if known(goal.pull).trouble:
            await self._store.awrite(pulls.report_trouble, id, None)
        return settled

    async def _fail(
        self, key: object, error: Exception, report: Callable[[str, bool], Awaitable[object]]
    ) -> None:
        setback = self._setbacks.setdefault(key, _Setback())
        if not setback.count:
            log_failure("GitHub", error)
        if isinstance(error, GitHubError) and error.kind is Kind.UNAUTHORISED:
            for account in self._site.accounts.values():
                account.forget()
        tell = setback.add(error, self._pause)
        try:
            await report(error.message if isinstance(error, LongwatchError) else repr(error), tell)
        except LongwatchError as failure:
            log_failure("storing GitHub's trouble", failure)
