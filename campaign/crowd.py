"""The people and the owner, each on a thread, and the record of all that they saw."""

import json
import queue
import random
import re
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self

from campaign.chats import OWNER, PEOPLE
from campaign.checker import Record
from campaign.faults import Faults
from campaign.owner import GOALS_AT_ONCE, Owner
from campaign.people import Person
from campaign.plan import Job
from campaign.service import within
from campaign.stage import Stage

_QUIET_CHECKS = 3


class Crowd:
    def __init__(self, stage: Stage, seed: str, faults: Faults | None = None) -> None:
        self._stage, self._owner = stage, Owner(stage, faults)
        self._free: queue.SimpleQueue[Person] = queue.SimpleQueue()
        self._talk, self._goals = ThreadPoolExecutor(len(PEOPLE)), ThreadPoolExecutor(GOALS_AT_ONCE)
        self._work: list[Future[None]] = []
        for name in PEOPLE:
            for chats in stage.chats:
                self._free.put(Person(stage, chats, name, random.Random(f"{seed} {chats.name} {name}")))

    def __enter__(self) -> Self:
        # Lark lists a DM only by an id that its first message tells, so that one can't be fetched if lost.
        for chats in self._stage.chats:
            Person(self._stage, chats, OWNER, random.Random(0)).command()
        return self

    def __exit__(self, *_: object) -> None:
        for pool in (self._talk, self._goals):
            pool.shutdown(wait=False, cancel_futures=True)

    def start(self, episodes: Iterable[str], jobs: Iterable[Job]) -> None:
        self._work += [self._talk.submit(self._play, episode) for episode in episodes]
        self._work += [self._goals.submit(self._owner.see_through, job) for job in jobs]

    def backlog(self) -> int:
        """How much has not begun yet."""
        for work in [work for work in self._work if work.done()]:
            self._work.remove(work)
            work.result()
        return sum(not (work.running() or work.done()) for work in self._work)

    def finish(self) -> Record:
        """Let the work end, stop the service, and gather what the witnesses saw."""
        stage = self._stage
        for work in self._work:
            work.result()
        self._owner.clear_desks()
        if not within(stage.patience, _repeatedly(self._is_quiet), pause=0.3):
            left = stage.service.call("GET", "/status")["running"], stage.service.call("GET", "/replies")
            stage.crashes.append(f"it never came to rest: {left}"[:2000])
        worked = self._owner.work()
        self._save_events()
        if (status := stage.service.stop()) != 0:
            stage.crashes.append(f"asked to end, the service gave the status {status}")
        stage.note_leftovers(stage.processes(), "the service's orderly end")
        written = [project.written for project in stage.projects]
        stage.counts["the owner wrote: files"] = sum(map(len, written))
        stage.counts["the owner wrote: bytes"] = sum(len(text) for each in written for text in each.values())
        stage.counts["the owner wrote: commits"] = sum(len(project.commits) for project in stage.projects)
        said = (chats.witness(each) for chats in stage.chats for each in chats.simulator.bot_messages())
        log = stage.service.log.read_text()
        tracebacks = dict.fromkeys(re.findall(r"(?m)^Traceback .*\n(?:  .*\n)*(.*)", log))
        return Record(
            asked=tuple(asked for asked, *_ in stage.asked),
            said=tuple(said),
            prompted=tuple(stage.agents.prompted),
            worked=tuple(worked),
            losses=tuple(loss for project in stage.projects for loss in project.losses()),
            leftovers=tuple(stage.leftovers),
            crashes=(*stage.crashes, *map(repr, stage.model.errors), *(f"logged {e}" for e in tracebacks)),
        )

    def _save_events(self) -> None:
        """For whoever must explain a breach. The checker never reads them."""
        service, last = self._stage.service, 0
        with service.log.with_suffix(".events").open("w") as file:
            while events := service.call("GET", f"/events?text=false&limit=1000&after={last}")["items"]:
                file.writelines(f"{json.dumps(event)}\n" for event in events)
                last = events[-1]["id"]

    def _play(self, episode: str) -> None:
        person = self._free.get()
        try:
            getattr(person, episode)()
        finally:
            self._free.put(person)

    def _is_quiet(self) -> bool:
        """The owner has a Telegram reply sent again that stayed in doubt through all its repeats."""
        service = self._stage.service
        for reply in service.call("GET", "/replies")["items"]:
            blind = reply["channel"].startswith("telegram:") and reply["state"] == "refused"
            if blind and reply["problem"].startswith("nobody can tell"):
                service.call("POST", f"/replies/{reply['id']}/retry")
                self._stage.counts["sends: in doubt four times, and sent again by the owner"] += 1
        status = service.call("GET", "/status")
        return not (status["running"] or status["undelivered"])


def _repeatedly(condition: Callable[[], bool]) -> Callable[[], bool]:
    """True once it has held several times in a row: there is a lull between any two turns of a goal."""
    streak = 0

    def held() -> bool:
        nonlocal streak
        streak = streak + 1 if condition() else 0
        return streak >= _QUIET_CHECKS

    return held
