"""What longwatch reads of GitHub's answers. A `user` or `actor` of None is a deleted account."""

from datetime import datetime

from msgspec import Struct, field

BODY_LIMIT = 65_536  # characters, of a comment or a pull request's body


class Model(Struct, frozen=True, gc=False):
    pass


class User(Model, frozen=True):
    login: str
    id: int
    type: str = "User"  # or Bot, or Organization


class Viewer(Model, frozen=True):
    login: str
    id: int
    scopes: frozenset[str] | None  # None for a fine-grained token, whose permissions can't be listed


class Permissions(Model, frozen=True):
    """The account's own, of which its token may have less."""

    push: bool = False


class Repository(Model, frozen=True):
    id: int
    full_name: str
    default_branch: str
    clone_url: str
    private: bool
    archived: bool
    fork: bool
    permissions: Permissions = Permissions()
    has_issues: bool = True


class Label(Model, frozen=True):
    name: str


class _Present(Model, frozen=True):
    pass


class Issue(Model, frozen=True):
    id: int
    number: int
    state: str
    title: str
    html_url: str
    user: User | None
    labels: tuple[Label, ...]
    updated_at: datetime
    body: str | None = None
    pull_request: _Present | None = None

    @property
    def is_pull(self) -> bool:
        return self.pull_request is not None


class IssueText(Model, frozen=True):
    """An issue's text together with when its body was last edited, if ever."""

    title: str
    body: str
    edited_at: datetime | None = field(name="lastEditedAt")


class IssueEvent(Model, frozen=True):
    id: int
    event: str  # labeled, unlabeled, renamed, closed, reopened and many more
    actor: User | None
    created_at: datetime
    label: Label | None = None


class Comment(Model, frozen=True):
    """In the flat conversation of an issue or a pull request."""

    id: int
    user: User | None
    issue_url: str
    created_at: datetime
    updated_at: datetime
    body: str = ""

    @property
    def number(self) -> int:
        return int(self.issue_url.rpartition("/")[2])


class RepoName(Model, frozen=True):
    id: int
    full_name: str


class Side(Model, frozen=True):
    ref: str
    sha: str
    repo: RepoName | None  # None once a fork is deleted


class ListedPull(Model, frozen=True):
    id: int
    number: int
    state: str  # open or closed
    title: str
    body: str | None
    html_url: str
    user: User | None
    head: Side
    base: Side
    updated_at: datetime
    merged_at: datetime | None

    @property
    def merged(self) -> bool:
        return self.merged_at is not None


class Pull(ListedPull, frozen=True):
    mergeable: bool | None  # None until GitHub has worked it out


class Review(Model, frozen=True):
    id: int
    user: User | None
    state: str  # APPROVED, CHANGES_REQUESTED, COMMENTED, DISMISSED or PENDING
    body: str


class ReviewComment(Model, frozen=True):
    id: int
    user: User | None
    body: str
    path: str
    diff_hunk: str
    pull_request_url: str
    pull_request_review_id: int | None
    updated_at: datetime
    line: int | None = None  # None if it is about the whole file, or the line has since changed
    in_reply_to_id: int | None = None

    @property
    def number(self) -> int:
        return int(self.pull_request_url.rpartition("/")[2])

    @property
    def thread(self) -> int:
        """The id of the thread's top comment, which a reply must name."""
        return self.in_reply_to_id or self.id


class Output(Model, frozen=True):
    title: str | None
    summary: str | None


class App(Model, frozen=True):
    slug: str = ""


class CheckRun(Model, frozen=True):
    id: int
    name: str
    status: str  # completed, or a way of not being so
    conclusion: str | None
    output: Output
    app: App | None

    @property
    def is_job(self) -> bool:
        """Whether GitHub Actions ran it. Its id is then its job's too, and it has a log."""
        return self.app is not None and self.app.slug == "github-actions"


class Status(Model, frozen=True):
    id: int
    context: str
    state: str  # error, failure, pending or success
    description: str | None


class WorkflowRun(Model, frozen=True):
    id: int
    workflow_id: int
    event: str
    status: str | None
    conclusion: str | None
    name: str | None = None


class Job(Model, frozen=True):
    id: int
    name: str
    status: str
    conclusion: str | None


class _Commit(Model, frozen=True):
    sha: str


class Branch(Model, frozen=True):
    name: str
    commit: _Commit

    @property
    def sha(self) -> str:
        return self.commit.sha
