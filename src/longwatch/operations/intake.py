"""Turning what was asked for, at any door, into what is stored.

What the request says beats what its workspace stores, which beats the settings.
"""

import os
from pathlib import Path
from typing import Literal, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from longwatch.core.base import workspaces
from longwatch.core.base.lookup import get, known
from longwatch.core.base.model import (
    Access,
    Agent,
    Budget,
    ConversationSpec,
    Goal,
    GoalSpec,
    Start,
    Workspace,
)
from longwatch.core.goals.goals import GoalEdit
from longwatch.errors import Invalid, NotFound
from longwatch.home import Home
from longwatch.settings import Program, Settings
from longwatch.store.transaction import Transaction
from longwatch.text import one_line, require_text

S = TypeVar("S", bound=Struct)


class Where(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The folder, agent and access. Whatever is left out has its default."""

    dir: str | None = None
    workspace: str | None = None
    host: str | None = None
    model: str | None = None
    provider: str | None = None
    network: bool | None = None
    allow_write: tuple[str, ...] = ()
    env: tuple[str, ...] = ()


class GoalRequest(Where, frozen=True, kw_only=True):
    objective: str
    checks: tuple[str, ...] = ()
    protect: tuple[str, ...] = ()
    review: bool = False
    review_host: str | None = None
    review_model: str | None = None
    workers: int = 1
    worktree: bool = False
    premerge: bool = False
    manual: bool = False
    max_turns: int | None = None
    max_tokens: int | None = None
    max_seconds: float | None = None
    turn_seconds: float | None = None
    check_seconds: float | None = None


def with_given(base: S, **values: object) -> S:
    return replace(base, **{name: value for name, value in values.items() if value is not None})


def existing_folder(typed: str) -> str:
    folder = Path(os.path.expanduser(require_text("folder", typed))).resolve()
    if not os.path.isdir(folder):
        raise NotFound("no_folder", f"there is no folder {one_line(str(folder), 200)}; check the path")
    return str(folder)


def require_project(dir: str) -> None:
    """An agent that may write ~/.bashrc has left its sandbox, and a snapshot would copy every key there."""
    if Path.home().resolve().is_relative_to(dir):
        raise Invalid("not_a_project", f"{dir} holds your whole home; name a project's folder with --dir")


def choose_agent(
    settings: Settings, base: Agent, host: str | None, model: str | None, provider: str | None
) -> Agent:
    """A model or provider that was stored for one host means nothing to another."""
    base = Agent(host) if host and host != base.host else base
    program = {"codex": settings.codex, "claude": settings.claude}.get(base.host, Program())
    return Agent(
        base.host, model or base.model or program.model, provider or base.provider or program.provider
    )


def choose_access(base: Access, where: Where) -> Access:
    paths = (
        os.path.realpath(os.path.expanduser(require_text("writable path", path)))
        for path in where.allow_write
    )
    return with_given(
        base,
        network=where.network,
        allow_write=tuple(dict.fromkeys((*base.allow_write, *paths))),
        env=tuple(dict.fromkeys((*base.env, *where.env))),
    )


def choose_budget(base: Budget, request: GoalRequest) -> Budget:
    return with_given(
        base,
        turns=request.max_turns,
        tokens=request.max_tokens,
        seconds=request.max_seconds,
        turn_seconds=request.turn_seconds,
        check_seconds=request.check_seconds,
    )


def choose_reviewer(settings: Settings, worker: Agent, request: GoalRequest) -> Agent | None:
    if request.review_host or request.review_model:
        return choose_agent(settings, worker, request.review_host, request.review_model, None)
    return None


def conversation_spec(
    tx: Transaction,
    home: Home,
    settings: Settings,
    where: Where,
    door: str = "cli",
    write: bool = False,
    kind: Literal["chat", "steward"] = "chat",
    anywhere: bool = False,
) -> ConversationSpec:
    """With `anywhere`, work in a workspace goes to any machine that has it, not to this one."""
    if kind == "steward":
        base = Agent(settings.steward.host or settings.host, settings.steward.model)
        agent = choose_agent(settings, base, where.host, where.model, where.provider)
        return ConversationSpec(kind=kind, door=door, path=_path(), agent=agent, access=Access(write=write))
    if (where.workspace is None) == (where.dir is None):
        raise Invalid("no_folder", "name either a folder or a workspace to work in")
    dir = where.dir and existing_folder(where.dir)
    stored = (
        workspaces.workspace_at(tx, home.machine, dir) if dir else get(tx, Workspace, known(where.workspace))
    )
    if stored and not dir and not anywhere and (folder := workspaces.folder_on(tx, stored.id, home.machine)):
        dir = existing_folder(folder.dir)
    if write and dir:
        require_project(dir)
    return ConversationSpec(
        door=door,
        workspace=stored.id if stored and where.workspace else None,
        dir=dir,
        path=_path(),
        machine=home.machine if dir else None,
        agent=choose_agent(
            settings,
            stored.agent if stored else Agent(settings.host),
            where.host,
            where.model,
            where.provider,
        ),
        access=replace(choose_access(stored.access if stored else Access(), where), write=write),
    )


def goal_spec(tx: Transaction, home: Home, settings: Settings, request: GoalRequest) -> GoalSpec:
    anywhere = (request.worktree or request.workers > 1) and not request.manual
    place = conversation_spec(tx, home, settings, request, anywhere=anywhere)
    if place.dir and not request.manual:
        require_project(place.dir)
    reviewer = choose_reviewer(settings, place.agent, request)
    return GoalSpec(
        objective=request.objective,
        checks=request.checks,
        protect=request.protect,
        workspace=place.workspace,
        dir=place.dir,
        path=place.path,
        machine=place.machine,
        agent=place.agent,
        reviewer=reviewer,
        access=place.access,
        budget=choose_budget(Budget(), request),
        workers=request.workers,
        worktree=request.worktree,
        review=request.review or reviewer is not None,
        premerge=request.premerge,
        manual=request.manual,
    )


def goal_edit(settings: Settings, goal: Goal, request: GoalRequest) -> GoalEdit:
    """What is given replaces what the goal has; variables and writable paths add up."""
    agent = goal.agent
    if request.host or request.model or request.provider:
        agent = choose_agent(settings, agent, request.host, request.model, request.provider)
    reviewer = choose_reviewer(settings, agent, request)
    return GoalEdit(
        objective=request.objective or goal.objective,
        checks=request.checks or goal.checks,
        protect=request.protect or goal.protect,
        agent=agent,
        reviewer=reviewer or goal.reviewer,
        access=choose_access(goal.access, request),
        budget=choose_budget(goal.budget, request),
        review=goal.review or request.review or reviewer is not None,
    )


def local_folder(tx: Transaction, home: Home, spec: GoalSpec | ConversationSpec) -> Path | None:
    place = spec if spec.dir else workspaces.folder_on(tx, spec.workspace, home.machine)
    return Path(place.dir) if place and place.dir else None


def require_repository(tx: Transaction, home: Home, spec: GoalSpec | ConversationSpec) -> None:
    """For work on a branch: refuse now what its first turn would. Another machine's folder is left to it."""
    from longwatch.workspace.repository import Repository  # git is slow to load, and most commands need none

    if folder := local_folder(tx, home, spec):
        repository = Repository.find(folder)
        if repository is None:
            raise Invalid(
                "no_repository",
                f"{folder} is not in a git repository, so the work can't have a branch of its own; "
                "run `git init` and commit, or turn that off (`worktree`) to edit the folder itself",
            )
        repository.tip()


def manual_start(home: Home, spec: GoalSpec) -> Start | None:
    """No runner will look at a manual goal's folder, so if its files matter that happens as it is added."""
    if not (spec.manual and spec.dir and (spec.checks or spec.protect or spec.premerge)):
        return None
    from longwatch.operations.start import observe_start  # git is slow to load, and most commands need none

    return observe_start(home, spec, Path(spec.dir))


def _path() -> str:
    return os.environ.get("PATH", os.defpath)
