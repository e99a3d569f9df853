"""`longwatch workspace`."""

from typing import Any

import click

from longwatch.cli.options import agent_options, fallback_options, given, paged
from longwatch.cli.output import Group, answer, answer_page
from longwatch.cli.session import Session
from longwatch.cli.spec_rows import grants
from longwatch.core.base import workspaces
from longwatch.core.base.actors import OWNER
from longwatch.core.base.workspaces import Listed
from longwatch.operations.edit_workspace import NewWorkspace, WorkspaceChange, add_workspace, edit_workspace
from longwatch.text import one_line

_check = click.option(
    "--check", "checks", multiple=True, metavar="CMD", help="For goals there that name none."
)


@click.group("workspace", cls=Group)
def command() -> None:
    """Name the folders that agents may work in."""


@command.command()
@click.argument("name")
@click.argument("dir", type=click.Path(), metavar="PATH")
@_check
@agent_options
@fallback_options
@click.option("--no-steward", is_flag=True, help="Keep it out of the steward's sight.")
def add(session: Session, /, no_steward: bool, **options: Any) -> None:
    """Name a folder. Its flags become the defaults for work there."""
    new = NewWorkspace(steward=not no_steward, **given(options))
    added = session.write(add_workspace, OWNER, session.home, session.settings, new)
    answer(session, added, f"Added workspace {added.name}: {_summary(added)}")


@command.command("set")
@click.argument("name")
@click.option("--dir", type=click.Path(), metavar="PATH", help="Its folder on this machine.")
@click.option("--keep-bindings", is_flag=True, help="Let the chats that are bound to it see the new folder.")
@_check
@click.option("--no-checks", is_flag=True, help="Remove the stored checks.")
@agent_options
@fallback_options
@click.option("--steward/--no-steward", default=None, help="Whether the steward may see and use it.")
@click.option("--reset", is_flag=True, help="Forget the stored agents, checks and access first.")
def change(session: Session, /, name: str, **options: Any) -> None:
    """Change a workspace. --allow-* and --env add to what is stored; --no-network drops names and ports."""
    change = WorkspaceChange(**given(options))
    changed = session.write(edit_workspace, OWNER, session.home, session.settings, name, change)
    answer(session, changed, f"Changed workspace {changed.name}: {_summary(changed)}")


@command.command("list")
@paged
def list_(session: Session, limit: int | None) -> None:
    """List the workspaces."""
    answer_page(
        session,
        session.store.read(workspaces.list_workspaces, limit),
        ("NAME", "FOLDER AND FLAGS"),
        lambda workspace: (workspace.name, _summary(workspace)),
        "No workspaces yet; add one with `longwatch workspace add NAME PATH`.",
    )


@command.command()
@click.argument("name")
def remove(session: Session, name: str) -> None:
    """Forget a workspace. Its chats are unbound, and its schedules and waiting goals stop for good.

    No file is touched. To change a workspace, use `workspace set`.
    """
    from longwatch.core.upkeep.removal import remove_workspace  # it loads most of the core

    removed = session.store.write(remove_workspace, OWNER, name)
    affected = {
        "Chats unbound": removed.dependents.chats,
        "Schedules that will not run again": removed.dependents.schedules,
        "Goals that will not start": removed.dependents.goals,
        "Repositories whose issues start no more work": removed.dependents.repos,
    }
    lines = [f"{title}: {', '.join(ids)}" for title, ids in affected.items() if ids]
    answer(session, removed, "\n".join([f"Removed workspace {removed.name}.", *lines]))


def _summary(workspace: Listed) -> str:
    folders = workspace.folders
    places = [folder.dir if len(folders) == 1 else f"{folder.machine}:{folder.dir}" for folder in folders]
    flags = [
        workspace.agent.label,
        *(f"then {each.label}" for each in workspace.fallback),
        *grants(workspace.access),
        *([] if workspace.steward else ["no steward"]),
        *(f"check `{one_line(check)}`" for check in workspace.checks),  # last, since a list cuts its lines
    ]
    return f"{', '.join(places)} ({'; '.join(flags)})"
