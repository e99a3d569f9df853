"""Adding a goal, from any door."""

from msgspec import Struct
from msgspec.structs import asdict, replace

from longwatch.core.base.actors import Actor
from longwatch.core.base.goal_parts import Start
from longwatch.core.base.model import Goal, GoalSpec
from longwatch.core.base.pull_parts import Pull
from longwatch.core.goals import goals
from longwatch.core.goals.owners import hidden
from longwatch.errors import Code, Misused
from longwatch.home import Home
from longwatch.operations import prepare_folder
from longwatch.operations.agent_options import as_configured
from longwatch.operations.edit_goal import GoalChange, spec_fields
from longwatch.settings import Settings
from longwatch.store.database import Store
from longwatch.store.transaction import Transaction


class GoalRequest(GoalChange, frozen=True, kw_only=True):
    """A new goal: its objective, the options that can change later, and those here that can't."""

    objective: str = ""  # with an issue, it is optional
    dir: str | None = None
    workspace: str | None = None
    workers: int = 1
    worktree: bool = False
    base: str | None = None  # implies `worktree`
    premerge: bool = False
    manual: bool = False
    plan_first: bool = False
    pr: bool = False
    repo: str | None = None  # of that pull request, if not that of the folder's remote
    issue: str | None = None  # its URL; implies `worktree`

    @property
    def needs_github(self) -> bool:
        return self.pr or self.issue is not None or self.repo is not None


class PreparedGoal(Struct, frozen=True):
    spec: GoalSpec
    start: Start | None
    hidden_checks: tuple[str, ...] = ()
    unmatched: tuple[str, ...] = ()  # protected patterns that name no file
    target: Pull | None = None  # where its pull request is to go


def goal_spec(
    tx: Transaction, home: Home, settings: Settings, request: GoalRequest, github_asked: bool = False
) -> GoalSpec:
    """Fill in a request's defaults, and refuse now what its first turn would.

    Schedules, delegations and imports store the result in their own ways. Doors use `prepare_goal`.
    `github_asked` says that `github.asking` sees to the issue and the repository.
    """
    return spec_and_unmatched(tx, home, settings, request, github_asked)[0]


def spec_and_unmatched(
    tx: Transaction, home: Home, settings: Settings, request: GoalRequest, github_asked: bool
) -> tuple[GoalSpec, tuple[str, ...]]:
    if (request.issue is not None or request.repo is not None) and not github_asked:
        raise Misused(Code.USAGE, "work that starts later can't name a repository; leave that out")
    if request.repo is not None and not request.pr:
        raise Misused(Code.USAGE, "a repository is named only for a pull request; ask for one too")
    request = replace(request, worktree=request.worktree or request.base is not None or bool(request.issue))
    on_branch = (request.worktree or request.workers > 1) and not request.manual
    place = prepare_folder.find_place(tx, home, settings, request.dir, request.workspace, anywhere=on_branch)
    base = GoalSpec(
        objective=request.objective,
        issue=request.issue,
        review=settings.review and not request.manual,
        **asdict(place),
    )
    if stored := prepare_folder.workspace_of(tx, place):
        fallback = () if request.manual else stored.fallback
        base = replace(
            base, checks=stored.checks, fallback=tuple(as_configured(settings, a) for a in fallback)
        )
    spec = replace(base, **spec_fields(home, settings, base, replace(request, dir=None, workspace=None)))
    spec = replace(spec, access=replace(spec.access, repository_only=bool(spec.issue)))
    if not spec.manual:
        prepare_folder.require_project(spec.dir)
    goals.require_spec(spec)
    if on_branch or spec.pr:
        prepare_folder.require_repository(
            prepare_folder.local_folder(tx, home, spec), not (spec.pr or spec.issue), spec.base
        )
    if spec.hide:
        spec = replace(
            spec, hide=prepare_folder.paths_to_hide(prepare_folder.local_folder(tx, home, spec), spec.hide)
        )
    protect, unmatched = prepare_folder.patterns_to_protect(tx, home, spec, spec.protect)
    return replace(spec, protect=protect), unmatched


def prepare_goal(
    home: Home,
    store: Store,
    settings: Settings,
    actor: Actor,
    request: GoalRequest,
    github_asked: bool = False,
) -> PreparedGoal:
    """Do the part of adding a goal that reads files, which may be too slow to keep other writers waiting."""
    actor.require("add a goal")
    spec, unmatched = store.read(spec_and_unmatched, home, settings, request, github_asked)
    held = request.hidden_checks or ()
    return PreparedGoal(spec, prepare_folder.manual_start(home, spec, bool(held)), held, unmatched)


def add_goal(
    tx: Transaction, actor: Actor, prepared: PreparedGoal, paused: bool = False, attended: bool = False
) -> Goal:
    """Store the goal. One that is `attended` at a terminal does not count against the daily cap."""
    spec = replace(prepared.spec, pool=None) if attended else prepared.spec
    spec = replace(spec, hidden=hidden.keep(tx, prepared.hidden_checks))
    goal = goals.add_goal(tx, actor, spec, paused, start=prepared.start)
    goals.warn_of_unmatched(tx, goal, prepared.unmatched)
    if prepared.target is None:
        return goal
    from longwatch.core.github import pulls  # most goals have no pull request

    return pulls.want(tx, actor, goal.id, prepared.target)
