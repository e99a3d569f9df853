"""One terminal's side of a conversation: what it sends, and what it hears of each turn."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NoReturn, Protocol

from msgspec.structs import replace

from longwatch.cli.commands.conversation import asides
from longwatch.cli.commands.stop import receipt
from longwatch.core.base.actors import OWNER
from longwatch.core.base.events import list_events
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Conversation, ConversationSpec, Turn, TurnKind, TurnState
from longwatch.core.goals import control
from longwatch.core.turns import conversations
from longwatch.core.turns.approvals import Approval
from longwatch.core.turns.stops import Stop
from longwatch.errors import Code, Invalid, NotFound
from longwatch.operations.await_stop import until_stopped
from longwatch.operations.start_conversation import (
    ConversationRequest,
    continue_conversation,
    conversation_spec,
)
from longwatch.runner.loop import Runner
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Event, Transaction, last_event
from longwatch.text import one_line, require_text
from longwatch.workspace.attachments import attach, require_size

Tone = Literal["step", "notice", "problem", "message"]


class ChatRequest(ConversationRequest, frozen=True, kw_only=True):
    conversation: str | None = None
    last: bool | None = None


class View(Protocol):
    def say(self, words: str) -> None:
        """Show more of the agent's Markdown."""

    def line(self, text: str, tone: Tone) -> None:
        """End the agent's words, and show a line of our own."""

    def end_words(self) -> None: ...

    async def ask(self, approval: Approval) -> None: ...

    def settled(self, approval: Approval) -> None: ...

    def refresh(self) -> None: ...


def attachable(typed: str) -> Path:
    path = Path(require_text("file name", typed)).expanduser()
    if not path.is_file():
        raise NotFound(Code.NO_FILE, "there is no file {}; check the path", one_line(str(path), 200))
    require_size(path.name, path.stat().st_size)
    return path


