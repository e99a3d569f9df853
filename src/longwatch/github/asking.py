"""What the owner asks of GitHub, from any door."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Concatenate, ParamSpec, Protocol, TypeVar

from msgspec.structs import replace

from longwatch.core.base.actors import Actor
from longwatch.core.base.lookup import get, known
from longwatch.core.base.model import Goal, Workspace
from longwatch.core.github import pulls, repos
from longwatch.core.github.repos import Repo
from longwatch.errors import Code, Conflict, Invalid, LongwatchError
from longwatch.github.api.addresses import RepoAddress, parse_issue
from longwatch.github.api.errors import GitHubError
from longwatch.github.issue_text import objective_of
from longwatch.github.publishing import is_passing, likely_bases, publish
from longwatch.github.requests import PullRequest, RepoRequest
from longwatch.github.site import Site
from longwatch.github.targets import base_for_issues, checkout_of, find_target, named_remotes
from longwatch.home import Home
from longwatch.operations.add_goal import GoalRequest, PreparedGoal, prepare_goal
from longwatch.operations.changes import require_here
from longwatch.operations.prepare_folder import local_folder
from longwatch.operations.pulls.changes import require_includable
from longwatch.settings import Settings
from longwatch.store.database import Store
from longwatch.tasks import on_thread
from longwatch.text import require_text
from longwatch.texts import Action
from longwatch.texts.actions import Do
from longwatch.workspace import transplants
from longwatch.workspace.repository import Repository
from longwatch.workspace.worktrees import current_branch

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R", bound=GoalRequest)
_TRIES, _LONGEST_WAIT = 3, 65


class Door(Protocol):
    @property
    def home(self) -> Home: ...
    @property
    def store(self) -> Store: ...
    @property
    def settings(self) -> Settings: ...


async def with_site(
    door: Door, work: Callable[Concatenate[Site, P], Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs
) -> T:
    """Reach GitHub for one piece of work."""
    async with Site(door.home, door.store, door.settings) as site:
        return await work(site, *args, **kwargs)


async def with_issue(site: Site, actor: Actor, request: R) -> R:
    """The request with its issue's text, as that is now, ahead of its own objective."""
    actor.require("add a goal")
    if request.issue is None:
        return request
    address = parse_issue(request.issue)
    account = site.account(address.host)
    issue = await account.api.issue(address.repo, address.number)
    if issue.is_pull:
        raise Invalid(Code.BAD_URL, "{} is a pull request; name an issue", issue.html_url)
    now = parse_issue(issue.html_url)  # it may have been moved
    words = await objective_of(account, now.repo, now.number, issue.title, issue.body or "")
    own = request.objective.strip() and f"The owner adds:\n{request.objective}"
    return replace(request, objective="\n\n".join(filter(None, [words, own])), issue=issue.html_url)


async def prepare_with_github(site: Site, actor: Actor, request: GoalRequest) -> PreparedGoal:
    """`prepare_goal` for one with an issue or a pull request. What GitHub would refuse is refused now."""
    request = await with_issue(site, actor, request)
    prepared = await on_thread(prepare_goal, site.home, site.store, site.settings, actor, request, True)
    folder = await site.store.aread(local_folder, site.home, prepared.spec)
    if not (request.pr and folder):
        return prepared
    repo = request.repo
    if repo is None and request.issue:
        issue = parse_issue(request.issue)
        remotes = await on_thread(named_remotes, Repository.require(folder))
        # An issue may be filed in another repository than that of the code.
        if not remotes or RepoAddress(issue.host, issue.repo) in remotes.values():
            repo = f"{issue.host}/{issue.repo}"
    likely = [prepared.spec.base or await on_thread(current_branch, folder)]
    return replace(prepared, target=await find_target(site, folder, repo, likely=likely))


