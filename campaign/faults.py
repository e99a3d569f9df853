"""What goes wrong. Only processes below this one are killed, each by its id."""

import random
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from campaign.service import below, commands, within
from campaign.stage import Stage
from tests.support.waiting import keepers

_GRACE = 10  # seconds that a killed process's descendants may last
_OUTAGE = 4  # seconds


class Faults:
    """The plan names the methods."""

    def __init__(self, stage: Stage, disk: Path, dice: random.Random) -> None:
        self._stage, self._service = stage, stage.service
        self._ballast, self._dice = disk / "ballast", dice

    def strike(self, fault: str) -> None:
        if not self._service.running:
            self._stage.crashes.append("the service ended by itself")
            self._restart()
        getattr(self, fault)()

    # Kills

    def kill_service(self) -> None:
        with self._taking_along(self._service.process, "the service"):
            self._kill_service()
            self._restart()

    def kill_everything(self) -> None:
        """With the keepers gone too, only the next service can clear up."""
        with self._taking_along(self._service.process, "the service and its keepers"):
            self._service.process.suspend()
            for keeper in self._keepers():
                self._kill(keeper, "keepers, along with the service")
            self._kill_service()
            self._restart()

    def kill_keeper(self) -> None:
        self._kill_one("keepers", lambda keeper: [keeper])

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
                    if any(self._kill(victim, kind) for victim in victims(keeper)):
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

    def _kill_service(self) -> None:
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

    def fill_disk(self) -> None:
        with self._full_disk():
            self._keep_full(_OUTAGE)

    def crash_on_full_disk(self) -> None:
        for name in list(self._stage.under_way):
            self._stage.crashes_on_full_disk[name] += 1
        with self._taking_along(self._service.process, "the service, on a full disk"):
            with self._full_disk():
                self._keep_full(1)
                self._kill_service()
                started = self._service.start()
            if not started:
                self._restart()

    def crash_database(self) -> None:
        if self._stage.postgres:
            self._stage.postgres.restart(crash=True)
            self._stage.counts["PostgreSQL crashes"] += 1
        else:
            self.fill_disk()

    @contextmanager
    def _full_disk(self) -> Iterator[None]:
        try:
            yield
        finally:
            self._ballast.unlink()
            self._stage.counts["full disks"] += 1  # at its end, so that a wait can tell that it met one

    def _keep_full(self, seconds: float) -> None:
        """Space that is freed meanwhile is taken too."""
        deadline = time.monotonic() + seconds
        with self._ballast.open("ab", buffering=0) as ballast:
            while time.monotonic() < deadline:
                with suppress(OSError):
                    while ballast.write(bytes(2**20)):
                        pass
                time.sleep(0.05)


def _is_host(command: list[str]) -> bool:
    return Path(command[0]).name.startswith("codex") and "app-server" in command
