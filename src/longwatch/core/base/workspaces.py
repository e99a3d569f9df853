"""Named folders that agents may work in, and the host and access that the owner stored for each."""

import re

from msgspec import Struct

from longwatch.core.base.actors import Actor
from longwatch.core.base.lookup import PAGE, get, page
from longwatch.core.base.model import Folder, Workspace
from longwatch.core.base.values import Access, Agent, Page, Problem
from longwatch.errors import Code, Conflict, Invalid
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Transaction
from longwatch.text import one_line, require_text
from longwatch.texts import Action, Phrase

# Added to a workspace's name in the rows that outlive it. No workspace can be given such a name.
REMOVED = " (removed)"
HOST = r"codex|claude|acp:[\w.-]+"
_CLAUDE_EFFORTS = ("low", "medium", "high", "xhigh", "max")
_MOST_FALLBACKS = 8


class Listed(Struct, frozen=True):
    name: str
    agent: Agent
    access: Access
    steward: bool
    folders: list[Folder]
    fallback: tuple[Agent, ...] = ()
    checks: tuple[str, ...] = ()


def require_agent(agent: Agent) -> None:
    if not re.fullmatch(HOST, agent.host):
        message = "'{}' is no host; use codex, claude or acp:NAME"
        raise Invalid(Code.BAD_HOST, message, one_line(agent.host, 40))
    if agent.effort is None:
        return
    if agent.host.startswith("acp:"):
        message = "{} takes no effort from longwatch; leave that out, and set it in the agent's own settings"
        raise Invalid(Code.BAD_EFFORT, message, agent.host)
    # Codex's levels are each model's own, so the host checks them as it starts.
    if not re.fullmatch("|".join(_CLAUDE_EFFORTS) if agent.host == "claude" else "[a-z]{1,20}", agent.effort):
        levels = ", ".join(_CLAUDE_EFFORTS if agent.host == "claude" else _CLAUDE_EFFORTS[:3])
        message = "'{}' is no effort of {}; use a level such as {}"
        raise Invalid(Code.BAD_EFFORT, message, one_line(agent.effort, 40), agent.host, levels)


def require_fallback(fallback: tuple[Agent, ...], access: Access) -> None:
    """A fallback has the same access as the agent that it follows, so one that needs more is refused."""
    if len(fallback) > _MOST_FALLBACKS:
        raise Invalid(Code.BAD_AGENT, "name at most {} fallbacks", _MOST_FALLBACKS)
    for agent in fallback:
        require_agent(agent)
        if agent.host.startswith("acp:") and not access.network:
            message = (
                "the fallback {} needs the network, and no fallback gets more access; {}, or leave it out"
            )
            allow = Action(Phrase("allow the network"), "allow it with --network")
            raise Invalid(Code.BAD_AGENT, message, agent.label, allow)


def require_access(access: Access) -> None:
    for name in access.env:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            raise Invalid(
                Code.BAD_ENV,
                "a variable is passed on by its name alone{}",
                Action(Phrase(", such as NPM_TOKEN"), ", as in --env NPM_TOKEN"),
            )
    for path in access.allow_write:
        if not require_text("writable path", path).startswith("/"):
            raise Invalid(Code.BAD_PATH, "'{}' is not an absolute path; give the whole path", one_line(path))


def add_workspace(tx: Transaction, actor: Actor, workspace: Workspace, folder: Folder) -> Listed:
    """Register a workspace. On a further machine, this adds its folder and leaves the rest as it is."""
    actor.require("add a workspace")
    name = workspace.id.lower()
    if not re.fullmatch(r"\w[\w.-]{0,63}", name):
        message = "a workspace's name is up to 64 letters, digits, '.', '-' or '_'; change it"
        raise Invalid(Code.BAD_NAME, message)
    if folder_on(tx, name, folder.machine):
        message = "workspace {} exists already; {}"
        raise Conflict(
            Code.EXISTS,
            message,
            name,
            Action(Phrase("edit it in the list"), "change it with `longwatch workspace set`"),
        )
    known = tx.first(Workspace, "id = ?", name) or tx.insert(Workspace(id=name))
    if tx.value("SELECT 1 FROM folders WHERE workspace = ?", name):
        workspace = known
    stored = (workspace.agent, workspace.access, workspace.steward)
    return set_workspace(tx, actor, name, *stored, folder, False, workspace.fallback, workspace.checks)


