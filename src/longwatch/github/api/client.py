"""The calls that longwatch makes to GitHub."""

import os
import time
from collections.abc import Callable, Mapping
from typing import Any, Self, TypeVar, cast
from urllib.parse import quote, urlencode

from msgspec import Struct, field

from longwatch.github.api.errors import GitHubError, Kind
from longwatch.github.api.models import (
    Branch,
    CheckRun,
    Comment,
    Issue,
    IssueEvent,
    IssueText,
    Job,
    Label,
    ListedPull,
    Pull,
    Repository,
    Review,
    ReviewComment,
    Status,
    User,
    Viewer,
    WorkflowRun,
)
from longwatch.github.api.refusals import scopes_in
from longwatch.github.api.token import api_url, find_token
from longwatch.github.api.transport import Transport

T = TypeVar("T")
_ISSUE_TEXT = """query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) { issue(number: $number) { title body lastEditedAt } }
}"""


class _Permission(Struct):
    permission: str


class _CheckRuns(Struct):
    items: tuple[CheckRun, ...] = field(name="check_runs")


class _Statuses(Struct):
    items: tuple[Status, ...] = field(name="statuses")


class _Runs(Struct):
    items: tuple[WorkflowRun, ...] = field(name="workflow_runs")


class _Jobs(Struct):
    items: tuple[Job, ...] = field(name="jobs")


