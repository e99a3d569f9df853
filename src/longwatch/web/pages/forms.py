"""What a form offers when it asks where to work, and with which host."""

from longwatch.core.base import workspaces
from longwatch.core.views import overview
from longwatch.hosts.registry import host_names
from longwatch.runner.context import Context
from longwatch.store.transaction import Transaction
from longwatch.web.pages.rendering import Values


def choices(tx: Transaction, context: Context) -> Values:
    named = [workspace.name for workspace in workspaces.list_workspaces(tx).items]
    return {
        "places": [*named, *overview.recent_folders(tx, context.home.machine)],
        "hosts": host_names(context.settings),
        "agents": list(context.settings.agents),
    }
