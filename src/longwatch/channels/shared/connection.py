"""What the one runner that holds an App does: listens, catches up, delivers and shows progress."""

import asyncio
from collections.abc import Container
from contextlib import aclosing, suppress
from typing import NoReturn

from longwatch.channels.shared import inbox
from longwatch.channels.shared.admission import Admission
from longwatch.channels.shared.backfill import take_missed, take_other_threads
from longwatch.channels.shared.courier import ChatCourier
from longwatch.channels.shared.delivery import deliver
from longwatch.channels.shared.lease import hold_channel
from longwatch.channels.shared.presses import answer_press
from longwatch.channels.shared.progress import show_progress
from longwatch.channels.shared.protocol import (
    ChannelError,
    Incoming,
    NoReadBack,
    Outcome,
    Press,
    Toast,
    Unreadable,
)
from longwatch.channels.shared.served import ServedApp
from longwatch.core.channels import deliveries, grants, groups, holders, notices, requests
from longwatch.errors import Conflict, Unavailable
from longwatch.tasks import background, log, retrying
from longwatch.texts import Phrase

_MARK_SECONDS = 300  # between notes of how far the App's events have been heard
_LONG_ABSENCE = 2 * _MARK_SECONDS  # a routine reconnection is not worth a call for every old thread
_CONTESTED_SECONDS = 15  # between looks for what a rival took
_RIVAL = Phrase("another program takes this bot's messages too; stop it, or give it a bot of its own")
_RIVAL_KEEPS = Phrase(
    "{}. Those that it took never reach longwatch, so send again any that got no answer", _RIVAL
)


async def serve_app(app: ServedApp, admission: Admission, earlier: asyncio.Task[None] | None) -> None:
    """Serve the App in place of the `earlier` task, and connect whenever this runner has its lease."""
    async with aclosing(app.channel):
        if earlier:
            earlier.cancel()
            await asyncio.wait([earlier])
        async with background(hold_channel(app.context, app.name, lambda: Connection(app, admission).run())):
            with suppress(ChannelError):  # so that the first request need not wait for a token
                await app.channel.identify()
            await admission.send_acknowledgements()


