"""Which repository and base a folder's work goes to, and how git reaches them."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from longwatch.core.base import workspaces
from longwatch.core.base.lookup import known
from longwatch.core.base.model import Folder
from longwatch.core.base.pull_parts import Pull
from longwatch.core.github.repos import Repo
from longwatch.errors import Code, Forbidden, NotFound
from longwatch.github.api.addresses import PUBLIC_HOST, RepoAddress, parse_remote, parse_repo
from longwatch.github.api.errors import GitHubError, Kind
from longwatch.github.api.models import Repository as Hosted
from longwatch.github.api.token import default_host
from longwatch.github.site import Account, Site
from longwatch.tasks import on_thread
from longwatch.texts import Action, Phrase
from longwatch.workspace.remotes import Remote, remote_urls
from longwatch.workspace.repository import Repository
from longwatch.workspace.transplants import own_ref

_FIRST = ("upstream", "origin")


class Remotes(Struct, frozen=True):
    owner: Repository
    base: Remote
    head: Remote
    token: str


def named_remotes(owner: Repository) -> dict[str, RepoAddress]:
    """Those that name a hosted repository, with a fork's parent first."""
    found = {}
    for name, urls in sorted(remote_urls(owner).items(), key=lambda each: (*_FIRST, each[0]).index(each[0])):
        if address := next(filter(None, map(parse_remote, urls)), None):
            found[name] = RepoAddress(_host_behind(address.host), address.repo)
    return found


async def find_target(
    site: Site,
    folder: Path,
    repo: str | None = None,
    base: str | None = None,
    likely: Iterable[str | None] = (),
) -> Pull:
    """Without a `base`, it is the first of the `likely` branches that the repository has, or its default."""
    owner = await on_thread(Repository.require, folder)
    remotes = await on_thread(named_remotes, owner)
    if repo is None and not remotes:
        how = Action(Phrase("add one, or name the repository"), "add one, or give --repo OWNER/NAME")
        raise NotFound(Code.NO_REPOSITORY, "{} has no remote on GitHub; {}", owner.root, how)
    address = _address(repo, remotes.values()) if repo else next(iter(remotes.values()))
    account = site.account(address.host)
    hosted = await account.api.repository(address.repo)
    if hosted.archived:
        raise Forbidden(Code.FORBIDDEN, "{} is archived, so it takes no pull request", hosted.full_name)
    writable = await _writable(account, hosted, remotes.values())
    names = [base] if base else [*filter(None, likely), hosted.default_branch]
    names = [each for name in names for each in (name, *(name.removeprefix(f"{r}/") for r in remotes))]
    for name in dict.fromkeys(names):
        if branch := await _branch(account, hosted, name):
            return Pull(host=address.host, repo=hosted.full_name, head_repo=writable.full_name, base=branch)
    raise _no_base(hosted.full_name, names[-1])


async def reach(site: Site, folder: Path, pull: Pull) -> Remotes:
    account, owner = site.account(known(pull.host)), await on_thread(Repository.require, folder)
    token, remotes = await account.token(), await on_thread(named_remotes, owner)

    async def remote(name: str) -> Remote:
        hosted = await account.api.repository(name)
        address = RepoAddress(account.host, hosted.full_name.lower())
        own = next((each for each in remotes if remotes[each] == address), None)
        return Remote(owner, own or _plain_origin(owner), hosted.clone_url, token)

    base = await remote(known(pull.repo))
    return Remotes(
        owner, base, base if pull.head_repo == pull.repo else await remote(known(pull.head_repo)), token
    )


async def fetch_base(remotes: Remotes, pull: Pull, ref: str) -> str:
    """Point our own `ref` at the base, and give its commit."""
    if (commit := await on_thread(remotes.base.fetch, known(pull.base), ref)) is None:
        raise _no_base(pull.repo, pull.base)
    return commit


async def checkout_of(site: Site, workspace: str) -> Folder:
    if (folder := await site.store.aread(workspaces.folder_on, workspace, site.home.machine)) is None:
        raise NotFound(Code.NO_WORKSPACE, "workspace {} has no folder here; add it first", workspace)
    return folder


async def base_for_issues(site: Site, folder: Path, target: Pull, repo: Repo) -> str:
    """Fetch the commit that the work on a repository's issues begins at."""
    return await fetch_base(await reach(site, folder, target), target, own_ref("issues", str(repo.number)))


def _no_base(repo: str | None, branch: str | None) -> NotFound:
    return NotFound(Code.UNKNOWN_BASE, "{} has no branch '{}'; push it, or choose another base", repo, branch)


def _host_behind(name: str) -> str:
    """An alias in ~/.ssh/config, such as `work`, `github.com-work` or `work.github.com`, is no host."""
    if name.startswith(f"{PUBLIC_HOST}-") or name.endswith(f".{PUBLIC_HOST}"):
        return PUBLIC_HOST
    return name if "." in name or ":" in name else default_host()


def _address(typed: str, remotes: Iterable[RepoAddress]) -> RepoAddress:
    """A bare OWNER/NAME is on the host of the remote that names it."""
    address = parse_repo(typed, "")
    hosts = (each.host for each in remotes if each.repo == address.repo)
    return RepoAddress(address.host or next(hosts, default_host()), address.repo)


async def _writable(account: Account, hosted: Hosted, remotes: Iterable[RepoAddress]) -> Hosted:
    """The repository itself, or else the owner's fork of it."""
    if hosted.permissions.push:
        return hosted
    for address in remotes:
        if address.host == account.host and address.repo != hosted.full_name.lower():
            with suppress(GitHubError):
                if (fork := await account.api.repository(address.repo)).fork and fork.permissions.push:
                    return fork
    message = "you may not push to {}; fork it, and add the fork as a remote"
    raise Forbidden(Code.FORBIDDEN, message, hosted.full_name)


async def _branch(account: Account, hosted: Hosted, name: str) -> str | None:
    if name == hosted.default_branch:
        return name
    try:
        return (await account.api.branch(hosted.full_name, name)).name
    except GitHubError as error:
        if error.kind is Kind.NOT_FOUND:
            return None
        raise


def _plain_origin(owner: Repository) -> str | None:
    """`origin`, if it is a bare repository on a disk, through which the owner reaches GitHub."""
    url = remote_urls(owner).get("origin", ("",))[-1].removeprefix("file://")
    place = (owner.root / url).resolve()
    if place.is_relative_to(owner.root):  # an agent could write its hooks, which a push would run
        return None
    return "origin" if (place / "HEAD").is_file() and place.name != ".git" else None
