"""Work that starts from the web stays out of the owner's checkout, unless it is told otherwise."""

from pathlib import Path

from longwatch.core import workspaces
from longwatch.core.model import ConversationSpec, GoalSpec
from longwatch.errors import Invalid
from longwatch.runner.context import Context
from longwatch.workspace.repository import Repository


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
                f"{place.dir} is not in a git repository, so the work can't have a worktree; "
                "run `git init` and commit, or set `worktree` to false to edit the folder itself",
            )
        repository.tip()
