"""What `run` shows meanwhile: a line for each step, and on a terminal a live line beneath them."""

import logging
import os
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING, Self

from msgspec.structs import replace

from longwatch.cli.event_lines import REPEATED, progress_line
from longwatch.cli.session import Session
from longwatch.core.base import events
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Goal
from longwatch.core.goals.report.outline import spending
from longwatch.core.turns.failures import Failure
from longwatch.errors import Code
from longwatch.store.feed import Feed
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Event
from longwatch.tasks import log
from longwatch.text import one_line

if TYPE_CHECKING:
    from rich.status import Status

_COLOURS = {
    "green": (
        EventKind.CHECK_PASSED,
        EventKind.TODO_DONE,
        EventKind.GOAL_DONE,
        EventKind.REVIEW_ACCEPTED,
        EventKind.TRY_KEPT,
    ),
    "red": (EventKind.CHECK_FAILED, EventKind.FINISH_REFUSED, EventKind.REVIEW_REFUSED, EventKind.TURN_ENDED),
    "yellow": (EventKind.GATE_OPENED, EventKind.REVIEW_DUE, EventKind.TURN_AFRESH, EventKind.TRY_DROPPED),
    "dim": (EventKind.TURN_ACTIVITY, EventKind.TURN_TEXT),
    "bold": (EventKind.GOAL_ADDED, EventKind.TODO_CLAIMED),
}
_STYLES = {kind: style for style, kinds in _COLOURS.items() for kind in kinds}
_WAITED_OUT = (Code.BUDGET, Failure.USAGE_LIMIT)  # the wait that follows such a turn says why it ended


class Progress(logging.Handler):
    """Prints a goal's events, and the runner's warnings where they don't tear the live line."""

    def __init__(self, session: Session, goal: Goal, seen: int) -> None:
        super().__init__(logging.WARNING)
        self._store, self._goal, self._seen = session.store, goal, seen
        self._file = sys.stderr if session.json else sys.stdout
        self._doing = "starting"
        self._said: dict[str | None, Event] = {}  # each turn's words, gathered until its next step
        self._passed: set[tuple[str | None, str]] = set()  # turns' checks, since any other line
        self._live: Status | None = None
        self._held: list[Event] | None = None
        self._warning = ""
        self._begun = goal.start is not None or bool(goal.spent.turns)

    def __enter__(self) -> Self:
        log.addHandler(self)
        if self._file.isatty():
            from rich.console import Console

            self._live = Console(file=self._file, highlight=False).status("", refresh_per_second=4)
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        log.removeHandler(self)
        if self._live:
            with suppress(OSError):
                self._live.stop()

    @asynccontextmanager
    async def aside(self) -> AsyncIterator[None]:
        """Show all that has happened, and leave the terminal to a question."""
        await self.catch_up()
        self.__exit__()
        self._held = []
        try:
            yield
        finally:
            held, self._held = self._held, None
            self.__enter__()
            self._show(held)

    def emit(self, record: logging.LogRecord) -> None:
        warning = (
            self.format(record) if os.environ.get("LONGWATCH_DEBUG") else one_line(record.getMessage(), 400)
        )
        if warning != self._warning:
            self._warning = warning
            self._print(warning, "yellow")

    def go_on(self, elsewhere: list[str]) -> None:
        """Say that a goal goes on. `elsewhere` are its turns that other runners have."""
        self._print(f"going on with {self._goal.id}: {one_line(self._goal.objective, 200)}", "bold")
        if elsewhere:
            self.wait(f"another runner has turn {', '.join(elsewhere)}; the next one runs here")

    def wait(self, detail: str) -> None:
        doing = f"waiting: {detail}"
        if doing != self._doing and not self._live:
            self._print(doing)
        self._doing = doing
        self._refresh()

    async def follow(self, feed: Feed) -> None:
        async for batch in feed.follow(self._seen):
            mine = [event for event in batch if event.goal == self._goal.id]
            if self._live and any(
                event.kind.startswith(("todo.", EventKind.TURN_USAGE, EventKind.TURN_ENDED)) for event in mine
            ):
                self._goal = await self._store.aread(get, Goal, self._goal.id)
            self._show(mine)

    async def catch_up(self) -> None:
        self._show(await self._store.aread(events.list_events, self._goal.id, after=self._seen, limit=None))

    def _show(self, batch: list[Event]) -> None:
        if self._held is not None:
            self._held += batch
            return
        pauses = [event.data["code"] for event in batch if event.kind == EventKind.GOAL_PAUSED]
        for event in batch:
            if event.id > self._seen:
                self._seen = event.id
                self._take(event, said_later=(*pauses, *_WAITED_OUT))
        self._refresh()

    def _take(self, event: Event, said_later: tuple[str, ...]) -> None:
        """Print one event. An error whose code is `said_later` is left to the closing line."""
        if event.kind in (EventKind.GOAL_PAUSED, EventKind.GOAL_RESUMED):
            return
        if (
            event.kind == EventKind.TURN_ENDED
            and (error := event.data["error"])
            and error["code"] in said_later
        ):
            event = replace(event, data=event.data | {"error": None})
        if not self._begun and event.kind in (EventKind.CHECK_STARTED, EventKind.TODO_CLAIMED):
            self._begun = True
            if event.kind == EventKind.CHECK_STARTED:
                self._print("running the checks once, to see how things stand before any work")
        if event.kind == EventKind.TURN_TEXT:
            earlier = self._said[event.turn].data["text"] if event.turn in self._said else ""
            self._said[event.turn] = replace(event, data={"text": (earlier + event.data["text"])[:1000]})
            return
        said = None if event.kind == EventKind.TURN_USAGE else self._said.pop(event.turn, None)
        for each in [said, event] if said else [event]:
            if line := self._line(each):
                whose = f"[{each.todo}] " if self._goal.workers > 1 and each.todo else ""
                self._print(whose + line, _STYLES.get(each.kind, ""))
        if event.kind == EventKind.CHECK_STARTED:
            self._doing = f"checking: {event.data['command']}"
        elif event.kind == EventKind.MEASURE_TAKING:
            self._doing = "measuring"
        elif event.kind in (EventKind.TURN_PROMPTED, EventKind.CHECK_FAILED, EventKind.CHECK_PASSED):
            self._doing = f"working on {event.todo}" if event.todo else "working"
        elif event.kind == EventKind.TURN_ENDED and event.conversation and not self._live:
            goal = self._store.read(get, Goal, self._goal.id)
            self._print(f"spent {spending(goal.spent, goal.budget)}")

    def _line(self, event: Event) -> str | None:
        """A check that is repeated to rule out luck says so."""
        line = progress_line(event)
        if line and event.kind == EventKind.CHECK_PASSED:
            if (passed := (event.turn, event.data["command"])) in self._passed:
                return progress_line(event, REPEATED)
            self._passed.add(passed)
        elif line:
            self._passed.clear()
        return line

    def _print(self, line: str, style: str = "") -> None:
        with suppress(OSError):  # the work matters more than a reader who has left
            if self._live:
                self._live.console.print(line, style=style, markup=False, emoji=False)
            else:
                print(line, file=self._file, flush=True)

    def _refresh(self) -> None:
        if self._live:
            from rich.text import Text

            todos = self._goal.todos
            tally = f"{todos.done}/{todos.total} todos · {spending(self._goal.spent, self._goal.budget)}"
            self._live.update(Text.assemble(one_line(self._doing, 200), "\n", (tally, "dim")))
