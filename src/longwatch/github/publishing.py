"""Pushing a goal's result, opening its pull request and answering there. Each step may be taken again."""

import asyncio
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from longwatch.core.base.actors import SERVICE
from longwatch.core.base.lookup import get, known
from longwatch.core.base.model import Goal
from longwatch.core.base.pull_parts import Checked, Hold
from longwatch.core.base.values import Problem
from longwatch.core.github import asks, pulls
from longwatch.core.goals import spans
from longwatch.errors import Code, Conflict, LongwatchError, Unavailable
from longwatch.github import body
from longwatch.github.api.errors import GitHubError, Kind
from longwatch.github.api.models import Comment, ListedPull, ReviewComment
from longwatch.github.site import Account, Site
from longwatch.github.targets import Remotes, fetch_base, find_target, reach
from longwatch.github.words import Writer
from longwatch.github.writes import Writes
from longwatch.home import Home
from longwatch.operations.pulls.clearing import clear_up
from longwatch.operations.pulls.holds import Held
from longwatch.operations.pulls.readying import make_commit, title_of
from longwatch.operations.pulls.scanning import Censor, open_censor, wrote_project_file
from longwatch.operations.rounds.files import files_lock
from longwatch.operations.upkeep.make_room import drop_scratch
from longwatch.tasks import on_thread
from longwatch.text import one_line
from longwatch.workspace.git import try_lock
from longwatch.workspace.transplants import own_ref
from longwatch.workspace.worktrees import current_branch

_RACES = 3  # with others' pushes, in a row
_LONGEST_TITLE = 120


def pull_lock(home: Home, goal: str) -> Path:
    """Whoever holds it may act on the goal's pull request."""
    return home.state / "pulls" / f"{goal}.lock"


def is_passing(error: Exception) -> bool:
    """Whether the same try may succeed later, with no change to the goal."""
    if isinstance(error, GitHubError):
        return error.kind is not Kind.INVALID
    return isinstance(error, Unavailable | OSError)


def likely_bases(goal: Goal) -> list[str | None]:
    in_place = goal.start.branch if goal.start and not goal.worktree else None
    return [goal.base] if goal.base else [in_place or current_branch(Path(known(goal.dir)))]


async def publish(site: Site, id: str) -> Goal:
    """Do whatever is due. A refusal that will last is stored as a hold, or begins a round, and is raised."""
    store = site.store
    async with _waiting_for(pull_lock(site.home, id)):
        goal = await store.aread(get, Goal, id)
        try:
            if pulls.is_due(goal):
                await _Publication(site, goal).carry_out()
        except LongwatchError as error:
            if is_passing(error) or error.code == Code.STALE:
                raise
            hold = error.hold if isinstance(error, Held) else Hold(Problem(error.code, error.message))
            # Whoever asks by hand for a first pull request is there to decide about another round.
            most = site.settings.github.rounds if goal.pr or known(goal.pull).head else 0
            if (goal := await store.awrite(pulls.hold_up, id, goal.round_number, hold, most)).ended:
                raise
        return await wind_up(site, await store.aread(get, Goal, id))


async def wind_up(site: Site, goal: Goal) -> Goal:
    """Clear up after a pull request that has ended, once its last turn has. The caller holds the lock."""
    if not (goal.followed and known(goal.pull).ended) or await site.store.aread(pulls.has_a_turn, goal.id):
        return goal
    await on_thread(clear_up, site.home, site.store, goal)
    await on_thread(drop_scratch, site.home, site.store, goal.id)
    return await site.store.awrite(pulls.cleared_up, goal.id)


async def take_note(site: Site, goal: Goal, found: ListedPull) -> Goal:
    """Store what has become of the pull request itself: its end, a new name or another base."""
    if found.state == "closed":
        return await site.store.awrite(pulls.end, goal.id, found.merged)
    pull = known(goal.pull)
    now = {
        "repo": found.base.repo.full_name if found.base.repo else pull.repo,
        "head_repo": found.head.repo.full_name if found.head.repo else pull.head_repo,
        "base": found.base.ref,
        "url": found.html_url,
    }
    same = all(getattr(pull, name) == value for name, value in now.items())
    return goal if same else await site.store.awrite(pulls.amend, goal.id, **now)


async def fetch_both(goal: Goal, remotes: Remotes, branch: str) -> tuple[str, str | None]:
    """The commits of the base, and of the pull request's branch if that exists."""
    base = await fetch_base(remotes, known(goal.pull), own_ref(goal.id, "base"))
    return base, await on_thread(remotes.head.fetch, branch, own_ref(goal.id, "head"))


@asynccontextmanager
async def _waiting_for(lock: Path) -> AsyncIterator[None]:
    while True:
        with try_lock(lock) as free:
            if free:
                yield
                return
        await asyncio.sleep(0.05)


