"""Which goals are worth a look, and when. The store decides; this only spares asking it about all of them."""

import time
from collections.abc import Iterable


class Agenda:
    def __init__(self) -> None:
        self._due: dict[str, None] = {}  # in order of arrival, which is what makes it fair
        self._timers: dict[str, float] = {}  # by the wall clock, which runs on while the machine sleeps
        self._crowded: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self._due)

    def add(self, goals: Iterable[str]) -> None:
        self._due.update(dict.fromkeys(goals))

    def add_later(self, goal: str, seconds: float) -> None:
        self._timers[goal] = time.time() + seconds

    def add_when_a_turn_ends(self, goal: str) -> None:
        self._crowded.add(goal)

    def turn_ended(self) -> None:
        self.add(sorted(self._crowded))
        self._crowded.clear()

    def pop(self) -> str | None:
        if not self._due:
            self.ring_timers()
        goal = next(iter(self._due), None)
        if goal is not None:
            del self._due[goal]
            self._timers.pop(goal, None)
        return goal

    def ring_timers(self) -> float:
        """Move the goals whose time has come into line. Gives the seconds until the next one."""
        now = time.time()
        self.add(goal for goal, moment in self._timers.items() if moment <= now)
        self._timers = {goal: moment for goal, moment in self._timers.items() if moment > now}
        return min(self._timers.values(), default=float("inf")) - now
