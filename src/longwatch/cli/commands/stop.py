"""`longwatch stop`."""

import click

from longwatch.cli.options import repeatable
from longwatch.cli.output import Command, answer
from longwatch.cli.session import Session
from longwatch.core.base.actors import OWNER
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Turn
from longwatch.core.goals import control
from longwatch.core.turns import stops
from longwatch.core.turns.stops import Stop
from longwatch.operations.stopping import wait_for_stop


@click.command("stop", cls=Command)
@click.argument("id")
@repeatable
def command(session: Session, id: str) -> None:
    """Stop a turn, conversation or goal, and all its processes.

    Waiting messages are dropped, and a goal is paused, also by a stop of its turn.
    It returns once the processes are gone.
    """
    stop = session.write(control.stop, OWNER, id)
    wait_for_stop(session.home, session.store, stop.target, saved=False)
    stop = session.store.read(get, Stop, stop.id)
    saving = " Its changes are still being saved." if session.store.read(stops.unsaved, stop.target) else ""
    goal = session.store.read(get, Turn, stop.turns[0]).goal if stop.turns else None
    answer(session, stop, receipt(stop, goal) + saving)


def receipt(stop: Stop, goal: str | None = None) -> str:
    if stop.result == "stopped":
        dropped = (
            f"; {stop.cleared} waiting message{'s' * (stop.cleared > 1)} dropped" if stop.cleared else ""
        )
        said = f"Stopped {', '.join(stop.turns) or stop.target}{dropped}."
    else:
        said = f"{stop.target} had already finished." if stop.result == "finished" else "Nothing was running."
    goal = stop.target if stop.target.startswith("g") else goal
    return f"{said} {goal} is paused." if goal and stop.result != "finished" else said


def wait_for_stops(session: Session, target: str) -> None:
    """Wait until the target's stopped turns have ended, with their changes saved."""
    wait_for_stop(session.home, session.store, target, saved=True)
