"""What would keep work with GitHub from going through. Nothing is changed, here or there."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import Literal

from msgspec import Struct

from longwatch.core.base import workspaces
from longwatch.core.base.lookup import get, known
from longwatch.core.base.model import Workspace
from longwatch.core.base.pull_parts import Pull
from longwatch.core.dispatch import runners
from longwatch.core.github import pulls, repos
from longwatch.core.github.repos import Repo
from longwatch.errors import LongwatchError
from longwatch.github.api.errors import GitHubError, Kind
from longwatch.github.api.models import Repository as Hosted
from longwatch.github.api.token import find_token
from longwatch.github.site import Account, Site
from longwatch.github.targets import find_target, named_remotes, reach
from longwatch.store.transaction import Transaction
from longwatch.tasks import on_thread
from longwatch.texts import Action
from longwatch.workspace.remotes import remote_urls
from longwatch.workspace.repository import Repository

Level = Literal["ok", "note", "problem"]
Found = tuple[Level, str]
_GIT_SECONDS = 60
_NO_COMMIT = "0" * 40


class _Use(Struct, frozen=True):
    folder: str | None
    name: str | None  # HOST/OWNER/NAME; None for that of the folder's remote
    rules: Repo | None = None  # if its issues start work
    checks: bool = True  # whether that work has any


async def inspect(site: Site, here: Path) -> list[Found]:
    """Look at the repositories in use. With none, look at `here`, of which nothing is yet a problem."""
    machine = site.home.machine
    if not (uses := await site.store.aread(_uses, machine)):
        if not (use := await on_thread(_use_of, here)):
            return []
        seen = await _inspect(site, use)
        return [("note" if level == "problem" else level, text) for level, text in seen]
    found = [each for use in uses for each in await _inspect(site, use)]
    if not await site.store.aread(_is_served, machine):
        how = Action(None, "run `longwatch serve`")
        found.append(("note", f"no service runs here, so no issue or pull request is followed; {how}"))
    return list(dict.fromkeys(found))


def _uses(tx: Transaction, machine: str) -> list[_Use]:
    uses: dict[str, _Use] = {}
    for repo in repos.on_machine(tx, machine):
        name, folder = f"{repo.host}/{repo.repo}", workspaces.folder_on(tx, repo.workspace, machine)
        checks = bool(get(tx, Workspace, repo.workspace).checks)
        uses[name] = _Use(folder.dir if folder else None, name, repo, checks)
    for goal in pulls.followed(tx, machine):
        if not (pull := known(goal.pull)).ended:
            use = _Use(goal.dir, f"{pull.host}/{pull.repo}" if pull.repo else None)
            uses.setdefault(use.name or known(goal.dir), use)
    return list(uses.values())


def _is_served(tx: Transaction, machine: str) -> bool:
    return any(r.serving and r.machine == machine and r.expires > tx.now for r in runners.list_runners(tx))


def _use_of(folder: Path) -> _Use | None:
    """The folder's repository, if the owner has a token for its host. It asks no server."""
    try:
        if not (owner := Repository.find(folder.resolve())) or not (remotes := named_remotes(owner)):
            return None
        name, address = next(iter(remotes.items()))
        # A bare ssh alias is taken for GitHub only when the owner asks for a pull request.
        if not any(address.host in url.lower() for url in remote_urls(owner)[name]):
            return None
        find_token(address.host)
    except (LongwatchError, OSError):
        return None
    return _Use(str(owner.root), f"{address.host}/{address.repo}")


async def _inspect(site: Site, use: _Use) -> list[Found]:
    found: list[Found] = []
    try:
        async for each in _findings(site, use):
            found.append(each)
    except LongwatchError as error:
        found.append(("problem", error.message))
    subject = use.name or use.folder
    if use.rules and not use.checks:
        how = Action(None, "add one with `longwatch workspace set {} --check CMD`", use.rules.workspace)
        found.append(("note", f"its workspace has no checks, so nothing is verified; {how}"))
    return [(level, f"{subject}: {text}") for level, text in found]


async def _findings(site: Site, use: _Use) -> AsyncIterator[Found]:
    if use.folder is None or not Path(use.folder).is_dir():
        yield (
            "problem",
            "its checkout is not on this machine; put it back, or give its workspace another folder",
        )
        return
    target = await find_target(site, Path(use.folder), use.name)
    account = site.account(known(target.host))
    viewer, hosted = await account.me(), await account.api.repository(known(target.repo))
    yield "ok", f"the token is {viewer.login}'s, who may push to {target.head_repo}"
    if viewer.scopes is None:
        async for each in _permissions(account, hosted, use.rules):
            yield each
    else:
        if not viewer.scopes & ({"repo"} if hosted.private else {"repo", "public_repo"}):
            yield "problem", "the token lacks the scope `repo`; give it that"
        if "workflow" not in viewer.scopes:
            yield "note", "the token lacks the scope `workflow`, which a change to a workflow file needs"
    yield await _git(site, Path(use.folder), target, fine_grained=viewer.scopes is None)
    if use.rules:
        if not hosted.permissions.push:
            yield "problem", "you may not write to it, so no label of yours starts work; ask for access"
        if await _lacks_label(account, hosted, use.rules.label):
            yield "note", f"it has no label `{use.rules.label}`, which starts work; create that"


async def _permissions(account: Account, hosted: Hosted, rules: Repo | None) -> AsyncIterator[Found]:
    """A fine-grained token can't be asked what it may do, so one read of each kind is tried."""
    api, repo, branch = account.api, hosted.full_name, hosted.default_branch
    reads: list[tuple[str, str, Callable[[], Awaitable[object]]]] = [
        ("Contents", "read and write", lambda: api.branch(repo, branch)),
        ("Issues", "read and write", lambda: api.issues(repo, rules.label if rules else repos.LABEL)),
        ("Pull requests", "read and write", lambda: api.latest_pulls(repo)),
        ("Actions", "read", lambda: api.workflow_runs(repo, _NO_COMMIT)),
        ("Commit statuses", "read", lambda: api.statuses(repo, branch)),
    ]
    for name, access, read in reads:
        try:
            await read()
        except GitHubError as error:
            if error.kind not in (Kind.FORBIDDEN, Kind.NOT_FOUND):
                raise
            level: Level = "note" if name == "Issues" and not rules else "problem"
            lacks = f"the token lacks the permission {name}; give it {access} access"
            yield level, lacks if "not accessible by" in error.reason else error.message
    untried = "write access to Issues and Pull requests, nor to Workflows, which only a workflow file needs"
    yield "note", f"GitHub does not say whether a fine-grained token has {untried}"


async def _git(site: Site, folder: Path, target: Pull, fine_grained: bool) -> Found:
    remotes = await reach(site, folder, target)
    try:
        async with asyncio.timeout(_GIT_SECONDS):
            await on_thread(remotes.base.tip, known(target.base))
            await on_thread(remotes.head.rehearse_push)
    except TimeoutError:
        return "problem", f"git had no answer in {_GIT_SECONDS} s; check the network and your git credentials"
    except LongwatchError as error:
        denied = fine_grained and "denied" in error.message
        return "problem", error.message + (", or give the token write access to Contents" if denied else "")
    return "ok", "git may fetch and push"


async def _lacks_label(account: Account, hosted: Hosted, label: str) -> bool:
    try:
        await account.api.label(hosted.full_name, label)
    except GitHubError as error:
        if error.kind not in (Kind.FORBIDDEN, Kind.NOT_FOUND):  # a missing permission is named already
            raise
        return error.kind is Kind.NOT_FOUND
    return False
