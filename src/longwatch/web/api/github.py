"""Pull requests, and the repositories whose issues become goals. GitHub's client is loaded on first use."""

from litestar import Router
from litestar.params import FromPath, FromQuery, JSONBody

from longwatch.core.base.model import Goal
from longwatch.core.base.values import Page
from longwatch.core.github import pulls, repos
from longwatch.core.github.repos import Repo
from longwatch.github.requests import PullRequest, RepoRequest
from longwatch.web.api.routes import Id, add, delete, get, handlers_in, owner_only, post
from longwatch.web.caller import Calling

_AS_IT_IS = PullRequest()


@post("/goals/{id:str}/pr")
async def open_pull_request(caller: Calling, id: Id, data: JSONBody[PullRequest] = _AS_IT_IS) -> Goal:
    """Push the goal's own change, if its checks pass on top of the remote base, and open a pull request."""
    from longwatch.github.asking import open_pull, with_site

    return await caller.perform(Goal, lambda: with_site(caller, open_pull, caller.actor, id, data))


@delete("/goals/{id:str}/pr")
async def let_go_of_pull_request(caller: Calling, id: Id) -> Goal:
    """Push and follow it no more. What is on GitHub stays."""
    return await caller.write(pulls.let_go, id)


@get("/github", guards=[owner_only])
async def list_repositories(caller: Calling) -> Page[Repo]:
    found = await caller.read(repos.list_repos)
    return Page(found, len(found))


@add("/github")
async def add_repository(caller: Calling, data: JSONBody[RepoRequest]) -> Repo:
    """Turn its labelled issues into goals. Adding it again replaces its rules."""
    from longwatch.github.asking import add_repo, with_site

    return await caller.perform(Repo, lambda: with_site(caller, add_repo, caller.actor, data))


@delete("/github/{owner:str}/{name:str}")
async def remove_repository(
    caller: Calling, owner: FromPath[str], name: FromPath[str], host: FromQuery[str | None] = None
) -> Repo:
    return await caller.write(repos.remove_repo, f"{owner}/{name}", host)


router = Router("/", route_handlers=handlers_in(globals()), tags=["github"])
