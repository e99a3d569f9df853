"""Keeps one card current for each turn that runs long, and shows its end there."""

import asyncio
from contextlib import suppress
from typing import NoReturn

from msgspec import Struct

from longwatch.channels.shared.protocol import Card, ChannelError, Outcome
from longwatch.channels.shared.replies import Rendering
from longwatch.channels.shared.served import ServedApp
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Turn
from longwatch.core.base.outbox import Reply
from longwatch.core.channels import progress, requests
from longwatch.errors import Conflict, Forbidden, Unavailable
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Transaction
from longwatch.tasks import wait_at_most


class Pace(Struct, frozen=True):
    """How often a card is edited, in seconds. A service may count each edit against a quota."""

    quiet: float = 4  # a turn that ends within this shows no progress
    brisk: float = 2
    brisk_for: float = 60
    slow: float = 28


PACE = Pace()


class _View(Struct, frozen=True):
    turn: Turn
    age: float
    news: object  # differs whenever something besides the time has changed
    reply: Reply | None
    message: str | None
    card: Card | None  # None while there is nothing to edit, or no grant to show it under


async def show_progress(app: ServedApp) -> NoReturn:
    store, feed = app.context.store, app.context.feed
    endings: dict[str, asyncio.Event] = {}

    async def follow(turn: str) -> None:
        follower = _Follower(app, turn)
        while (pause := await follower.refresh()) is not None:
            await wait_at_most(pause, endings[turn])
            endings[turn].clear()
        del endings[turn]

    async def pick_up() -> None:
        for turn in await store.aread(progress.turns_to_follow, app.name) - endings.keys():
            endings[turn] = asyncio.Event()
            tasks.create_task(follow(turn))

    async with asyncio.TaskGroup() as tasks:
        after = feed.last
        await pick_up()
        async for events in feed.follow(after):
            for event in events:
                if event.kind == EventKind.TURN_ENDED and (ending := endings.get(event.turn or "")):
                    ending.set()
            if any(event.kind == EventKind.TURN_STARTED and not event.goal for event in events):
                with suppress(Unavailable):
                    await pick_up()
    raise AssertionError("unreachable")


class _Follower:
    def __init__(self, app: ServedApp, turn: str) -> None:
        self._app, self._turn, self._store = app, turn, app.context.store
        self._clock = asyncio.get_running_loop().time
        self._news: object = None
        self._edited = self._clock()
        self._failures = 0

    async def refresh(self) -> float | None:
        """Bring the card up to date. Gives the seconds until the next time, or None after the last."""
        try:
            return await self._refresh(await self._store.aread(self._view))
        except (ChannelError, Unavailable) as error:
            self._failures += 1
            return max(min(PACE.brisk * 2.0 ** min(self._failures, 10), 300), getattr(error, "wait", 0))

    async def _refresh(self, view: _View) -> float | None:
        pace, ended = PACE, view.turn.ended is not None
        if view.reply is None and not ended:
            if view.age < pace.quiet:
                return pace.quiet - view.age
            self._news, self._edited = view.news, self._clock()
            await self._store.awrite(progress.owe_card, view.turn)
        elif view.message and view.card:
            if ended or view.news != self._news or self._clock() - self._edited >= pace.slow:
                await self._edit(view, view.message, view.card)
        elif view.reply and view.reply.state == "owed":
            return pace.brisk  # it may yet arrive, and must then show the end
        if ended:
            await self._store.awrite(progress.forget, self._turn)
            return None
        if view.age < pace.brisk_for:
            return pace.brisk
        return max(self._edited + pace.slow - self._clock(), pace.brisk) if view.card else pace.slow

    async def _edit(self, view: _View, message: str, card: Card) -> None:
        try:
            await self._app.channel.edit(message, card)
        except ChannelError as error:
            if error.outcome is not Outcome.FINAL:
                raise
            if error.about == "edit" and view.turn.ended is None:
                await self._store.awrite(progress.owe_card, view.turn)
        self._news, self._edited, self._failures = view.news, self._clock(), 0

    def _view(self, tx: Transaction) -> _View:
        turn, (reply, message) = get(tx, Turn, self._turn), progress.card_of(tx, self._turn)
        now, card = progress.progress_of(tx, turn), None
        with suppress(Forbidden, Conflict):
            if turn.route and turn.ended is None:  # the closing line tells nothing, so it needs no grant
                requests.authorise(tx, turn.route, turn.id)
            if reply and message:
                card = Rendering(tx, self._app, reply).progress(turn)
        return _View(turn, now.seconds, (now.steps, now.step, now.text), reply, message, card)