class ChatClient:
    """Sends messages and follows their events, so it works whichever runner has the conversation."""

    def __init__(self, runner: Runner, request: ChatRequest, only_own: bool) -> None:
        self._runner, self._request, self._only_own = runner, request, only_own
        self._context = runner.context
        self.home, self.store = self._context.home, self._context.store
        self.id: str | None = None  # a new conversation is stored with its first message
        self.own: list[str] = []  # turns sent from here that have not ended
        self.running: str | None = None
        self.waiting: list[str] = []
        self.answered = asyncio.Event()  # set when the last of those ends
        self._sending = asyncio.Lock()  # so that a turn is known as ours before any of its events is heard
        self._seen = 0
        self._said: list[str] = []
        self._reported: set[str] = set()  # what is said only once

    async def open(self) -> None:
        self.spec, self.id, self._seen = await self.store.awrite(self._open)

    def _open(self, tx: Transaction) -> tuple[ConversationSpec, str | None, int]:
        request, home, settings = self._request, self.home, self._context.settings
        if request.conversation is not None:
            found: Conversation | None = get(tx, Conversation, request.conversation)
        else:
            placed = request.dir is not None or request.workspace or request.steward
            where = request if placed else replace(request, dir=".")
            spec = conversation_spec(tx, home, settings, where, "cli")
            conversations.require_spec(OWNER, spec)
            go_on = request.steward if request.last is None else request.last
            found = conversations.latest_like(tx, spec, home.machine) if go_on else None
        if found is None:
            return spec, None, last_event(tx)
        found = continue_conversation(tx, settings, found, request)
        # A turn that is running is shown from its start.
        running = None if self._only_own else conversations.running(tx, found.id)
        first = running and list_events(tx, running.id, after=0, limit=1)
        return found, found.id, first[0].id - 1 if first else last_event(tx)

    async def start_afresh(self) -> None:
        """Begin a new conversation with the same place, agent and access."""
        if self.id:
            await self._runner.let_go(self.id)
        fields = {name: getattr(self.spec, name) for name in ConversationSpec.__struct_fields__}
        self.spec = replace(ConversationSpec(**fields), door="cli")
        self.id, self.running, self.waiting = None, None, []

    async def send(self, text: str, files: Sequence[Path] = (), steer: bool = False) -> Turn:
        if text or not files:
            require_text("message", text)
        if self.id is None:
            self.id = (await self.store.awrite(conversations.start_conversation, OWNER, self.spec)).id
        id = self.id
        copies = [await asyncio.to_thread(self._copy, id, path) for path in files]
        async with self._sending:
            turn = await self._runner.adopt_turn(
                lambda tx: conversations.send(tx, OWNER, id, text, copies, steer=steer), last=self._only_own
            )
            self.own.append(turn.id)
            self.answered.clear()
        return turn

    def _copy(self, conversation: str, path: Path) -> str:
        try:
            with path.open("rb") as source:
                return attach(self.home, conversation, path.name, source)
        except OSError as error:
            raise Invalid(
                Code.NO_FILE, f"{path} can't be attached ({error.strerror}); check the file"
            ) from None

    async def stop(self, target: str) -> Stop:
        """Stop a turn or conversation, and wait until its processes are gone."""
        stop = await self.store.awrite(control.stop, OWNER, target)
        await until_stopped(self.home, self.store, stop.target)
        return stop

    async def stop_own(self) -> None:
        for turn in list(self.own):
            if turn in self.own:
                await self.stop(turn)
        if self.own:
            await self.answered.wait()

    async def follow(self, view: View) -> NoReturn:
        if self.spec.machine not in (None, self.home.machine):
            view.line(
                f"{self.id} runs on {self.spec.machine}, so `longwatch serve` must be up there.", "notice"
            )
        async for events in self._context.feed.follow(self._seen):
            async with self._sending:
                for event in events:
                    if self._concerns(event):
                        await self._hear(event, view)
            view.refresh()
        raise AssertionError("the feed never ends")

    def _concerns(self, event: Event) -> bool:
        if self._only_own or self.id is None:
            return event.turn in self.own
        return event.turn is not None and event.conversation == self.id

    async def _hear(self, event: Event, view: View) -> None:
        id, data = event.turn or "", event.data
        match event.kind:
            case EventKind.TURN_QUEUED if id not in self.own:
                view.line(f"{data['by']}: {data['text']}", "message")
            case EventKind.TURN_WAITING if id not in self.waiting:
                self.waiting.append(id)
                hint = " /steer passes it into the running turn." if self.running else ""
                view.line(f"{id} is waiting its turn.{hint}", "notice")
            case EventKind.TURN_STARTED:
                self.running, self._said = id, []
                if id in self.waiting:
                    self.waiting.remove(id)
                    view.line(
                        f"Now {id}: {one_line((await self.store.aread(get, Turn, id)).input)}", "notice"
                    )
            case EventKind.TURN_PROMPTED if not data["exact_usage"] and "usage" not in self._reported:
                self._reported.add("usage")
                view.line("Note: this host under-reports tokens, so its counts are too low.", "notice")
            case EventKind.TURN_TEXT:
                self._said.append(data["text"])
                view.say(data["text"])
            case EventKind.TURN_ACTIVITY:
                view.line(f"  {'$' if data['step'] == 'command' else data['step']} {data['detail']}", "step")
            case EventKind.TURN_STEERED:
                view.end_words()
                view.line("The correction reached the agent.", "notice")
            case EventKind.APPROVAL_REQUESTED | EventKind.APPROVAL_SETTLED:
                approval = await self.store.aread(get, Approval, data["approval"])
                if event.kind == EventKind.APPROVAL_SETTLED:
                    view.settled(approval)
                elif approval.state == "pending":
                    await view.ask(approval)
            case EventKind.TURN_ENDED:
                await self._end(await self.store.aread(get, Turn, id), view)

    async def _end(self, turn: Turn, view: View) -> None:
        # Progress may be cut short or lost, and some turns have none: the stored answer is the whole one.
        streamed = "".join(self._said) if turn.id == self.running else ""
        if turn.text.strip() and not streamed.rstrip().endswith(turn.text.strip()):
            if turn.kind is TurnKind.RETURN:
                view.line("A delegation has returned:", "notice")
            if not (streamed and turn.text.startswith(streamed)):
                view.end_words()
            view.say(turn.text.removeprefix(streamed))
        if turn.text or turn.id == self.running:
            view.end_words()
        for aside in asides(turn):
            view.line(aside, "notice")
        if turn.error and not self._only_own:
            view.line(f"Failed: {turn.error.message}", "problem")
        if turn.state is TurnState.STOPPED and turn.stop and not self._only_own:
            stop = await self.store.aread(get, Stop, turn.stop)
            if (turn.started or not stop.turns) and stop.id not in self._reported:
                self._reported.add(stop.id)
                view.line(receipt(stop), "notice")
        if turn.id == self.running:
            self.running, self._said = None, []
        if turn.id in self.waiting:
            self.waiting.remove(turn.id)
        if turn.id in self.own:
            self.own.remove(turn.id)
            if not self.own:
                self.answered.set()
