"""Finding out, as a chat is bound, what would make its requests fail on this machine."""

from pathlib import Path

from longwatch.core.base import workspaces
from longwatch.core.channels import grants, places
from longwatch.core.channels.grants import Binding
from longwatch.errors import LongwatchError
from longwatch.home import Home
from longwatch.operations.prepare_folder import require_repository
from longwatch.store.transaction import Transaction


def binding_problems(tx: Transaction, home: Home, binding: Binding) -> list[str]:
    folder = workspaces.folder_on(tx, binding.workspace, home.machine)
    try:
        if folder and places.needs_checkout(grants.get_app(tx, binding.app), binding):
            require_repository(Path(folder.dir), optional=False)
    except LongwatchError as error:
        return [f"every request will fail while {error}"]
    return []
