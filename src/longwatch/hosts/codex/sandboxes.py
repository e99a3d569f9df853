"""Gives each of a Codex process's turns a sandbox, as the only place where it can run or edit anything."""

import asyncio
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from longwatch.hosts.codex.connection import Connection, Refused
from longwatch.hosts.failures import Failure, HostError
from longwatch.sandbox.confinement import Confinement
from longwatch.tasks import to_the_end
from longwatch.texts import Phrase

if TYPE_CHECKING:
    from longwatch.hosts.codex.bridge import Bridge


class Sandboxes:
    def __init__(self, confinement: Confinement) -> None:
        self._confinement = confinement
        self._bridge: Bridge | None = None
        self._watching: asyncio.Task[None] | None = None
        self._codex_gone: asyncio.Future[HostError] | None = None
        self._joined = False
        self._changing = asyncio.Lock()

    async def open(self, connection: Connection) -> "Bridge":
        """Start the coming turn's, unless it is there. If it breaks, `connection` ends with the reason."""
        from longwatch.hosts.codex.bridge import Bridge  # slow to import, so Codex starts meanwhile

        async with self._changing:
            if connection.ended.done():
                raise connection.ended.result()
            if self._bridge is None:
                self._bridge = await Bridge.open(self._confinement)
                self._codex_gone = connection.ended
                self._watching = asyncio.create_task(_end_with(self._bridge, connection))
            return self._bridge

    async def join(self, connection: Connection) -> dict[str, Any]:
        """Return once Codex has reached the sandbox, with the parameters that send a turn there."""
        bridge = await self.open(connection)
        if not self._joined:
            try:
                await connection.request("environment/add", bridge.registration, dict)
                await connection.request("environment/info", {"environmentId": bridge.id}, dict)
            except Refused as refusal:
                advice = Phrase("use the Codex that comes with longwatch")
                message = "Codex can't use the sandbox ({}); {}"
                raise HostError(Failure.SANDBOX, message, refusal, advice) from None
            self._joined = True
        network = "enabled" if self._confinement.network else "restricted"
        return {
            "environments": bridge.environments,
            "sandboxPolicy": {"type": "externalSandbox", "networkAccess": network},
        }

    def processes(self) -> set[int]:
        return bridge.sandbox.keeper.processes() if (bridge := self._bridge) else set()

    async def end_commands(self) -> None:
        if self._bridge:
            await self._bridge.sandbox.end_commands()

    async def close(self) -> None:
        """End the present turn's, with all that runs in it."""
        async with self._changing:
            bridge, self._bridge, self._joined = self._bridge, None, False
            if bridge and self._watching:
                self._watching.cancel()
                await to_the_end(bridge.close(self._codex_gone))


async def _end_with(bridge: "Bridge", connection: Connection) -> None:
    """End the connection when the bridge breaks. Codex would redial for 45 seconds at each command."""
    reason = await asyncio.shield(bridge.broken)
    with suppress(Refused, HostError):  # if Codex itself has died, that is the better reason
        await connection.request("thread/loaded/list", {}, dict)  # one that needs no sandbox
    connection.end(reason)
