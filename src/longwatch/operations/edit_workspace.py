"""Adding a workspace or changing one, from any door."""

from longwatch.core.base import workspaces
from longwatch.core.base.actors import Actor
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Access, Agent, Folder, Workspace
from longwatch.core.base.workspaces import Listed
from longwatch.home import Home
from longwatch.operations.agent_options import AgentOptions, choose_access, choose_agent
from longwatch.operations.prepare_folder import current_path, existing_folder
from longwatch.settings import Settings
from longwatch.store.transaction import Transaction


class NewWorkspace(AgentOptions, frozen=True, kw_only=True):
    name: str
    dir: str
    steward: bool | None = None


class WorkspaceChange(AgentOptions, frozen=True, kw_only=True):
    """Only what is given changes. The lists add to what is stored, unless it is `reset`.

    While chats are bound to the workspace, another `dir` needs `keep_bindings`.
    """

    dir: str | None = None
    steward: bool | None = None
    reset: bool = False
    keep_bindings: bool = False


def add_workspace(tx: Transaction, actor: Actor, home: Home, settings: Settings, new: NewWorkspace) -> Listed:
    agent, access = _choose(Agent(settings.host), Access(), new)
    workspace = Workspace(id=new.name, agent=agent, access=access, steward=new.steward is not False)
    return workspaces.add_workspace(tx, actor, workspace, _folder_here(home, new.name, new.dir))


def edit_workspace(
    tx: Transaction, actor: Actor, home: Home, settings: Settings, name: str, change: WorkspaceChange
) -> Listed:
    old = get(tx, Workspace, name)
    base = (Agent(settings.host), Access()) if change.reset else (old.agent, old.access)
    folder = None if change.dir is None else _folder_here(home, name, change.dir)
    agent, access = _choose(*base, change)
    return workspaces.set_workspace(
        tx, actor, name, agent, access, change.steward, folder, change.keep_bindings
    )


def _choose(agent: Agent, access: Access, options: AgentOptions) -> tuple[Agent, Access]:
    # With no settings, so that only what was said is stored and the rest follows config.toml.
    return choose_agent(Settings(), agent, options), choose_access(access, options)


def _folder_here(home: Home, workspace: str, dir: str) -> Folder:
    return Folder(workspace=workspace, machine=home.machine, dir=existing_folder(dir), path=current_path())
