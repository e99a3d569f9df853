"""Running a project's `setup` for work on a branch, and installing dependencies that an agent has changed."""

import asyncio
import shutil
from collections.abc import Callable
from pathlib import Path
from weakref import WeakValueDictionary

from msgspec.structs import replace

from longwatch.errors import Code, Conflict
from longwatch.home import Home
from longwatch.operations.confining import notes_on
from longwatch.sandbox.commands import run_command
from longwatch.sandbox.confinement import Confinement
from longwatch.sandbox.paths import LAYERS
from longwatch.tasks import on_thread
from longwatch.text import one_line, storable
from longwatch.texts import Phrase, joined
from longwatch.workspace.checkouts import delete
from longwatch.workspace.layers.elsewhere import through
from longwatch.workspace.layers.layer import SHEET, Layer, entries_for
from longwatch.workspace.layers.places import setup_place
from longwatch.workspace.layers.screens import Copy
from longwatch.workspace.layers.trial import trial_of
from longwatch.workspace.trees import Trees

_SECONDS = 1800
# With no network these would otherwise retry for minutes.
_BRISK = (
    "export npm_config_fetch_retries=0 npm_config_prefer_offline=true npm_config_audit=false PIP_RETRIES=1; "
)
_running: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()


async def set_up(
    home: Home,
    owner: str,
    layer: Layer,
    read: Callable[[], str | None],
    confinement: Confinement,
    start: str | None = None,
) -> None:
    """Run it once for a goal or chat, or again if it failed. What it makes is lent to all their layers.

    `read` gives the command. It has the network, so once an agent has had the files it runs on their `start`.
    """
    place = setup_place(home, owner)
    async with _running.setdefault(owner, asyncio.Lock()):
        if (place / "done").exists() or (command := read()) is None:
            return
        async with trial_of(layer) as trial:
            present = await on_thread(layer.ground.take)
            back = await on_thread(lambda: list(Trees(layer.store).compare(present, start or present)))
            stacks = await on_thread(trial.show, entries_for({path: file for path, _, file in back}))
            scratch = await on_thread(trial.scratch)
            await _require(command, replace(through(confinement, stacks), scratch=scratch))
            await on_thread(trial.keep, start or present, place / SHEET)
            await on_thread(_keep_caches, scratch, place, confinement.scratch)
        (place / "done").touch()


async def set_up_checkout(home: Home, command: str | None, confinement: Confinement, fresh: bool) -> None:
    """The same for a guest's checkout, which has no layer. `fresh` if it has just been made."""
    done = home.state / "set-up" / "-".join(confinement.folder.relative_to(home.work).parts)[:200]
    if fresh:
        done.unlink(missing_ok=True)
    if command and not done.exists():
        await _require(command, confinement)
        done.parent.mkdir(exist_ok=True)
        done.touch()


def prepared_caches(home: Home, owner: str) -> Path | None:
    """The scratch folder as `setup` left it, with what it downloaded."""
    return Copy.files_in(setup_place(home, owner))


async def install(command: str, confinement: Confinement) -> str | None:
    """Says what went wrong, if anything did. The checks may pass all the same."""
    failure = await _run(_BRISK + command, confinement)
    return failure and f"the dependencies changed, and `{one_line(command)}` failed: {failure}"


def _keep_caches(scratch: Path, place: Path, agents: Path) -> None:
    """What it downloaded is kept for the checks, and the agents get a copy."""
    (kept,) = Copy(place).show(place, [scratch], None).lower
    for name in ("cache", LAYERS):
        delete(agents / name)
        shutil.copytree(kept / name, agents / name, symlinks=True)


async def _require(command: str, confinement: Confinement) -> None:
    if failure := await _run(command, replace(confinement, write=True, network=True)):
        message = "`{}` failed ({}); fix `setup` in longwatch.toml"
        raise Conflict(Code.SETUP_FAILED, message, one_line(command), failure)


async def _run(command: str, confinement: Confinement) -> str | None:
    result = await run_command(command, replace(confinement, services=()), timeout=_SECONDS, keep_caches=True)
    if result.refusal:
        raise result.refusal
    said = joined(" ", [one_line(storable(result.output.rstrip()[-300:]), 300), *notes_on(result, _SECONDS)])
    return None if result.passed else said or Phrase("no output")
