"""Folders that a request names."""

from pathlib import Path

from longwatch.core import workspaces
from longwatch.core.model import ConversationSpec, GoalSpec
from longwatch.errors import Invalid
from longwatch.runner.context import Context
from longwatch.text import one_line
from longwatch.workspace.repository import Repository


def require_absolute(*paths: str | None) -> None:
    """The caller's current folder is not ours, so a relative path would name some other place."""
    for path in paths:
        if path is not None and not path.startswith(("/", "~")):
            raise Invalid("bad_path", f"'{one_line(path)}' is not an absolute path; give the whole path")


def require_repository(context: Context, spec: GoalSpec | ConversationSpec) -> None:
    """Refuse now what the first turn would. A folder on another machine is left to that one."""
    place = (
        spec if spec.dir else context.store.read(workspaces.folder_on, spec.workspace, context.home.machine)
    )
    if place and place.dir:
        repository = Repository.find(Path(place.dir))
        if repository is None:
            raise Invalid(
                "no_repository",
                f"{place.dir} is not in a git repository, so the work can't have a branch of its own; "
                "run `git init` and commit, or turn that off (`worktree`) to edit the folder itself",
            )
        repository.tip()
