"""Lark's side of delivery: who may be answered, how a message is sent, and how it is found again."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from longwatch.channels.lark import failures, replies
from longwatch.channels.lark.api.client import DEDUPE_WINDOW
from longwatch.channels.lark.api.errors import Cause, LarkError, Outcome
from longwatch.channels.lark.api.messages import Message, Outgoing
from longwatch.channels.lark.api.pacing import Priority
from longwatch.channels.lark.api.permissions import GROUP_SCOPE
from longwatch.channels.lark.content import shows
from longwatch.channels.lark.link import Link, upload_path
from longwatch.channels.lark.replies import Parts, Rendering, Upload
from longwatch.channels.lark.verification import verify, verify_receipt
from longwatch.channels.shared.delivery import FormRefused, Later, Refused, Withdrawn
from longwatch.core.base.model import Turn
from longwatch.core.base.outbox import Reply
from longwatch.core.channels import deliveries, grants, requests
from longwatch.core.channels.deliveries import Part
from longwatch.core.channels.requests import Granted
from longwatch.core.goals.results import Return
from longwatch.core.steward import delegations
from longwatch.errors import Code, Conflict, Forbidden, Invalid
from longwatch.settings import load_settings
from longwatch.store.transaction import Transaction
from longwatch.texts import Phrase, Voice, joined

_SKEW = 300  # seconds that Lark's clock may be from ours
_PRIORITIES = {"receipt": Priority.RECEIPT, "approval": Priority.RECEIPT, "progress": Priority.PROGRESS}
_ABOUT_A_TURN = ("answer", *replies.INTERIM)
_OWNER_CAN_MEND = (Cause.CREDENTIALS, Cause.SCOPE, Cause.APP, Cause.QUOTA)
_OF_THE_FORM = (Cause.CARD, Cause.TOO_LARGE, Cause.FILTERED, Cause.FILE, Cause.OTHER)


class LarkCourier:
    dedupe_seconds: float = DEDUPE_WINDOW - _SKEW

    def __init__(self, link: Link) -> None:
        self.channel = link.channel
        self._link, self._context, self._store = link, link.context, link.context.store

    def check(self, tx: Transaction, reply: Reply) -> Granted | None:
        """None for a notice, which answers no request and goes to the owner alone."""
        if reply.kind == "notice":
            if grants.get_app(tx, self._link.app_id).owner != reply.place:
                raise Withdrawn(Phrase("the App has a new owner"))
            return None
        turn = reply.content["id"] if reply.kind in _ABOUT_A_TURN else None
        with _translated(reply):
            granted = requests.authorise(tx, reply.route, turn)
        if reply.kind == "return":
            self._check_return(tx, reply, granted)
        return granted

    def is_stale(self, tx: Transaction, reply: Reply) -> bool:
        return replies.is_stale(tx, reply)

    async def render(self, reply: Reply) -> Parts:
        def render(tx: Transaction) -> tuple[Granted | None, Parts]:
            return self.check(tx, reply), Rendering(tx, self._voice(tx), reply).parts()

        granted, parts = await self._store.aread(render)
        if reply.kind == "answer" and granted and not granted.private:
            await self._store.awrite(failures.report, granted.binding, msgspec.convert(reply.content, Turn))
        return parts

    async def send(self, reply: Reply, part: Part, commit: Callable[[], Awaitable[None]]) -> str:
        def read(tx: Transaction) -> tuple[Granted | None, bool]:
            granted = self.check(tx, reply)
            return granted, bool(
                granted and reply.kind == "receipt" and requests.proves_stop(tx, granted.request)
            )

        client, priority = self._link.client, _PRIORITIES.get(reply.kind, Priority.ANSWER)
        granted, proved = await self._store.aread(read)
        with _translated(reply):
            if granted and reply.kind == "receipt":
                await verify_receipt(client, granted, proved)
            elif granted:
                await verify(client, granted)
        with _translated(reply, sending=True):
            message = await self._outgoing(part) or await self._upload(part)
            if granted is None:
                return await client.send(reply.place, message, key=part.key, priority=priority, guard=commit)
            source = granted.request.source
            return await client.reply(
                source.id,
                message,
                chat=source.chat,
                in_thread=not source.direct,
                key=part.key,
                priority=priority,
                guard=commit,
            )

    async def find(self, reply: Reply, part: Part) -> str | None:
        client, granted = self._link.client, await self._store.aread(self.check, reply)
        expected = await self._outgoing(part)
        with _translated(reply):
            if granted:
                container = (
                    await client.get(granted.request.source.id)
                ).thread or granted.request.source.chat
            else:
                dm = await self._store.aread(grants.binding_of, client.app_id, reply.place)
                if not (dm and dm.dm):
                    raise Refused(Phrase("the owner's DM is not known yet"))
                container = dm.dm
            since = int(((part.attempted or 0) - _SKEW) * 1000)
            history = await client.history(container, since_ms=since)
        alike = [each.id for each in history if self._fits(each, granted, expected)]
        found, unknown = await self._store.aread(
            lambda tx: (deliveries.unaccounted(tx, alike), deliveries.count_unknown(tx, self.channel))
        )
        # Only a text can be told by its content. Anything else might be another attempt's.
        if found and not (expected and expected.type == "text") and (len(found) > 1 or unknown > 1):
            raise Refused(Phrase("several messages might be this one"))
        return found[-1] if found else None

    async def confirm(self, reply: Reply, part: Part) -> None:
        granted = await self._store.aread(self.check, reply)
        with _translated(reply):
            message = await self._link.client.get(part.message or "")
        if not self._fits(message, granted, await self._outgoing(part)):
            raise Refused(Phrase("it did not read back as it was sent; look in the chat"))
        if granted is None:
            await self._store.awrite(grants.learn_dm, self._link.app_id, reply.place, message.chat)
        elif message.thread and not (granted.request.source.thread or granted.place.thread):
            await self._store.awrite(requests.record_thread, granted.place.id, message.thread)

    def _check_return(self, tx: Transaction, reply: Reply, granted: Granted) -> None:
        if not granted.private:
            raise Refused(Phrase("the original is not the owner's"))
        if granted.request.turn != msgspec.convert(reply.content, Return).turn:
            raise Refused(Phrase("the stored request and the return name different turns"))
        try:
            settings = load_settings(self._context.home)  # the runner's copy may be seconds old
        except Invalid as error:
            raise Later(error.message) from None
        if refusal := delegations.refusal(tx, settings, reply):
            raise Refused(refusal)

    def _fits(self, message: Message, granted: Granted | None, expected: Outgoing | None) -> bool:
        """Whether this message is from the bot, in the reply's place, and shows the part."""
        if message.from_person or message.sender not in (self._link.app_id, granted and granted.request.bot):
            return False
        if granted:
            source = granted.request.source
            in_place = message.chat == source.chat and message.root == (source.root or source.id)
            if not in_place or not (source.direct or message.thread):
                return False
        return shows(message, expected) if expected else message.type in ("image", "file")

    async def _outgoing(self, part: Part) -> Outgoing | None:
        """None for a file, which has no content until it is uploaded."""
        if "content" not in part.body:
            return None
        message = msgspec.convert(part.body, Outgoing)
        if part.again:
            say = await self._store.aread(self._voice)
            return replies.as_repeat(message, say("(This may be a repeat.)"))
        return message

    async def _upload(self, part: Part) -> Outgoing:
        upload = msgspec.convert(part.body, Upload)
        if upload.path is None:
            return await self._link.client.upload_file(upload.name, (upload.text or "").encode())
        try:
            return await upload_path(self._link.client, Path(upload.path))
        except OSError as error:
            raise FormRefused(Phrase("{} is not on this machine ({})", upload.name, error.strerror)) from None

    def _voice(self, tx: Transaction) -> Voice:
        return grants.get_app(tx, self._link.app_id).voice(self._context.settings, tx)


@contextmanager
def _translated(reply: Reply, sending: bool = False) -> Iterator[None]:
    """Refusals in the outbox's terms."""
    # Where a goal's result is at stake, even a revocation is worth the owner's attention.
    unwanted = Refused if reply.kind == "return" else Withdrawn
    # An interim message is followed by its turn's answer, and that one reports the cause.
    refused = Withdrawn if reply.kind in replies.INTERIM else Refused
    try:
        yield
    except Forbidden as error:
        raise unwanted(error.message) from None
    except Conflict as error:
        if error.code != Code.UNVERIFIED:
            raise
        raise refused(error.message) from None
    except LarkError as error:
        why = error.message
        if error.outcome is not Outcome.FINAL:
            raise Later(why, wait=error.wait, unknown=error.outcome is Outcome.AMBIGUOUS) from None
        if error.cause in _OWNER_CAN_MEND:
            advice = Phrase(" (a group needs the scope {})", GROUP_SCOPE) if error.number == 230027 else ""
            raise Later(joined("", [why, advice]), needs_owner=True) from None
        if error.cause is Cause.GONE:
            raise unwanted(why) from None
        raise (FormRefused if sending and error.cause in _OF_THE_FORM else refused)(why) from None
