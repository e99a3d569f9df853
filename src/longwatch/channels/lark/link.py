"""One App as a channel of this runner: it verifies a turn's source and fetches what came with it."""

import asyncio
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import NoReturn, TypeVar

import msgspec

from longwatch.channels.lark.api.client import FILE_LIMIT, Client
from longwatch.channels.lark.api.errors import Cause, LarkError, Outcome
from longwatch.channels.lark.api.messages import Message, Outgoing
from longwatch.channels.lark.content import Attachment, Content, read_content, read_forwarded
from longwatch.channels.lark.verification import verify
from longwatch.core.base import outbox
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Conversation, Problem, Turn, TurnState
from longwatch.core.channels import grants, requests
from longwatch.core.channels.deliveries import Uploaded
from longwatch.core.channels.requests import Granted, Source
from longwatch.errors import Code, Conflict, Forbidden, Invalid, LongwatchError
from longwatch.runner import context as runner
from longwatch.store.transaction import Transaction
from longwatch.tasks import log
from longwatch.text import require_text, storable
from longwatch.texts import Voice
from longwatch.workspace.attachments import is_image

T = TypeVar("T")
_REACTION_SECONDS = 4  # after that, a text says it instead
_UNSTARTED_SECONDS = 1.5


class Link:
    """`client` is replaced when the App's secret is, so read it for each call."""

    def __init__(self, context: runner.Context, client: Client) -> None:
        self.context = context
        self.client = client
        self.app_id = client.app_id
        self.channel = grants.channel_of(client.app_id)
        self._errands: asyncio.Queue[Callable[[], Awaitable[None]]] = asyncio.Queue()

    async def admit(self, turn: Turn, conversation: Conversation) -> runner.Message:
        granted, original, forwarded = await _persistently(lambda: self._verify(turn))
        self._errands.put_nowait(lambda: self._acknowledge(granted))
        message = await self._gather(turn, granted, original, forwarded)
        await self.context.store.aread(requests.authorise, granted.request.route, turn.id)
        return message

    async def take_file(self, path: Path) -> None:
        try:
            message = await _persistently(lambda: upload_path(self.client, path), 3)
        except LarkError as error:
            if error.outcome is Outcome.FINAL:
                raise
        else:  # after an outage, the outbox uploads it instead
            uploaded = Uploaded(path=str(path), body=msgspec.to_builtins(message))
            await self.context.store.awrite(Transaction.insert, uploaded)

    def acknowledge_if_waiting(self, turn: Turn) -> None:
        """A turn that starts at once is acknowledged by its own verification, which saves calls."""

        async def errand() -> None:
            await asyncio.sleep(_UNSTARTED_SECONDS)
            if (await self.context.store.aread(get, Turn, turn.id)).state is TurnState.QUEUED:
                await self._acknowledge((await self._verify(turn))[0])

        self._errands.put_nowait(errand)

    async def run_errands(self) -> NoReturn:
        """Do what no turn should wait for."""

        async def run(errand: Callable[[], Awaitable[None]]) -> None:
            try:
                await errand()
            except LongwatchError as error:
                log.info("a message went unacknowledged: %s", error)

        async with asyncio.TaskGroup() as tasks:
            while True:
                tasks.create_task(run(await self._errands.get()))
        raise AssertionError("unreachable")

    async def _verify(self, turn: Turn) -> tuple[Granted, Message, list[Message]]:
        assert turn.route
        store = self.context.store
        granted = await store.aread(requests.authorise, turn.route, turn.id)
        request = granted.request
        try:
            original, forwarded = await verify(self.client, granted)
        except Conflict as mismatch:
            await store.awrite(requests.record_mismatch, request.id, mismatch.message)
            raise
        except Forbidden:
            await store.awrite(requests.recall, request.app, request.source.id)
            raise
        if not granted.place.admitted:
            await store.awrite(requests.record_verified, granted)
        return granted, original, forwarded

    async def _acknowledge(self, granted: Granted) -> None:
        request, store = granted.request, self.context.store

        def say_it(tx: Transaction) -> None:
            say = granted.app.voice(self.context.settings)
            text = say("Got it.")
            outbox.owe(
                tx, request.route, "accepted", f"accepted:{request.id}", {"id": request.turn, "text": text}
            )

        if await store.awrite(requests.claim_acknowledgement, request.id):
            try:
                async with asyncio.timeout(_REACTION_SECONDS):
                    await self.client.react(request.source.id)
            except (LarkError, TimeoutError):
                await store.awrite(say_it)

    async def _gather(
        self, turn: Turn, granted: Granted, original: Message, forwarded: list[Message]
    ) -> runner.Message:
        say, source = granted.app.voice(self.context.settings), granted.request.source
        pieces, paths, missing = [turn.input], list[str](), list[str]()
        holders = [(original, _content(original, forwarded))]
        if forwarded:
            pieces = [f"Forwarded messages:\n{holders[0][1].text}"]
        if _quotes(source):
            try:
                quoted, content = await self._quoted(source)
            except LarkError as error:
                missing.append(say("the quoted message: {}", _why_missing(say, error)))
            else:
                holders.append((quoted, content))
                pieces.insert(
                    0, "In reply to:\n" + "\n".join(f"> {line}" for line in content.text.splitlines())
                )
        for message, content in holders:
            missing += (say("{}: Lark lets no bot fetch it", name) for name in content.unavailable)
            for attachment in content.attachments:
                try:
                    paths.append(str(await self._download(turn, message, attachment)))
                except LarkError as error:
                    missing.append(f"{attachment.name}: {_why_missing(say, error)}")
        if missing and not (paths or forwarded or holders[0][1].text):
            raise Invalid(Code.ATTACHMENT, "; ".join(missing))
        pieces += (f"[Not available: {each}]" for each in missing)
        text = require_text("message", storable("\n\n".join(pieces)))
        return runner.Message(text, tuple(paths), tuple(Problem(Code.ATTACHMENT, each) for each in missing))

    async def _quoted(self, source: Source) -> tuple[Message, Content]:
        quoted, inside = await _persistently(lambda: self.client.get_with_forwarded(source.parent or ""), 3)
        if quoted.recalled or quoted.chat != source.chat:
            raise LarkError(Cause.GONE)
        if quoted.type == "interactive":  # a card reads back as a stub
            return quoted, Content("[a card, perhaps an earlier answer]")
        return quoted, _content(quoted, inside)

    async def _download(self, turn: Turn, message: Message, attachment: Attachment) -> Path:
        folder = tempfile.mkdtemp(prefix="", dir=self.context.home.attachments(turn.conversation or ""))
        path = Path(folder, attachment.name)
        return await _persistently(
            lambda: self.client.download(message.id, attachment.key, path, image=attachment.image), 3
        )