def set_workspace(
    tx: Transaction,
    actor: Actor,
    name: str,
    agent: Agent | None = None,
    access: Access | None = None,
    steward: bool | None = None,
    folder: Folder | None = None,
    keep_bindings: bool = False,
    fallback: tuple[Agent, ...] | None = None,
    checks: tuple[str, ...] | None = None,
) -> Listed:
    """Change what is given. Bound chats follow to another folder only with `keep_bindings`."""
    actor.require("change a workspace")
    old = get(tx, Workspace, name)
    steward = old.steward if steward is None else steward
    new = tx.update(
        old,
        agent=agent or old.agent,
        access=access or old.access,
        steward=steward,
        fallback=old.fallback if fallback is None else fallback,
        checks=old.checks if checks is None else checks,
    )
    require_agent(new.agent)
    require_fallback(new.fallback, new.access)
    require_access(new.access)
    if folder:
        here, chats = folder_on(tx, new.id, folder.machine), bound_chats(tx, new.id)
        if chats and here and here.dir != folder.dir and not keep_bindings:
            cause = Phrase("the chats bound to {} ({}) would see the new folder", new.id, ", ".join(chats))
            raise Conflict(
                Code.BOUND,
                "{}; {}",
                cause,
                Action(
                    Phrase("unbind them first, or choose to keep them"),
                    "unbind them first, or keep the bindings (--keep-bindings)",
                ),
            )
        tx.run("DELETE FROM folders WHERE workspace = ? AND machine = ?", new.id, folder.machine)
        tx.insert(Folder(workspace=new.id, machine=folder.machine, dir=folder.dir, path=folder.path))
    tx.emit(EventKind.WORKSPACE_CHANGED, workspace=new.id)
    return _listed(tx, new)


def removal(name: str | None, work: str) -> Problem | None:
    """Why `work` (a noun) that names this workspace can't go on, or None if the workspace was not removed."""
    if not (name and name.endswith(REMOVED)):
        return None
    cause = Phrase("workspace {} was removed", name.removesuffix(REMOVED))
    return Problem(
        Code.NO_WORKSPACE,
        Phrase("{}, so this {} can't run again; start a new one in its place", cause, Phrase(work)),
    )


def bound_chats(tx: Transaction, name: str) -> list[str]:
    return tx.column("SELECT chat FROM bindings WHERE workspace = ? ORDER BY created, id", name)


def show_workspace(tx: Transaction, name: str) -> Listed:
    return _listed(tx, get(tx, Workspace, name))


def list_workspaces(tx: Transaction, limit: int | None = PAGE, offset: int = 0) -> Page[Listed]:
    found = page(tx, Workspace, "TRUE", order="id", limit=limit, offset=offset)
    return Page([_listed(tx, workspace) for workspace in found.items], found.total)


def folder_on(tx: Transaction, workspace: str | None, machine: str) -> Folder | None:
    return tx.first(Folder, "workspace = ? AND machine = ?", workspace, machine)


def workspace_at(tx: Transaction, machine: str, dir: str) -> Workspace | None:
    """The workspace whose folder this is, if any: its stored flags are the defaults there."""
    where = "id IN (SELECT workspace FROM folders WHERE machine = ? AND dir = ?) ORDER BY id"
    return tx.first(Workspace, where, machine, dir)


def _listed(tx: Transaction, workspace: Workspace) -> Listed:
    folders = tx.all(Folder, "workspace = ? ORDER BY machine", workspace.id)
    stored = (workspace.agent, workspace.access, workspace.steward)
    return Listed(workspace.id, *stored, folders, workspace.fallback, workspace.checks)
