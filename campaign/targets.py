"""What the service is in the middle of, as the files, the process table and GitHub show it."""

import os
from collections.abc import Iterable
from pathlib import Path

from campaign.projects import TRYING
from campaign.service import below, within
from campaign.stage import Stage

LANDINGS = ("landings", "applies", "undos")  # the targets that write in the owner's folder
_LANDING = ".longwatch-landing-*"


class Targets:
    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._hit: set[Path] = set()  # landings, whose folders stay for a while after a kill

    def is_in_sight(self, target: str, job: str, folder: Path) -> bool:
        """Whether this job has come to it. That is cheap enough to ask often."""
        if target == "pushes":
            return bool(self._pushes())
        if target in ("clean runs", "tries"):
            commands = below(self._stage.service.process).values()
            return target in among(words for words in commands if _is_of(job, words))
        return bool(self._landings(folder))

    def await_first_move(self, job: str, folder: Path) -> bool:
        """Let a landing that is in sight go on until it has added or removed one of the job's files."""
        before = os.listdir(folder / job)
        within(1, lambda: os.listdir(folder / job) != before or not self._landings(folder), pause=0.0005)
        return os.listdir(folder / job) != before

    def take_hits(self) -> list[str]:
        """All that a fault would hit now. The service must stand still, or they could be over by then."""
        stage = self._stage
        hits = among(below(stage.service.process).values()) + ["pushes"] * self._pushes()
        for folder in (
            *(each.folder for each in list(stage.projects)),
            *stage.home.work.glob("worktrees/*/"),
        ):
            if found := self._landings(folder):
                self._hit |= found
                hits.append(stage.moves.get(folder, "landings"))
        return hits

    def _landings(self, folder: Path) -> set[Path]:
        return set(folder.glob(_LANDING)) - self._hit

    def _pushes(self) -> int:
        return sum(bool(held.calls) and not held.released.done() for held in list(self._stage.held_pushes))


def among(commands: Iterable[list[str]]) -> list[str]:
    """The clean runs and tries that these processes are."""
    return [
        "tries" if words == ["sleep", TRYING] else "clean runs"
        for words in commands
        if words == ["sleep", TRYING] or (len(words) == 2 and words[1].endswith("/check.sh"))
    ]


def _is_of(job: str, words: list[str]) -> bool:
    return words[0] == "sleep" or words[-1].startswith(f"{job}/")
