"""Keeps one card current for each turn that runs long, and folds it when the turn ends."""

import asyncio
from contextlib import suppress
from typing import NoReturn

from msgspec import Struct

from longwatch.channels.lark.api.errors import Cause, LarkError, Outcome
from longwatch.channels.lark.api.messages import Outgoing
from longwatch.channels.lark.link import Link
from longwatch.channels.lark.replies import Rendering
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Turn
from longwatch.core.base.outbox import Reply
from longwatch.core.channels import grants, progress, requests
from longwatch.errors import Conflict, Forbidden, Unavailable
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Transaction


class Pace(Struct, frozen=True):
    """In seconds. Each edit counts against the tenant's monthly quota."""

    quiet: float = 4  # a turn that ends within this shows no progress
    brisk: float = 2
    brisk_for: float = 60
    slow: float = 28


class _View(Struct, frozen=True):
    turn: Turn
    age: float
    news: object  # differs whenever something besides the time has changed
    reply: Reply | None
    message: str | None
    card: Outgoing | None  # None while there is nothing to edit, or no grant to show it under


async def show_progress(link: Link, pace: Pace) -> NoReturn:
    store, feed = link.context.store, link.context.feed
    endings: dict[str, asyncio.Event] = {}

    async def follow(turn: str) -> None:
        card = _Card(link, turn, pace)
        while (pause := await card.refresh()) is not None:
            with suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await endings[turn].wait()
            endings[turn].clear()
        del endings[turn]

    async def pick_up() -> None:
        for turn in await store.aread(progress.to_follow, link.channel) - endings.keys():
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


class _Card:
    def __init__(self, link: Link, turn: str, pace: Pace) -> None:
        self._link, self._turn, self._pace, self._store = link, turn, pace, link.context.store
        self._clock = asyncio.get_running_loop().time
        self._news: object = None
        self._edited = self._clock()
        self._failures = 0

    async def refresh(self) -> float | None:
        """The seconds until the next look, or None once there is nothing more to do."""
        try:
            return await self._refresh(await self._store.aread(self._view))
        except (LarkError, Unavailable) as error:
            self._failures += 1
            return max(min(self._pace.brisk * 2.0 ** min(self._failures, 10), 300), getattr(error, "wait", 0))

    async def _refresh(self, view: _View) -> float | None:
        pace, ended = self._pace, view.turn.ended is not None
        if view.reply is None and not ended:
            if view.age < pace.quiet:
                return pace.quiet - view.age
            self._news, self._edited = view.news, self._clock()
            await self._store.awrite(progress.show, view.turn)
        elif view.message and view.card:
            if ended or view.news != self._news or self._clock() - self._edited >= pace.slow:
                await self._edit(view, view.message, view.card)
        elif view.reply and view.reply.state == "owed":
            return pace.brisk  # it may yet arrive, and must then be folded
        if ended:
            await self._store.awrite(progress.forget, self._turn)
            return None
        if view.age < pace.brisk_for:
            return pace.brisk
        return max(self._edited + pace.slow - self._clock(), pace.brisk) if view.card else pace.slow

    async def _edit(self, view: _View, message: str, card: Outgoing) -> None:
        try:
            await self._link.client.patch(message, card)
        except LarkError as error:
            if error.outcome is not Outcome.FINAL:
                raise
            if error.cause is Cause.EDIT and view.turn.ended is None:
                await self._store.awrite(progress.show, view.turn)
        self._news, self._edited, self._failures = view.news, self._clock(), 0

    def _view(self, tx: Transaction) -> _View:
        turn, (reply, message) = get(tx, Turn, self._turn), progress.shown(tx, self._turn)
        now, card = progress.progress_of(tx, turn), None
        with suppress(Forbidden, Conflict):
            if turn.route and turn.ended is None:  # the closing line tells nothing, so it needs no grant
                requests.authorise(tx, turn.route, turn.id)
            if reply and message:
                say = grants.get_app(tx, self._link.app_id).voice(self._link.context.settings)
                card = Rendering(tx, say, reply).progress(turn)
        return _View(turn, now.seconds, (now.steps, now.step, now.text), reply, message, card)
