"""Turning a repository's labelled issues into goals."""

import time
from collections.abc import Awaitable, Callable
from functools import partial
from hashlib import sha256
from pathlib import Path

from msgspec.structs import replace

from longwatch.core.base.actors import OWNER
from longwatch.core.github import issues, repos
from longwatch.core.github.issues import Labelled
from longwatch.core.github.repos import Repo
from longwatch.errors import Code, Conflict
from longwatch.github.api.addresses import parse_issue
from longwatch.github.api.errors import GitHubError, Kind
from longwatch.github.api.models import Issue, IssueEvent, IssueText
from longwatch.github.issue_text import objective_of
from longwatch.github.rota import Rota
from longwatch.github.site import Site, Trust
from longwatch.github.targets import base_for_issues, checkout_of, find_target
from longwatch.github.words import is_marked
from longwatch.operations.add_goal import GoalRequest, prepare_goal
from longwatch.operations.upkeep.make_room import drop_scratch
from longwatch.tasks import on_thread
from longwatch.texts import Phrase

_POLLS_APART = 20  # between tries at an issue that GitHub refuses
_TAKEN = Phrase(
    "another longwatch took it up, or this one before a restore; label it again to start here too"
)


class Intake:
    """For one repository."""

    def __init__(self, site: Site) -> None:
        self._site, self._store, self._rota = site, site.store, Rota(3)
        self._refused: dict[int, float] = {}  # by issue: when it is tried again

    async def poll(self, repo: Repo) -> None:
        api, store = self._site.account(repo.host).api, self._store
        if (hosted := await api.repository(repo.repo)).id != repo.number:
            message = "that name now belongs to another repository; add the one that you mean again"
            raise Conflict(Code.NO_REPOSITORY, message)
        if hosted.full_name != repo.repo:
            await store.awrite(repos.rename, repo, hosted.full_name)
            return
        listed = {each.number: each for each in await api.issues(repo.repo, repo.label) if not each.is_pull}
        waiting = []
        for row, goal in await store.aread(issues.live, repo):
            if row.number not in listed:
                if issues.is_revocable(row, goal):
                    await self._apart(repo, row.number, partial(self._withdraw_if_gone, repo, row))
            elif row.state == "waiting" and await store.aread(issues.may_start, repo, row):
                waiting.append(row.number)
        for number in dict.fromkeys([*waiting, *self._rota.due(dict(sorted(listed.items())))]):
            self._rota.begin(number)
            if await self._apart(repo, number, partial(self._consider, repo, listed[number])):
                self._rota.settle(number, listed[number])

    async def _apart(self, repo: Repo, number: int, step: Callable[[], Awaitable[bool]]) -> bool:
        """One issue that GitHub refuses holds up no other. It is tried again after a while."""
        if time.monotonic() < self._refused.get(number, 0):
            return False
        name = f"{repo.repo}#{number}"
        try:
            done = await step()
        except GitHubError as error:
            if not error.is_particular:
                raise
            self._refused[number] = time.monotonic() + _POLLS_APART * self._site.settings.github.poll_seconds
            if error.kind is Kind.INVALID:  # or else it was deleted just now
                await self._store.awrite(repos.report, name, error.message)
            return False
        self._refused.pop(number, None)
        return done

    async def _withdraw_if_gone(self, repo: Repo, row: Labelled) -> bool:
        """A list can lag behind, so the issue itself is asked."""
        try:
            if await self._is_still_wanted(repo, row):
                return False
        except GitHubError as error:
            if error.kind is not Kind.NOT_FOUND:
                raise
        await self._store.awrite(issues.withdraw, row)
        await self._clear_up(row)
        return True

    async def _is_still_wanted(self, repo: Repo, row: Labelled) -> bool:
        api = self._site.account(repo.host).api
        issue = await api.issue(repo.repo, row.number)
        if issue.state != "open" or parse_issue(issue.html_url).repo != repo.repo.lower():
            return False  # one that is transferred keeps its labels
        # Work that has begun keeps the label that began it, though the owner has since chosen another.
        events = await api.issue_events(repo.repo, row.number) if row.state != "waiting" else ()
        names = [repo.label, *(each.label.name for each in events if each.id == row.labelling and each.label)]
        return any(_same(each.name, name) for each in issue.labels for name in names)

    async def _consider(self, repo: Repo, issue: Issue) -> bool:
        """False if its events are behind its labels."""
        account, store, number = self._site.account(repo.host), self._store, issue.number
        events = await account.api.issue_events(repo.repo, number)
        ours = [each for each in events if each.label and _same(each.label.name, repo.label)]
        if not ours or (label := ours[-1]).event != "labeled":
            return False
        if not await store.aread(issues.is_due, repo, number, label.id):
            return True
        if not await (trust := Trust(account, repo.repo)).may_start(label.actor, repo):
            # An issue form lets anyone add a label, and a stranger must not be able to page the owner.
            who = label.actor if await trust.may_write(label.actor) else None
            why = (
                Phrase("{} labelled it, and may not start work; label it again yourself", who.login)
                if who
                else None
            )
            await store.awrite(issues.pass_over, repo, number, label.id, why)
        elif await self._was_taken(repo, number, label):
            await store.awrite(issues.pass_over, repo, number, label.id, _TAKEN)
        elif text := await self._as_labelled(repo, issue, label):
            await self._start(repo, issue, label, text)
        else:
            await store.awrite(issues.note, repo, number, label.id, "edited")
        return True

    async def _was_taken(self, repo: Repo, number: int, label: IssueEvent) -> bool:
        """Whether a longwatch of this account has answered the label, in words that this store lacks."""
        if (row := await self._store.aread(issues.find, repo, number)) and row.goal:
            return False
        account = self._site.account(repo.host)
        for each in await account.api.issue_comments(repo.repo, number):
            news = each.updated_at >= label.created_at and not (row and row.shown and row.shown in each.body)
            if news and is_marked(each.body) and await account.is_me(each.user):
                return True
        return False

    async def _as_labelled(self, repo: Repo, issue: Issue, label: IssueEvent) -> IssueText | None:
        """Its text, unless that has changed since. Times are whole seconds, so the label's own counts too."""
        api = self._site.account(repo.host).api
        try:
            text = await api.issue_text(repo.repo, issue.number)
        except GitHubError as error:
            if error.kind is not Kind.NOT_FOUND:
                raise
            # Without GraphQL, any later change might be an edit.
            changed = issue.updated_at if issue.updated_at > label.created_at else None
            text = IssueText(issue.title, issue.body or "", changed)
        events = await api.issue_events(repo.repo, issue.number)  # read after the title
        renamed = any(each.event == "renamed" and each.id > label.id for each in events)
        return None if renamed or (text.edited_at and text.edited_at >= label.created_at) else text

    async def _start(self, repo: Repo, issue: Issue, label: IssueEvent, text: IssueText) -> None:
        site, store, number = self._site, self._store, issue.number
        folder = await checkout_of(site, repo.workspace)
        target = await find_target(site, Path(folder.dir), f"{repo.host}/{repo.repo}")
        base = await base_for_issues(site, Path(folder.dir), target, repo)
        objective = await objective_of(site.account(repo.host), repo.repo, number, text.title, text.body)
        request = GoalRequest(
            objective=objective, workspace=repo.workspace, base=base, pr=True, issue=issue.html_url
        )
        spec = (await on_thread(prepare_goal, site.home, store, site.settings, OWNER, request, True)).spec
        # Only this machine has fetched its base.
        spec = replace(spec, dir=folder.dir, path=folder.path, machine=folder.machine)
        digest = sha256(f"{text.title}\0{text.body}".encode(errors="replace")).hexdigest()
        earlier = await store.aread(issues.find, repo, number)
        await store.awrite(issues.start, repo, number, label.id, digest, spec, target)
        await self._clear_up(earlier)

    async def _clear_up(self, row: Labelled | None) -> None:
        """After its goal may have been cancelled. A turn that is still running does this as it ends."""
        if row and row.goal:
            await on_thread(drop_scratch, self._site.home, self._store, row.goal)


def _same(one: str, other: str) -> bool:
    return one.casefold() == other.casefold()
