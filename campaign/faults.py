"""What goes wrong. Only processes below this one are killed, each by its id."""

import random
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from campaign.disks import Disk, all_full, keep_full
from campaign.plan import Job
from campaign.projects import Project
from campaign.service import below, commands, within
from campaign.stage import Stage
from campaign.targets import LANDINGS, Targets, among
from tests.support.waiting import keepers

_GRACE = 10  # seconds that a killed process's descendants may last
_OUTAGE = 4  # seconds
_FULL = 2  # seconds that a disk stays so
_SLOW_PUSH = 1  # seconds for which one is held after a fault was aimed at it
_GLANCE = {"clean runs": 0.1, "tries": 0.1, "pushes": 0.02}  # seconds between looks; a landing is far shorter


class Faults:
    """The plan names the methods."""

    def __init__(self, stage: Stage, dice: random.Random) -> None:
        self._stage, self._service, self._dice = stage, stage.service, dice
        self._targets = Targets(stage)
        self._one_at_a_time = threading.Lock()
        self._caught: list[str] | None = None  # what the service was doing as an ambush froze it

    def strike(self, fault: str) -> None:
        with self._one_at_a_time:
            self._revive()
            getattr(self, fault)()

    def ambush(self, job: Job, name: str, project: Project, work: Callable[[], None]) -> None:
        """Do the work, and deal the job's blow once that has led to its target."""
        is_patient = job.target in LANDINGS and self._dice.random() < 0.6

        def is_caught() -> bool:
            if self._targets.is_in_sight(job.target, name, project.folder):
                moved = is_patient and self._targets.await_first_move(name, project.folder)
                if job.target in (hits := self._freeze()):
                    self._caught = hits
                    self._stage.counts["faults aimed: dealt after a landing had moved a file"] += moved
                    return True
                self._service.thaw()
            return False

        with ThreadPoolExecutor(1) as pool:
            with self._one_at_a_time, self._holding_push(job, project) as release:
                self._revive()
                working, pause = pool.submit(work), _GLANCE.get(job.target, 0.001)
                within(3 * self._stage.patience, lambda: is_caught() or working.done(), pause)
                result = "dealt" if self._caught else "not dealt, for a miss or a move put off"
                self._stage.counts[f"faults aimed: {result}"] += 1
                if self._caught:
                    project.add_note(name)
                    release()
                    getattr(self, job.blow)()
            working.result()

    @contextmanager
    def _holding_push(self, job: Job, project: Project) -> Iterator[Callable[[], None]]:
        """Before GitHub has taken it, or after. Gives what lets it go on a moment later."""
        if job.target != "pushes":
            yield lambda: None
            return
        ours = f"owner/{project.folder.name}"
        held = self._stage.hub.hang(
            "push", done=self._dice.random() < 0.5, when=lambda call: ours in call.url
        )
        self._stage.held_pushes.append(held)
        try:
            yield threading.Timer(_SLOW_PUSH, held.release).start
        finally:
            held.release()

    def _revive(self) -> None:
        if not self._service.running:
            self._stage.crashes.append("the service ended by itself")
            self._restart()

    def _freeze(self) -> list[str]:
        """Stop the service where it is, and give all that a fault would hit there."""
        self._service.freeze()
        hits, self._caught = self._caught, None
        return hits or self._targets.take_hits()

    def _count(self, hits: Iterable[str], *blows: str) -> None:
        self._stage.counts.update(f"hit by {blow}: {hit}" for hit in hits for blow in blows)

    # Kills

    def kill_service(self) -> None:
        with self._taking_along(self._service.process, "the service"):
            self._kill_service()
            self._restart()

    def kill_everything(self) -> None:
        """With the keepers gone too, only the next service can clear up."""
        with self._taking_along(self._service.process, "the service and its keepers"):
            hits = self._freeze()
            for keeper in self._keepers():
                self._kill(keeper, "keepers, along with the service")
            self._kill_service(hits)
            self._restart()

    def kill_keeper(self) -> None:
        self._kill_one("keepers", lambda keeper: [keeper])

    def kill_checks(self) -> None:
        """The keepers of all clean runs and tries."""
        self._freeze()
        for keeper in self._keepers():
            if (hits := among(below(keeper).values())) and self._kill(keeper, "keepers"):
                self._count(hits, "a kill")
        self._service.thaw()

    def kill_host(self) -> None:
        self._kill_one(
            "hosts",
            lambda keeper: [each for each, command in below(keeper).items() if _is_host(command)][:1],
        )

    def _kill_one(self, kind: str, victims) -> None:
        """One of the newest, which are the likeliest to be at work."""

        def attempt() -> bool:
            for keeper in self._dice.sample(newest := self._keepers()[-4:], len(newest)):
                with self._taking_along(keeper, f"one of the {kind}") as doomed:
                    hits = among(below(keeper).values())
                    if any(self._kill(victim, kind) for victim in victims(keeper)):
                        self._count(hits, "a kill")
                        return True
                    doomed.clear()
            return False

        if not within(5, attempt):
            self.kill_service()

    def _keepers(self) -> list[psutil.Process]:
        return keepers(self._service.process.pid)

    def _kill(self, process: psutil.Process, kind: str) -> bool:
        with suppress(psutil.NoSuchProcess):
            process.kill()
            self._stage.counts[f"kills: {kind}"] += 1
            return True
        return False

    def _kill_service(self, hits: Iterable[str] | None = None) -> None:
        self._count(self._freeze() if hits is None else hits, "a kill")
        self._service.kill()
        self._stage.counts["kills: the service"] += 1

    def _restart(self) -> None:
        if not within(self._stage.patience, self._service.start, pause=1):
            raise RuntimeError(f"the service no longer starts; see {self._service.log}")

    @contextmanager
    def _taking_along(self, parent: psutil.Process, what: str) -> Iterator[list[psutil.Process]]:
        doomed = list(below(parent))
        yield doomed
        within(_GRACE, lambda: not commands(doomed))
        self._stage.note_leftovers(commands(doomed), f"the killing of {what}")

    # The chat services' troubles. Each strikes all of them.

    def drop_socket(self) -> None:
        for chats in self._stage.chats:
            self._stage.counts["connections dropped"] += within(_GRACE, chats.scene.count_connections)
            chats.scene.drop_connection()

    def disturb(self) -> None:
        self._stage.counts["connections disturbed"] += sum(chats.disturb() for chats in self._stage.chats)

    def lose_response(self) -> None:
        when = self._counting("sends: made, but the call reset")
        for chats in self._stage.chats:
            for name in chats.SENDS:
                chats.simulator.drop(name, times=2, done=True, when=when)

    def garble_response(self) -> None:
        done, when = self._dice.random() < 0.5, self._counting("sends: answered by a gateway")
        for chats in self._stage.chats:
            chats.simulator.garble(chats.SENDS[0], times=2, done=done, when=when)

    def delay_send(self) -> None:
        """It lands late, perhaps after its sender was killed and another has looked for it."""
        for chats in self._stage.chats:
            fault = chats.simulator.hold(chats.SENDS[0], times=1, when=self._counting("sends: landed late"))
            timer = threading.Timer(_OUTAGE, fault.release)
            timer.daemon = True
            timer.start()

    def limit_rate(self) -> None:
        for chats in self._stage.chats:
            chats.limit_rate(self._counting("calls: rate limited"))

    def fail_reads(self) -> None:
        for chats in self._stage.chats:
            chats.fail_reads(self._counting("calls: failed"))

    def redeliver(self) -> None:
        earlier = [each for each in self._stage.asked if self._stage.outcomes(each[1])]
        latest = [each for each in self._stage.asked[-3:] if not each[0].stop]
        for _, message, chats in [*self._dice.sample(earlier, min(5, len(earlier))), *latest]:
            chats.scene.repeat(message)
            self._stage.counts["events redelivered"] += 1

    def _counting(self, name: str):
        """A fault's `when`, which the simulator asks only of a call that the fault then strikes."""
        return lambda _: self._stage.counts.update([name]) or True

    # Outages

    def fill_home(self) -> None:
        with self._full(self._stage.homes):
            pass

    def fill_workspaces(self) -> None:
        with self._full(self._stage.workspaces):
            pass

    def crash_on_full_disk(self) -> None:
        with self._taking_along(self._service.process, "the service, on a full disk") as doomed:
            with self._full(self._stage.homes, self._stage.workspaces):
                doomed += below(self._service.process)
                self._kill_service()
                started = self._service.start()
            if not started:
                self._restart()

    def crash_database(self) -> None:
        if self._stage.postgres:
            self._stage.postgres.restart(crash=True)
            self._stage.counts["PostgreSQL crashes"] += 1
        else:
            self.fill_home()

    @contextmanager
    def _full(self, *disks: Disk) -> Iterator[None]:
        """They stay so for a while, and then through the block. The service stands still as they fill."""
        stage, names = self._stage, [disk.folder.name for disk in disks]
        self._count(self._freeze(), *(f"a full disk ({name})" for name in names))
        with all_full(disks):
            self._service.thaw()
            keep_full(disks, _FULL)
            yield
        stage.counts.update(["full disks", *(f"full disks: {name}" for name in names)])


def _is_host(command: list[str]) -> bool:
    return Path(command[0]).name.startswith("codex") and "app-server" in command
