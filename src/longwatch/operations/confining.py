"""The sandbox that a goal, a chat or a schedule gets, and how its commands' results are told."""

from pathlib import Path

from longwatch.core.base.values import Access
from longwatch.core.goals.owners import hidden
from longwatch.errors import Code, NotFound
from longwatch.home import Home
from longwatch.sandbox.commands import CommandResult
from longwatch.sandbox.confinement import Confinement
from longwatch.sandbox.environment import search_path
from longwatch.store.database import Store, store_files
from longwatch.text import format_duration, storable
from longwatch.texts import Phrase, joined
from longwatch.workspace.layers.hiding import Hiding


def require_folder(folder: Path) -> None:
    if not folder.is_dir():
        raise NotFound(Code.NO_FOLDER, "the folder {} is gone; put it back, or start again elsewhere", folder)


def confine(home: Home, owner: str, folder: Path, path: str, access: Access, write: bool) -> Confinement:
    """`owner` is the goal or conversation whose scratch folder it gets."""
    require_folder(folder)
    personal = not (access.guest or access.repository_only)
    return Confinement(
        folder=folder,
        scratch=home.scratch(owner),
        state=home.state,
        work=home.work,
        store=tuple(store_files(home)),
        path=search_path(folder, path),
        write=write,
        network=access.network and not access.guest,
        domains=() if access.guest else access.allow_domain,
        ports=() if access.guest else access.allow_port,
        guest=access.guest,
        repository_only=access.repository_only and not access.guest,
        allow_write=tuple(map(Path, access.allow_write)) if write and personal else (),
        env=access.env if personal else (),
    )


def hidden_outside(store: Store, home: Home, folder: Path) -> tuple[Path, ...]:
    """What unfinished goals keep for their hidden checks, away from this folder."""
    held = store.read(hidden.hidden_on, home.machine)
    paths = (path for dir, hide in held for path in Hiding(Path(dir).resolve(), hide).with_caches())
    return tuple(path for path in paths if not (path.is_relative_to(folder) or folder.is_relative_to(path)))


def describe(result: CommandResult, limit: float) -> str:
    """A command's output, with what else its reader must know."""
    output, notes = storable(result.output.rstrip()), notes_on(result, limit)
    return storable(joined("\n", [output, *notes])) if notes else output


def notes_on(result: CommandResult, limit: float) -> list[str]:
    timed_out = Phrase("ended at its time limit of {}", format_duration(limit)) if result.timed_out else None
    return [Phrase("[{}]", note) for note in (timed_out, result.hint) if note]
