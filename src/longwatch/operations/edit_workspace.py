"""Adding a workspace or changing one, from any door."""

from msgspec.structs import replace

from longwatch.core.base import workspaces
from longwatch.core.base.actors import Actor
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Folder, Workspace
from longwatch.core.base.values import Agent
from longwatch.core.base.workspaces import Listed
from longwatch.core.goals.todos import require_checks
from longwatch.home import Home
from longwatch.operations.agent_options import AgentOptions, choose_access, choose_agent, choose_fallback
from longwatch.operations.prepare_folder import current_path, existing_folder
from longwatch.settings import Program, Settings
from longwatch.store.transaction import Transaction


class WorkspaceOptions(AgentOptions, frozen=True, kw_only=True):
    fallback: tuple[str, ...] | None = None  # named agents, or hosts
    checks: tuple[str, ...] | None = None  # for the goals there that name none


class NewWorkspace(WorkspaceOptions, frozen=True, kw_only=True):
    name: str
    dir: str
    steward: bool | None = None


class WorkspaceChange(WorkspaceOptions, frozen=True, kw_only=True):
    """Only what is given changes. The lists of access add to what is stored, unless it is `reset`.

    While chats are bound to the workspace, another `dir` needs `keep_bindings`.
    """

    dir: str | None = None
    steward: bool | None = None
    reset: bool = False
    keep_bindings: bool = False


def add_workspace(tx: Transaction, actor: Actor, home: Home, settings: Settings, new: NewWorkspace) -> Listed:
    blank = Workspace(id=new.name, agent=Agent(settings.host), steward=new.steward is not False)
    workspace = _choose(settings, blank, new)
    return workspaces.add_workspace(tx, actor, workspace, _folder_here(home, new.name, new.dir))


def edit_workspace(
    tx: Transaction, actor: Actor, home: Home, settings: Settings, name: str, change: WorkspaceChange
) -> Listed:
    old = get(tx, Workspace, name)
    folder = None if change.dir is None else _folder_here(home, name, change.dir)
    new = _choose(settings, Workspace(id=name, agent=Agent(settings.host)) if change.reset else old, change)
    return workspaces.set_workspace(
        tx,
        actor,
        name,
        new.agent,
        new.access,
        change.steward,
        folder,
        change.keep_bindings,
        new.fallback,
        new.checks,
    )


def _choose(settings: Settings, base: Workspace, options: WorkspaceOptions) -> Workspace:
    # With no defaults, so that only what was said is stored and the rest follows config.toml.
    bare = replace(settings, codex=Program(), claude=Program())
    require_checks(options.checks or ())
    return replace(
        base,
        agent=choose_agent(bare, base.agent, options),
        access=choose_access(base.access, options),
        fallback=base.fallback if options.fallback is None else choose_fallback(bare, options.fallback),
        checks=base.checks if options.checks is None else options.checks,
    )


def _folder_here(home: Home, workspace: str, dir: str) -> Folder:
    return Folder(workspace=workspace, machine=home.machine, dir=existing_folder(dir), path=current_path())