async def upload_path(client: Client, path: Path) -> Outgoing:
    """As an image if Lark takes it for one, and else as a file."""

    def read() -> bytes:
        with path.open("rb") as file:
            return file.read(FILE_LIMIT + 1)

    data = await asyncio.to_thread(read)
    if is_image(path.name):
        try:
            return await client.upload_image(data)
        except LarkError as error:
            if error.outcome is not Outcome.FINAL:
                raise
    return await client.upload_file(path.name, data)


def _content(message: Message, forwarded: list[Message]) -> Content:
    if forwarded:
        return read_forwarded(forwarded)
    return read_content(message, [mention.id for mention in message.mentions])


def _why_missing(say: Voice, error: LarkError) -> str:
    said = say(
        "it is over the limit of 100 MB" if error.cause is Cause.TOO_LARGE else "Lark did not hand it over"
    )
    return f"{said} ({error.number})" if error.number else said


def _quotes(source: Source) -> bool:
    """In a thread every message names the root as its parent, and that is no quotation."""
    return source.parent is not None and (source.thread is None or source.parent != source.root)


async def _persistently(read: Callable[[], Awaitable[T]], attempts: float = float("inf")) -> T:
    pause = 0.25
    while True:
        try:
            return await read()
        except LarkError as error:
            attempts -= 1
            if error.outcome is Outcome.FINAL or not attempts:
                raise
            await asyncio.sleep(max(pause, error.wait))
            pause = min(2 * pause, 60)