class Connection:
    """The channel's `Inbox`. It also reports a lasting loss, and fetches what was missed after each."""

    def __init__(self, app: ServedApp, admission: Admission) -> None:
        self._app, self._admission, self._store = app, admission, app.context.store
        self._losses: list[ChannelError] = []  # the latest two since the connection was up
        self._changed = asyncio.Event()
        self._behind = asyncio.Event()  # a message arrived that could not be stored
        self._threads_read: set[str] = set()  # since it last fell behind
        self._rival = False
        self._rival_changed = asyncio.Event()

    async def run(self) -> NoReturn:
        app = self._app
        async with background(
            app.channel.listen(self),
            deliver(app.context, ChatCourier(app)),
            show_progress(app),
            self._report_rivals(),
            self._rescue_notices(),
        ):
            while True:
                await self._changed.wait()
                self._changed.clear()
                async with background(
                    retrying(app.name, self._react, lambda error: isinstance(error, Unavailable))
                ):
                    await self._changed.wait()

    async def receive(self, message: Incoming) -> None:
        try:
            await self._store_message(message)
        except Unavailable:
            # The service's next try may be hours away, and comes after the messages that follow this one.
            self._behind.set()
            raise

    async def recall(self, message: str) -> None:
        await self._store.awrite(requests.recall, self._app.id, message)

    async def press(self, press: Press) -> Toast:
        return await self._store.awrite(answer_press, self._app, press)

    async def meet(self, chat: str, name: str | None) -> None:
        await self._store.awrite(groups.meet, self._app.id, chat, name)

    async def move(self, old: str, new: str) -> None:
        await self._store.awrite(groups.move, self._app.id, old, new)

    def contested(self, rival: bool) -> None:
        if rival and not self._rival:
            self._behind.set()
        self._rival = rival
        self._rival_changed.set()

    def up(self) -> None:
        self._losses = []
        self._changed.set()

    def down(self, error: ChannelError) -> None:
        log.info("%s is not connected: %s", self._app.name, error)
        self._losses = [*self._losses[-1:], error]
        self._changed.set()

    async def _store_message(self, message: Incoming) -> None:
        try:
            if turn := await self._store.awrite(inbox.receive, self._app.context, self._app.id, message):
                self._admission.acknowledge_if_waiting(turn)
        except Conflict as conflict:
            log.warning("%s", conflict)

    async def _report_rivals(self) -> NoReturn:
        words = _RIVAL_KEEPS if isinstance(self._app.channel, NoReadBack) else _RIVAL

        async def report() -> None:
            await self._store.awrite(holders.report, self._app.name, words if self._rival else None, "rival")

        while True:
            await self._rival_changed.wait()
            self._rival_changed.clear()
            await retrying(self._app.name, report, lambda error: isinstance(error, Unavailable))

    async def _rescue_notices(self) -> NoReturn:
        while True:
            await asyncio.sleep(notices.PATIENCE / 2)  # nothing announces that a channel has no runner
            with suppress(Unavailable):
                if await self._store.aread(notices.stranded):
                    await self._store.awrite(notices.rescue)

    async def _react(self) -> None:
        """Report a connection that stays down, or stay current on one that is up."""
        name = self._app.name
        if self._losses:
            if len(self._losses) > 1 or self._losses[-1].outcome is Outcome.FINAL:  # one loss is routine
                await self._store.awrite(holders.report, name, Phrase("down: {}", self._losses[-1]))
            return
        await self._store.awrite(holders.report, name, None)
        await self._store.awrite(deliveries.make_due, name)
        while True:
            self._behind.clear()
            async with background(self._stay_current()):
                await self._behind.wait()
                await asyncio.sleep(1)  # for the store to come back

    async def _stay_current(self) -> NoReturn:
        heard = (await self._store.aread(grants.get_app, self._app.id)).heard
        long_away = await self._store.aread(lambda tx: tx.now) - heard > _LONG_ABSENCE
        self._threads_read.clear()
        errors, pause = await self._catch_up(heard, None), 1.0
        while True:
            # A refusal lasts until the owner mends it, and the other chats should not wait for that.
            if all(error.outcome is Outcome.FINAL for error in errors.values()):
                if long_away:  # before the mark, so that a restart meanwhile loses nothing
                    await self._catch_up_on_other_threads(heard, errors)
                    long_away = False
                await self._store.awrite(grants.mark_heard, self._app.id)
            recheck = _CONTESTED_SECONDS if self._rival else self._app.kind.recheck_seconds
            await asyncio.sleep(min(pause, recheck or pause) if errors else recheck or _MARK_SECONDS)
            if errors:
                errors, pause = await self._catch_up(heard, None if recheck else errors), min(2 * pause, 3600)
            elif recheck:
                heard = (await self._store.aread(grants.get_app, self._app.id)).heard
                errors = await self._catch_up(heard, None)

    async def _catch_up_on_other_threads(self, heard: float, refused: Container[str]) -> None:
        channel, read = self._app.channel, self._threads_read
        for binding in await self._store.aread(grants.bindings_of, self._app.id):
            if binding.chat not in refused and not isinstance(channel, NoReadBack):
                with suppress(Unreadable):
                    await take_other_threads(channel, self._store, binding, heard, self._store_message, read)

    async def _catch_up(self, heard: float, only: Container[str] | None) -> dict[str, ChannelError]:
        """Take in what was missed. Gives the chats that could not be read."""
        errors = {}
        for binding in await self._store.aread(grants.bindings_of, self._app.id):
            try:
                if only is None or binding.chat in only:
                    self._threads_read.update(
                        await take_missed(self._app.channel, self._store, binding, heard, self._store_message)
                    )
            except Unreadable:
                pass  # the service itself keeps what was missed, or nobody does
            except ChannelError as error:
                errors[binding.chat] = error
        refusals = (
            Phrase("messages missed in {} can't be fetched: {}", chat, error)
            for chat, error in errors.items()
            if error.outcome is Outcome.FINAL
        )
        await self._store.awrite(holders.report, self._app.name, next(refusals, None), "backfill")
        return errors