class GitHub:
    """One host's API. Use it as `async with GitHub.at(host) as github`. `repo` is OWNER/NAME.

    A read whose answer is unchanged gives the very object that it gave before, and costs none of the
    primary rate limit. No call is retried, and under a rate limit each fails at once with the time to wait.
    """

    def __init__(
        self,
        url: str,
        token: Callable[[], str],
        *,
        write_gap: float = 1,
        timeout: float = 30,
        page_size: int = 100,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._transport = Transport(url, token, write_gap, timeout, clock)
        self.cache, self._page_size = self._transport.cache, page_size

    @classmethod
    def at(cls, host: str, env: Mapping[str, str] = os.environ, **options: Any) -> Self:
        return cls(api_url(host, env), lambda: find_token(host, env), **options)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._transport.session.close()

    # Accounts and repositories

    async def viewer(self) -> Viewer:
        """Whose token it is. It is never cached, since a token's scopes can change under the same ETag."""
        page = await self._transport.get(f"{self._transport.url}/user", User, fresh=True)
        scopes = None if page.scopes is None else scopes_in(page.scopes)
        return Viewer(page.value.login, page.value.id, scopes)

    async def repository(self, repo: str) -> Repository:
        """After a rename it has the same `id` and the new `full_name`."""
        return await self._one(Repository, repo, "")

    async def permission(self, repo: str, login: str) -> str:
        """Ask afresh: admin, write, read or none. Maintain counts as write, and triage as read."""
        url = self._url(repo, f"/collaborators/{quote(login, safe='')}/permission")
        try:
            return str((await self._transport.get(url, _Permission, fresh=True)).value.permission)
        except GitHubError as error:
            if error.kind is Kind.NOT_FOUND and "is not a user" in error.reason:
                return "none"
            raise

    async def branch(self, repo: str, name: str) -> Branch:
        """A branch that was renamed is followed, so look at `name`."""
        return await self._one(Branch, repo, f"/branches/{quote(name)}")

    # Issues

    async def issue(self, repo: str, number: int) -> Issue:
        """An issue that was transferred is followed, so look at `html_url`."""
        return await self._one(Issue, repo, f"/issues/{number}")

    async def issues(self, repo: str, label: str, state: str = "open") -> tuple[Issue, ...]:
        """Newest first, and pull requests among them. GitHub takes a comma in `label` for "and"."""
        return await self._all(tuple[Issue, ...], repo, "/issues", labels=label, state=state)

    async def label(self, repo: str, name: str) -> Label:
        return await self._one(Label, repo, f"/labels/{quote(name, safe='')}")

    async def issue_events(self, repo: str, number: int) -> tuple[IssueEvent, ...]:
        return await self._all(tuple[IssueEvent, ...], repo, f"/issues/{number}/events")

    async def issue_text(self, repo: str, number: int) -> IssueText:
        """Only GraphQL tells when a body was edited. It has no conditional requests, so don't poll this."""
        owner, _, name = repo.partition("/")
        variables = {"owner": owner, "name": name, "number": number}
        data = await self._transport.query(_ISSUE_TEXT, variables, dict[str, dict[str, IssueText]])
        return data["repository"]["issue"]

    async def issue_comments(self, repo: str, number: int) -> tuple[Comment, ...]:
        return await self._all(tuple[Comment, ...], repo, f"/issues/{number}/comments")

    async def latest_comments(self, repo: str) -> tuple[Comment, ...]:
        """One page of the comments on all issues and pull requests, the last one changed first."""
        return await self._latest(tuple[Comment, ...], repo, "/issues/comments")

    async def create_comment(self, repo: str, number: int, body: str) -> Comment:
        return await self._write("POST", Comment, repo, f"/issues/{number}/comments", body=body)

    async def edit_comment(self, repo: str, comment: int, body: str) -> Comment:
        return await self._write("PATCH", Comment, repo, f"/issues/comments/{comment}", body=body)

    # Pull requests

    async def pulls(self, repo: str, head: str | None = None, state: str = "open") -> tuple[ListedPull, ...]:
        """Newest first. `head` is OWNER:BRANCH, or a branch of this repository."""
        if head and ":" not in head:  # GitHub would ignore it, and list them all
            head = f"{repo.partition('/')[0]}:{head}"
        return await self._all(tuple[ListedPull, ...], repo, "/pulls", head=head, state=state)

    async def latest_pulls(self, repo: str) -> tuple[ListedPull, ...]:
        """One page of all pull requests, open or not, the last one changed first."""
        return await self._latest(tuple[ListedPull, ...], repo, "/pulls", state="all")

    async def pull(self, repo: str, number: int) -> Pull:
        return await self._one(Pull, repo, f"/pulls/{number}")

    async def create_pull(self, repo: str, *, head: str, base: str, title: str, body: str) -> Pull:
        return await self._write("POST", Pull, repo, "/pulls", head=head, base=base, title=title, body=body)

    async def edit_pull(
        self, repo: str, number: int, *, title: str | None = None, body: str | None = None
    ) -> Pull:
        return await self._write("PATCH", Pull, repo, f"/pulls/{number}", title=title, body=body)

    async def reviews(self, repo: str, number: int) -> tuple[Review, ...]:
        return await self._all(tuple[Review, ...], repo, f"/pulls/{number}/reviews")

    async def review_comments(self, repo: str, number: int) -> tuple[ReviewComment, ...]:
        return await self._all(tuple[ReviewComment, ...], repo, f"/pulls/{number}/comments")

    async def latest_review_comments(self, repo: str) -> tuple[ReviewComment, ...]:
        """One page of the review comments on all pull requests, the last one changed first."""
        return await self._latest(tuple[ReviewComment, ...], repo, "/pulls/comments")

    async def reply(self, repo: str, number: int, thread: int, body: str) -> ReviewComment:
        path = f"/pulls/{number}/comments/{thread}/replies"
        return await self._write("POST", ReviewComment, repo, path, body=body)

    # CI

    async def check_runs(self, repo: str, sha: str) -> tuple[CheckRun, ...]:
        """The latest of each. A fine-grained token may be refused these, and then reads runs and jobs."""
        return await self._all(_CheckRuns, repo, f"/commits/{quote(sha)}/check-runs")

    async def statuses(self, repo: str, sha: str) -> tuple[Status, ...]:
        """The latest of each context. Their combined state is left out: it is pending when there are none."""
        return await self._all(_Statuses, repo, f"/commits/{quote(sha)}/status")

    async def workflow_runs(self, repo: str, sha: str) -> tuple[WorkflowRun, ...]:
        return await self._all(_Runs, repo, "/actions/runs", head_sha=sha)

    async def jobs(self, repo: str, run: int) -> tuple[Job, ...]:
        """Those of the run's latest attempt."""
        return await self._all(_Jobs, repo, f"/actions/runs/{run}/jobs")

    async def job_log(self, repo: str, job: int, size: int = 2**16) -> str:
        """The whole lines in the last `size` bytes, as GitHub has them: with times and colour codes."""
        end, cut = await self._transport.tail(self._url(repo, f"/actions/jobs/{job}/logs"), size)
        return ((cut and end.partition(b"\n")[2]) or end).decode("utf-8-sig", "replace")

    def _url(self, repo: str, path: str, **query: object) -> str:
        given = urlencode({name: value for name, value in query.items() if value is not None})
        return f"{self._transport.url}/repos/{quote(repo)}{path}{'?' if given else ''}{given}"

    async def _one(self, kind: type[T], repo: str, path: str, **query: object) -> T:
        return cast(T, (await self._transport.get(self._url(repo, path, **query), kind)).value)

    async def _latest(self, kind: type[T], repo: str, path: str, **query: object) -> T:
        order = {"sort": "updated", "direction": "desc", "per_page": self._page_size}
        return await self._one(kind, repo, path, **query, **order)

    async def _all(self, kind: object, repo: str, path: str, **query: object) -> tuple[Any, ...]:
        url = self._url(repo, path, **query, per_page=self._page_size)
        return await self._transport.get_all(url, kind, self._page_size)

    async def _write(self, method: str, kind: type[T], repo: str, path: str, **fields: str | None) -> T:
        body = {name: value for name, value in fields.items() if value is not None}
        return await self._transport.write(method, self._url(repo, path), body, kind)
