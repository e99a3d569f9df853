"""Records a turn's commands and edits, with how each ended, within bounds that no agent can pass."""

import time
from typing import Any

from longwatch.core.base.model import Turn
from longwatch.hosts.protocol import Activity, Outcome
from longwatch.runner.transcript import Transcript
from longwatch.store.kinds import EventKind
from longwatch.text import clip, one_line, storable

# Bytes. Once a turn has used its room, commands and output are cut to the shortest.
LONGEST_COMMAND, LONGEST_OUTPUT, SHORTEST, ROOM = 16_000, 4000, 300, 1_000_000
MOST_STEPS = 5000


class Steps:
    def __init__(self, transcript: Transcript, turn: Turn) -> None:
        self._transcript, self._turn = transcript, turn
        self._count, self._room = 0, ROOM
        self._open: dict[str, tuple[int, str, float]] = {}  # number, kind and start, by the host's id

    def begin(self, activity: Activity) -> None:
        self._count += 1
        if self._count > MOST_STEPS + 1:
            return
        if self._count > MOST_STEPS:
            activity = Activity("tool", f"(steps after the first {MOST_STEPS:,} are not recorded)")
        line = one_line(storable(activity.detail[:2400]), SHORTEST)
        data: dict[str, Any] = {"step": activity.kind, "detail": line}
        if activity.kind in ("command", "edit"):
            data["number"] = self._count
            self._open[activity.id] = self._count, activity.kind, time.monotonic()
            if activity.detail != line:
                data["whole"] = self._fit(activity.detail, LONGEST_COMMAND)
        self._transcript.add(self._turn, EventKind.TURN_ACTIVITY, data)

    def end(self, outcome: Outcome) -> None:
        if outcome.id not in self._open:
            return
        number, kind, began = self._open.pop(outcome.id)
        telling = kind == "command" or outcome.state != "ok"
        data = {
            "number": number,
            "state": outcome.state,
            "exit_code": outcome.exit_code,
            "seconds": round(time.monotonic() - began, 3),
            "output": self._fit(outcome.output, LONGEST_OUTPUT) if telling else "",
        }
        self._transcript.add(self._turn, EventKind.TURN_ACTIVITY_ENDED, data)

    def _fit(self, text: str, longest: int) -> str:
        kept = clip(storable(text), longest if self._room > 0 else SHORTEST)
        self._room -= len(kept.encode())
        return kept
