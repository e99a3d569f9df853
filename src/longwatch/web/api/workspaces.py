"""Workspaces."""

from litestar import Router
from litestar.params import JSONBody

from longwatch.core.base import workspaces
from longwatch.core.base.lookup import PAGE
from longwatch.core.base.values import Page
from longwatch.core.base.workspaces import Listed
from longwatch.core.upkeep import removal
from longwatch.operations import edit_workspace
from longwatch.operations.edit_workspace import NewWorkspace, WorkspaceChange
from longwatch.web.api.folders import require_absolute
from longwatch.web.api.routes import Id, Limit, Offset, add, delete, get, handlers_in, owner_only, patch
from longwatch.web.caller import Calling


@get("/workspaces")
async def list_workspaces(caller: Calling, limit: Limit = PAGE, offset: Offset = 0) -> Page[Listed]:
    return await caller.read(workspaces.list_workspaces, limit, offset)


@add("/workspaces")
async def add_workspace(caller: Calling, data: JSONBody[NewWorkspace]) -> Listed:
    require_absolute(data.dir, *data.allow_write)
    return await caller.write(edit_workspace.add_workspace, caller.home, caller.settings, data)


@get("/workspaces/{id:str}")
async def show_workspace(caller: Calling, id: Id) -> Listed:
    return await caller.read(workspaces.show_workspace, id)


@patch("/workspaces/{id:str}")
async def set_workspace(caller: Calling, id: Id, data: JSONBody[WorkspaceChange]) -> Listed:
    require_absolute(data.dir, *data.allow_write)
    return await caller.write(edit_workspace.edit_workspace, caller.home, caller.settings, id, data)


@delete("/workspaces/{id:str}")
async def remove_workspace(caller: Calling, id: Id) -> removal.Removed:
    """Unbind its chats, stop its schedules and waiting goals for good, and forget it. No file is touched."""
    return await caller.write(removal.remove_workspace, id)


router = Router("/", tags=["workspaces"], guards=[owner_only], route_handlers=handlers_in(globals()))
