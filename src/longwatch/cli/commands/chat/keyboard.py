"""What is typed in a chat: messages, commands, and replies to what the agent asks."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path

from longwatch.cli.commands.chat.client import ChatClient, attachable
from longwatch.cli.commands.chat.screen import Entry, Screen
from longwatch.cli.commands.conversation import describe
from longwatch.cli.commands.stop import receipt
from longwatch.cli.output import table
from longwatch.core.base.actors import OWNER
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Conversation
from longwatch.core.base.money import describe_cost
from longwatch.core.base.slash import parse_command
from longwatch.core.turns import approvals, conversations, spending, turns
from longwatch.core.turns.approvals import Approval
from longwatch.errors import Code, Invalid, LongwatchError
from longwatch.tasks import background, first_of
from longwatch.text import one_line
from longwatch.texts import Voice

_HELP = [
    ("/stop", "end the turn and its processes, and drop waiting messages (or Ctrl-C)"),
    ("/steer TEXT", "correct the running turn; alone, pass it your waiting message"),
    ("/attach FILE", "send an image or a file with your next message"),
    ("/status", "the folder, access, model and what is running"),
    ("/new", "start a fresh conversation in the same place"),
    ("/help", "this list"),
    ("/quit", "leave (or Ctrl-D)"),
]
_STEWARD_HELP = [
    ("/delegate TEXT", "preview a new goal"),
    ("/confirm", "start it"),
    ("/cancel", "forget it"),
]
_RECAP = 3
_VERDICTS = {"y": True, "yes": True, "n": False, "no": False}


class Terminal:
    def __init__(
        self, client: ChatClient, files: list[Path], interrupted: asyncio.Event, one_shot: bool
    ) -> None:
        self._client, self._files, self._interrupted, self._one_shot = client, files, interrupted, one_shot
        self._help = _HELP + _STEWARD_HELP * (client.spec.kind == "steward")
        self._names = [usage.partition(" ")[0] for usage, _ in self._help]
        self._commands: dict[str, Callable[[str], Awaitable[None]]] = {
            "stop": self._stop,
            "steer": self._steer,
            "attach": self._attach,
            "status": self._status,
            "new": self._new,
            "help": self._list_commands,
        }
        self._may_leave = False
        self.screen = Screen(client.home.state / "chat-history", self._names, self._status_line, self._ctrl_c)

    async def greet(self) -> None:
        client, screen = self._client, self.screen
        screen.line(await self._heading(), "step")
        read_only = client.spec.kind == "chat" and not client.spec.access.write
        hint = " To let the agent change files, start with --write." if read_only else ""
        screen.line(f"/help lists the commands, and Ctrl-D leaves.{hint}", "step")
        earlier = (await client.store.aread(turns.list_turns, client.id, _RECAP)).items if client.id else []
        for turn in reversed(earlier):
            if turn.ended is not None:
                if turn.input:
                    screen.line(f"> {one_line(turn.input, 400)}", "message")
                screen.say(turn.text if turn.state == "completed" else f"({turn.state})")
                screen.end_words()

    async def obey(self) -> None:
        """Handle what is typed, until the user leaves."""
        while True:
            entry = await self.screen.entered.get()
            if parse_command(entry.text, ("quit", "exit")):
                return
            try:
                await self._take(entry.text, entry.asked)
            except LongwatchError as error:
                said = error.message
                capital = Voice("en").may_capitalise(said)
                self.screen.line(said[0].upper() + said[1:] if capital else said, "problem")
            self.screen.refresh()

    async def _take(self, text: str, asked: Approval | None) -> None:
        command, self._may_leave = parse_command(text, lenient=True), False
        if command and command.name in self._commands:
            await self._commands[command.name](command.words)
        elif command and not command.words and f"/{command.name}" not in self._names:
            raise Invalid(Code.NO_COMMAND, "there is no command /{}; see /help", command.name)
        elif text.strip() and asked:
            await self._reply(asked, text.strip())
        elif text.strip() and self._one_shot:  # most likely typed ahead, for the shell
            raise Invalid(
                Code.ONE_SHOT, "That was not sent: this chat has one message. /steer TEXT corrects it"
            )
        elif text.strip() or self._files:
            await self._send(text if text.strip() else "")

    async def _send(self, text: str, steer: bool = False) -> None:
        files, self._files = ([], self._files) if steer else (self._files, [])
        self.screen.line("\n".join([f"> {text}", *(f"  + {file.name}" for file in files)]), "message")
        await self._client.send(text, files, steer)

    async def _reply(self, approval: Approval, text: str) -> None:
        store = self._client.store
        if approval.kind == "question":
            await store.awrite(approvals.answer, OWNER, approval.id, text)
        elif text.lower() in _VERDICTS:
            await store.awrite(approvals.decide, OWNER, approval.id, _VERDICTS[text.lower()])
        else:
            raise Invalid(Code.VERDICT, "That was not sent: type y or n first, and Up brings your line back")

    async def _stop(self, _: str) -> None:
        if self._client.id is None:
            self.screen.line("Nothing was running.", "notice")
        elif (stop := await self._client.stop(self._client.id)).result != "stopped":
            self.screen.line(receipt(stop), "notice")  # any other comes with the turn's end

    async def _steer(self, text: str) -> None:
        client = self._client
        if text:
            await self._send(text, steer=True)
        elif client.waiting:
            await client.store.awrite(conversations.steer_with, OWNER, client.waiting.pop())
        else:
            raise Invalid(Code.EMPTY_TEXT, "No message is waiting; type /steer and then the correction")

    async def _attach(self, name: str) -> None:
        if not name:
            raise Invalid(Code.NO_FILE, "Name the file, as in /attach screenshot.png")
        # A file that is dropped on a terminal arrives quoted, or with its spaces escaped.
        dropped = name.strip("'\"").replace("\\ ", " ")
        self._files.append(attachable(name if Path(name).exists() else dropped))
        self.screen.line(f"{self._files[-1].name} goes with your next message.", "notice")

    async def _status(self, _: str) -> None:
        client = self._client
        lines = [
            await self._heading(),
            f"{client.running} is running." if client.running else "Nothing is running.",
        ]
        if client.waiting:
            lines.append(f"Waiting: {', '.join(client.waiting)}.")
        if client.id:
            tokens, cost = await client.store.aread(spending.of_conversation, client.id)
            lines.append(
                ", ".join(filter(None, [f"{tokens:,} tokens so far", describe_cost(cost, tokens)])) + "."
            )
        self.screen.line("\n".join(lines), "notice")

    async def _new(self, _: str) -> None:
        if self._client.own:
            raise Invalid(Code.BUSY, "A turn is still running; wait for it, or /stop it first")
        await self._client.start_afresh()
        self.screen.asked.clear()
        self.screen.end_words()
        self.screen.line("This is a fresh conversation.", "notice")

    async def _list_commands(self, _: str) -> None:
        keys = "You can type while a turn runs. Alt-Enter starts a new line, and Tab completes."
        self.screen.line(f"{table(self._help)}\n{keys}", "notice")

    async def _heading(self) -> str:
        client = self._client
        if client.id is None:
            return describe(client.spec)
        return f"{client.id}: {describe(await client.store.aread(get, Conversation, client.id))}"

    def _status_line(self) -> str:
        client = self._client
        waiting = f", {len(client.waiting)} waiting" if client.waiting else ""
        return f"working{waiting} · Ctrl-C stops" if client.running or client.own else ""

    def _ctrl_c(self) -> None:
        client, screen = self._client, self.screen
        if self._one_shot:
            self._interrupted.set()
        elif client.running or client.own:
            screen.entered.put_nowait(Entry("/stop"))
        elif screen.draft.text:
            screen.draft.reset()
        elif self._may_leave:
            screen.entered.put_nowait(Entry("/quit"))
        else:
            self._may_leave = True
            screen.line("Press Ctrl-C again, or Ctrl-D, to leave.", "step")


async def converse(client: ChatClient, files: list[Path], interrupted: asyncio.Event, one_shot: bool) -> None:
    """Run the chat on the screen. A `one_shot` leaves with its answer; leaving stops what was sent."""
    terminal = Terminal(client, files, interrupted, one_shot)
    screen = terminal.screen
    if not one_shot:
        await terminal.greet()
    over = first_of(client.answered.wait(), interrupted.wait()) if one_shot else interrupted.wait()
    async with background(client.follow(screen)):
        await first_of(first_of(screen.run(), terminal.obey()), over)
        await client.stop_own()
    if client.id and not one_shot:
        screen.line(f"You can go on with `longwatch chat --conversation {client.id}`.", "step")