async def open_pull(site: Site, actor: Actor, id: str, request: PullRequest) -> Goal:
    """Publish a goal that is done, or go on where that was held up."""
    actor.require("open a pull request")
    store = site.store
    require_here(site.home, goal := await store.aread(get, Goal, id))
    if (last := goal.pull) and last.ended and last.number:
        found = await site.account(known(last.host)).api.pull(known(last.repo), last.number)
        if found.state == "open":
            goal = await store.awrite(pulls.reopen, actor, goal.id)
        elif last.round == goal.round_number:
            if found.merged:
                return goal
            more = Action(Do.CONTINUE, "change the work with `longwatch goal continue {} TEXT`", goal.id)
            raise Conflict(Code.PULL_REQUEST, "{} was closed; reopen it there, or {}", last.url, more)
    pull = goal.pull if goal.pull and not goal.pull.ended else None
    if not (pull and pull.round == goal.round_number):
        pulls.require_result(goal)
    folder = Path(known(goal.dir))
    include = [os.path.normpath(require_text("path", each)) for each in request.include]
    await on_thread(require_includable, site.home, store, goal, include)
    if pull and pull.repo and not (request.repo or request.base):
        target = pull
    else:
        repo = request.repo or (f"{pull.host}/{pull.repo}" if pull and pull.repo else None)
        likely = [pull.base if pull else None, *await on_thread(likely_bases, goal)]
        target = await find_target(site, folder, repo, request.base, likely)
    if pull and pull.head and ((target.repo, target.base) != (pull.repo, pull.base) or include):
        message = "{} has been pushed to {} for {} already; make further changes there"
        raise Conflict(Code.PULL_REQUEST, message, goal.id, pull.repo, pull.base)
    await store.awrite(pulls.want, actor, goal.id, target, include, request.yes, request.question)
    return await publish_now(site, goal.id)


async def publish_now(site: Site, id: str) -> Goal:
    """For somebody who waits: a lost answer or a short limit is waited out, and a hold is raised."""
    for left in reversed(range(_TRIES)):
        try:
            goal = await publish(site, id)
            break
        except LongwatchError as error:
            brief = isinstance(error, GitHubError) and error.is_outage
            if is_passing(error):
                await site.store.awrite(pulls.report_trouble, id, error.message)
            wait = error.wait if isinstance(error, GitHubError) else 0
            if not (left and brief and wait <= _LONGEST_WAIT):
                raise
            await asyncio.sleep(wait or site.settings.github.write_seconds)
    if goal.pull and (hold := goal.pull.hold):  # as `serve` found it, a moment sooner
        said = await site.store.aread(lambda tx: tx.recall(hold.problem.message))
        raise Conflict(hold.problem.code, "{}", said or hold.problem.message)
    return goal


async def add_repo(site: Site, actor: Actor, request: RepoRequest) -> Repo:
    actor.require("add a repository")
    allow = tuple(dict.fromkeys(each.strip().removeprefix("@").lower() for each in request.allow))
    repos.require_rules(request.label.strip(), allow, request.daily)
    workspace = await site.store.aread(get, Workspace, request.workspace)
    folder = Path((await checkout_of(site, workspace.id)).dir)
    target = await find_target(site, folder, request.repo)
    hosted = await site.account(known(target.host)).api.repository(known(target.repo))
    if not hosted.permissions.push:
        raise Conflict(Code.FORBIDDEN, "you may not write to {}, so you can't label its issues", target.repo)
    if not hosted.has_issues:  # as a fork is at first
        raise Conflict(
            Code.FORBIDDEN, "{} has its issues turned off; turn them on in its settings", target.repo
        )
    repo = Repo(
        id=f"{target.host}/{hosted.id}",
        host=known(target.host),
        repo=hosted.full_name,
        workspace=workspace.id,
        machine=site.home.machine,
        label=request.label.strip(),
        allow=allow,
        writers=request.writers,
        gates=request.gates,
        daily=request.daily,
    )
    base = await base_for_issues(site, folder, target, repo)
    if not await on_thread(transplants.is_related, await on_thread(Repository.require, folder), base):
        message = "workspace {} shares no commit with {}; use a checkout of that repository"
        raise Conflict(Code.NO_MERGE_BASE, message, workspace.id, target.repo)
    return await site.store.awrite(repos.add_repo, actor, repo)
