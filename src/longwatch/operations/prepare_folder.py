"""Finding the folder that a request names, and refusing one that the work could not use."""

import os
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from longwatch.core.base import workspaces
from longwatch.core.base.goal_parts import Start
from longwatch.core.base.lookup import get, known
from longwatch.core.base.model import ConversationSpec, GoalSpec, Workspace
from longwatch.core.base.values import Access, Agent
from longwatch.errors import Code, Invalid, NotFound
from longwatch.home import Home
from longwatch.operations.agent_options import as_configured
from longwatch.settings import Settings
from longwatch.store.transaction import Transaction
from longwatch.text import one_line, require_text
from longwatch.texts import Action


class Place(Struct, frozen=True):
    """Where work happens, with the default agent and access there. Specs have fields of the same names."""

    workspace: str | None
    dir: str | None
    machine: str | None
    path: str
    agent: Agent
    access: Access


def find_place(
    tx: Transaction, home: Home, settings: Settings, dir: str | None, workspace: str | None, anywhere: bool
) -> Place:
    """Resolve a folder or a workspace. With `anywhere`, a workspace is left to any machine that has it."""
    if (workspace is None) == (dir is None):
        raise Invalid(Code.NO_FOLDER, "name either a folder or a workspace to work in")
    if dir is not None:
        dir = existing_folder(dir)
        stored = workspaces.workspace_at(tx, home.machine, dir)
    else:
        stored = get(tx, Workspace, known(workspace))
        workspace = stored.id
        if not anywhere and (folder := workspaces.folder_on(tx, workspace, home.machine)):
            dir = existing_folder(folder.dir)
    agent, access = (stored.agent, stored.access) if stored else (Agent(settings.host), Access())
    machine = home.machine if dir else None
    return Place(workspace, dir, machine, current_path(), as_configured(settings, agent), access)


def workspace_of(tx: Transaction, place: Place) -> Workspace | None:
    """The workspace whose stored flags are the defaults there."""
    if place.workspace:
        return get(tx, Workspace, place.workspace)
    return workspaces.workspace_at(tx, known(place.machine), known(place.dir))


def current_path() -> str:
    """This process's PATH, stored with the work so that a service finds the same programs later."""
    return os.environ.get("PATH", os.defpath)


def existing_folder(typed: str) -> str:
    folder = Path(os.path.expanduser(require_text("folder", typed))).resolve()
    if not os.path.isdir(folder):
        raise NotFound(Code.NO_FOLDER, "there is no folder {}; check the path", one_line(str(folder), 200))
    return str(folder)


def local_folder(tx: Transaction, home: Home, spec: GoalSpec | ConversationSpec | Place) -> Path | None:
    """The work's folder on this machine, or None if only others have its workspace."""
    place = spec if spec.dir else workspaces.folder_on(tx, spec.workspace, home.machine)
    return Path(place.dir) if place and place.dir else None


def require_project(dir: str | None) -> None:
    """Refuse a folder that holds the home, where an agent could write ~/.bashrc and a snapshot copy keys."""
    if dir and Path.home().resolve().is_relative_to(dir):
        raise Invalid(
            Code.NOT_A_PROJECT,
            "{} holds your whole home; name a project's folder{}",
            dir,
            Action(None, " with --dir"),
        )


def require_repository(folder: Path | None, optional: bool = True, base: str | None = None) -> None:
    """Refuse a folder with no commit to branch from. None is another machine's, whose runner will look.

    If the branch is `optional`, the refusal says how to do without one.
    """
    from longwatch.workspace.repository import MAKE_ONE, Repository  # git is slow to load

    if folder:
        existing_folder(str(folder))
        if optional and Repository.find(folder) is None:
            message = (
                "{} is not in a git repository, so the work can't have a branch of its own; "
                "{}, or turn that off (`worktree`) to edit the folder itself"
            )
            raise Invalid(Code.NO_REPOSITORY, message, folder, MAKE_ONE)
        repository = Repository.require(folder)
        repository.tip()
        if base:
            repository.revision(base)


def paths_to_hide(folder: Path | None, typed: Sequence[str]) -> tuple[str, ...]:
    """As a goal stores them: relative to its folder if they are in it. None is another machine's folder."""
    from longwatch.workspace.layers.hiding import Hiding  # git is slow to load, and most commands need none

    paths = [Path(os.path.expanduser(require_text("hidden path", name))) for name in typed]
    if folder:
        paths = [Path(os.path.realpath(folder / path)) for path in paths]
        Hiding(folder, map(str, paths)).require_secret()
        paths = [path.relative_to(folder) if folder in path.parents else path for path in paths]
    return tuple(dict.fromkeys(map(str, paths)))


def patterns_to_protect(
    tx: Transaction, home: Home, spec: GoalSpec, typed: Sequence[str]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """As a goal stores them, and those of them that match no file."""
    if not typed:
        return (), ()
    from longwatch.workspace.protecting import as_meant  # git is slow to load, and most commands need none

    return as_meant(local_folder(tx, home, spec), typed)


def manual_start(home: Home, spec: GoalSpec, hidden: bool = False) -> Start | None:
    """Record a manual goal's files if its checks need them, since no runner will look at its folder."""
    if not (
        spec.manual and spec.dir and (hidden or spec.checks or spec.always or spec.protect or spec.premerge)
    ):
        return None
    from longwatch.operations.start import observe_start  # git is slow to load, and most commands need none

    return observe_start(home, spec, Path(spec.dir))
