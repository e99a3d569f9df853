"""What the one runner that holds an App does: listens, catches up, delivers and shows progress."""

import asyncio
from collections.abc import Container
from contextlib import suppress
from typing import NoReturn

from longwatch.channels.lark import inbox, presses
from longwatch.channels.lark.api.connection import Listener, Timings
from longwatch.channels.lark.api.errors import LarkError, Outcome
from longwatch.channels.lark.api.messages import Event, Message, PressAnswer, Recall
from longwatch.channels.lark.backfill import take_missed
from longwatch.channels.lark.courier import LarkCourier
from longwatch.channels.lark.link import Link
from longwatch.channels.lark.progress import Pace, show_progress
from longwatch.channels.shared.delivery import deliver
from longwatch.core.channels import deliveries, grants, holders, requests
from longwatch.errors import Conflict, Unavailable
from longwatch.tasks import background, log
from longwatch.texts import Phrase

PACE = Pace()
TIMINGS = Timings()
_MARK_SECONDS = 300  # between notes of how far the App's events have been heard


class Station:
    def __init__(self, link: Link) -> None:
        self._link, self._context, self._store = link, link.context, link.context.store
        self._losses: list[LarkError] | None = None  # since the connection was last up; None before the first
        self._changed = asyncio.Event()
        self._behind = asyncio.Event()  # a message arrived that could not be stored

    async def run(self) -> NoReturn:
        link = self._link
        listener = Listener(link.client, self._handle, on_up=self._up, on_down=self._down, timings=TIMINGS)
        async with background(
            listener.run(), deliver(self._context, LarkCourier(link)), show_progress(link, PACE)
        ):
            while True:
                await self._changed.wait()
                self._changed.clear()
                async with background(self._react_to_connection()):
                    await self._changed.wait()

    async def _handle(self, event: Event) -> PressAnswer | None:
        app = self._link.app_id
        if isinstance(event, Message):
            try:
                await self._receive(event)
            except Unavailable:
                # Lark's next try may be hours away, and comes after the messages that follow this one.
                self._behind.set()
                raise
        elif isinstance(event, Recall):
            await self._store.awrite(requests.recall, app, event.message)
        else:
            return await self._store.awrite(presses.press, self._context.settings, app, event)
        return None

    async def _receive(self, message: Message) -> None:
        try:
            turn = await self._store.awrite(inbox.receive, self._context, self._link.app_id, message)
        except Conflict as conflict:
            log.warning("%s", conflict)
        else:
            if turn:
                self._link.acknowledge_if_waiting(turn)

    def _up(self) -> None:
        self._losses = []
        self._changed.set()

    def _down(self, error: LarkError) -> None:
        log.info("%s is not connected: %s", self._link.channel, error)
        self._losses = [*(self._losses or ())[-1:], error]
        self._changed.set()

    async def _react_to_connection(self) -> None:
        while True:
            with suppress(Unavailable):
                if not self._losses:
                    await self._stay_current()
                elif len(self._losses) > 1 or self._losses[-1].outcome is Outcome.FINAL:
                    # One loss is routine, and mended within a second.
                    await self._store.awrite(holders.report, self._link.channel, f"down: {self._losses[-1]}")
                return
            await asyncio.sleep(1)

    async def _stay_current(self) -> NoReturn:
        channel, app = self._link.channel, self._link.app_id
        await self._store.awrite(holders.report, channel, None)
        await self._store.awrite(deliveries.hasten, channel)
        while True:
            self._behind.clear()
            async with background(self._keep_hearing(app)):
                await self._behind.wait()
                await asyncio.sleep(1)  # for the store to come back

    async def _keep_hearing(self, app: str) -> NoReturn:
        heard = (await self._store.aread(grants.get_app, app)).heard
        errors, pause = await self._catch_up(heard, None), 1.0
        while True:
            # A refusal lasts until the owner mends it, and the other chats should not wait for that.
            if all(error.outcome is Outcome.FINAL for error in errors.values()):
                await self._store.awrite(grants.mark_heard, app)
            await asyncio.sleep(pause if errors else _MARK_SECONDS)
            if errors:
                errors, pause = await self._catch_up(heard, errors), min(2 * pause, 3600)

    async def _catch_up(self, heard: float, only: Container[str] | None) -> dict[str, LarkError]:
        """Take in what was missed. Gives the chats that could not be read."""
        errors = {}
        for binding in await self._store.aread(grants.bindings_of, self._link.app_id):
            try:
                if only is None or binding.chat in only:
                    await take_missed(self._link.client, self._store, binding, heard, self._receive)
            except LarkError as error:
                errors[binding.chat] = error
        refusals = (
            Phrase("messages missed in {} can't be fetched: {}", chat, error)
            for chat, error in errors.items()
            if error.outcome is Outcome.FINAL
        )
        await self._store.awrite(holders.report, self._link.channel, next(refusals, None), "backfill")
        return errors
