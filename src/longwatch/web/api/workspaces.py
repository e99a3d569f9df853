"""Workspaces."""

from litestar import Router
from litestar.params import JSONBody
from msgspec.structs import asdict

from longwatch.core.base import workspaces
from longwatch.core.base.actors import Actor
from longwatch.core.base.lookup import PAGE
from longwatch.core.base.model import Access, Agent, Page, Workspace
from longwatch.core.base.workspaces import Listed
from longwatch.core.upkeep import removal
from longwatch.operations.intake import Where
from longwatch.operations.workspace_intake import choose, folder_here
from longwatch.store.transaction import Transaction
from longwatch.web.api.folders import require_absolute
from longwatch.web.api.routes import Body, Id, Limit, Offset, add, delete, get, owner_only, patch
from longwatch.web.caller import Calling


class _Fields(Body, frozen=True, kw_only=True):
    dir: str | None = None
    host: str | None = None
    model: str | None = None
    provider: str | None = None
    network: bool | None = None
    allow_write: tuple[str, ...] = ()
    env: tuple[str, ...] = ()
    steward: bool | None = None


class WorkspaceChange(_Fields, frozen=True, kw_only=True):
    """Only what is given changes. `allow_write` and `env` add to what the workspace has.

    While chats are bound to it, another `dir` needs `keep_bindings`.
    """

    keep_bindings: bool = False


class NewWorkspace(_Fields, frozen=True, kw_only=True):
    name: str
    dir: str


@get("/workspaces")
async def list_workspaces(caller: Calling, limit: Limit = PAGE, offset: Offset = 0) -> Page[Listed]:
    return await caller.read(workspaces.list_workspaces, limit, offset)


@add("/workspaces")
async def add_workspace(caller: Calling, data: JSONBody[NewWorkspace]) -> Listed:
    context = caller.context
    agent, access = _chosen(data, Agent(context.settings.host), Access())
    workspace = Workspace(id=data.name, agent=agent, access=access, steward=data.steward is not False)
    return await caller.write(
        workspaces.add_workspace, workspace, folder_here(context.home, data.name, data.dir)
    )


@get("/workspaces/{id:str}")
async def show_workspace(caller: Calling, id: Id) -> Listed:
    return await caller.read(workspaces.show_workspace, id)


@patch("/workspaces/{id:str}")
async def set_workspace(caller: Calling, id: Id, data: JSONBody[WorkspaceChange]) -> Listed:
    def change(tx: Transaction, actor: Actor) -> Listed:
        old = workspaces.show_workspace(tx, id)
        agent, access = _chosen(data, old.agent, old.access)
        folder = None if data.dir is None else folder_here(caller.context.home, id, data.dir)
        return workspaces.set_workspace(
            tx, actor, id, agent, access, data.steward, folder, data.keep_bindings
        )

    return await caller.write(change)


@delete("/workspaces/{id:str}")
async def remove_workspace(caller: Calling, id: Id) -> removal.Removed:
    """Unbind its chats, stop its schedules and waiting goals for good, and forget it. No file is touched."""
    return await caller.write(removal.remove_workspace, id)


def _chosen(change: _Fields, agent: Agent, access: Access) -> tuple[Agent, Access]:
    require_absolute(change.dir, *change.allow_write)
    where = Where(
        **{name: value for name, value in asdict(change).items() if name in Where.__struct_fields__}
    )
    return choose(agent, access, where)


router = Router(
    "/",
    tags=["workspaces"],
    guards=[owner_only],
    route_handlers=[list_workspaces, add_workspace, show_workspace, set_workspace, remove_workspace],
)