class _Publication:
    _account: Account
    _censor: Censor

    def __init__(self, site: Site, goal: Goal) -> None:
        self._site, self._store, self._goal = site, site.store, goal
        self._folder = Path(known(goal.dir))
        self._round = goal.round_number  # the owner may begin another meanwhile, which is not told of here

    async def carry_out(self) -> None:
        site, store, id = self._site, self._store, self._goal.id
        if known(self._goal.pull).repo is None:
            likely = await on_thread(likely_bases, self._goal)
            target = await find_target(site, self._folder, likely=likely)
            self._goal = await store.awrite(pulls.want, SERVICE, id, target)
        pull = known(self._goal.pull)
        self._account = site.account(known(pull.host))
        if await self._has_ended():
            return
        found = await store.aread(spans.list_spans, id, self._goal.dir)
        if await on_thread(wrote_project_file, site.home, self._goal, found):
            self._goal = await store.awrite(pulls.pin_project, id)
        remotes = await reach(site, self._folder, known(self._goal.pull))
        async with open_censor(site.home, self._goal, remotes.token) as self._censor:
            if pull.round < self._round or pull.number is None:
                await self._push(remotes)
            if not known(self._goal.pull).ended:
                await self._report()
                await self._answer()
                await store.awrite(pulls.record_told, id, self._round)

    async def _has_ended(self) -> bool:
        if (pull := known(self._goal.pull)).number:
            found = await self._account.api.pull(known(pull.repo), pull.number)
            self._goal = await take_note(self._site, self._goal, found)
        return known(self._goal.pull).ended

    async def _push(self, remotes: Remotes) -> None:
        store, id, round = self._store, self._goal.id, self._round
        branch = known(self._goal.pull).branch or await on_thread(self._name_branch)
        for _ in range(_RACES):
            base, head = await fetch_both(self._goal, remotes, branch)
            ready = known(self._goal.pull).ready
            if ready and not await on_thread(remotes.owner.resolve, ready.commit):
                ready = None
            landed = await on_thread(remotes.owner.contains, head, ready.commit) if ready and head else False
            if ready and landed:
                self._goal = await store.awrite(pulls.record_push, id, ready)  # its answer was lost
            if head is None and known(self._goal.pull).head:
                if not await self._has_ended():  # GitHub closes one whose branch is deleted
                    self._goal = await store.awrite(pulls.end, id, False)
                return
            if known(self._goal.pull).round == round:
                return
            # One from before the base was rewound would bring back what was taken out of it.
            fits = ready and (ready.round, ready.over) == (round, head)
            if not (fits and await on_thread(remotes.owner.contains, base, known(ready).fork)):
                ready = await self._make_ready(base, head, branch)
            if ready is None or await self._has_ended():
                return
            if await on_thread(remotes.head.push, ready.commit, branch, head):
                self._goal = await store.awrite(pulls.record_push, id, ready)
                return
        raise Unavailable(Code.BUSY, "others keep pushing to {}; it will be tried again", branch)

    async def _make_ready(self, base: str, head: str | None, branch: str) -> Checked | None:
        home, store, goal = self._site.home, self._store, self._goal
        pulls.require_result(goal)
        async with _waiting_for(files_lock(home, goal.id)):
            made = await make_commit(home, store, goal, self._censor, base, head)
        if made.checked:
            first = {} if head else {"proof": made.proof, "left_out": made.left_out.words or None}
            self._goal = await store.awrite(pulls.make_ready, goal.id, made.checked, branch, **first)
        elif known(goal.pull).pushed:
            self._goal = await store.awrite(pulls.amend, goal.id, round=goal.round_number, source=made.source)
        else:
            message = "{} has nothing that {} lacks, so there is no pull request to open"
            raise Conflict(Code.NOTHING_COMMITTED, message, goal.id, known(goal.pull).base)
        return made.checked

    def _name_branch(self) -> str:
        words = re.findall("[a-z0-9]+", self._censor.redact(title_of(self._goal, True)).lower())
        return "-".join(
            [f"longwatch/{self._goal.id}", *(word[:12] for word in words[:4]), pulls.key(self._goal)]
        )

    async def _report(self) -> None:
        api, goal, pull = self._account.api, self._goal, known(self._goal.pull)
        repo, report = known(pull.repo), await on_thread(body.report, goal, Writer(self._censor.redact))
        writes = Writes(self._site, pulls.key(goal), "body")

        async def read() -> list[ListedPull]:
            return [await api.pull(repo, known(pull.number))]

        if pull.number:
            [found] = await writes.settled(read)
        else:
            found = await self._open(report)
            self._goal = await self._store.awrite(pulls.record_opening, goal.id, found.number, found.html_url)
        had = (found.body or "").replace("\r\n", "\n")
        if (wanted := body.replacing(goal, had, report)) and wanted != had:
            with writes.sending(wanted):
                await api.edit_pull(repo, found.number, body=wanted)

    async def _open(self, report: str) -> ListedPull:
        api, pull = self._account.api, known(self._goal.pull)
        repo, head = known(pull.repo), f"{known(pull.head_repo).partition('/')[0]}:{pull.branch}"
        if found := await api.pulls(repo, head, "all"):
            return found[0]
        title = one_line(self._censor.redact(title_of(self._goal, True)), _LONGEST_TITLE)
        own = known(pull.branch) if pull.head_repo == repo else head
        try:
            return await api.create_pull(repo, head=own, base=known(pull.base), title=title, body=report)
        except GitHubError as error:
            if error.kind in (Kind.UNKNOWN, Kind.INVALID) and (found := await api.pulls(repo, head, "all")):
                return found[0]
            raise

    async def _answer(self) -> None:
        api, goal, pull = self._account.api, self._goal, known(self._goal.pull)
        repo, number, write = known(pull.repo), known(pull.number), Writer(self._censor.redact)
        for thread, round in (await self._store.aread(asks.unanswered, goal)).items():
            writes = Writes(self._site, pulls.key(goal), thread)
            there: Sequence[Comment | ReviewComment] = await writes.settled(
                partial(api.review_comments if thread else api.issue_comments, repo, number)
            )
            mark = body.answer_marker(goal, round, thread)
            if [
                each for each in there if each.body.startswith(mark) and await self._account.is_me(each.user)
            ]:
                continue
            summary = await self._store.aread(body.summary_of, goal, round)
            keys = await self._store.aread(asks.answered_in, goal, thread)
            text = await on_thread(body.answer, goal, round, thread, keys, summary, write)
            with writes.sending(text):
                if thread is None:
                    await api.create_comment(repo, number, text)
                elif any(each.id == thread for each in there):  # or else it has been deleted
                    await api.reply(repo, number, thread, text)
