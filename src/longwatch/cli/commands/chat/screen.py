"""The screen of a chat: what is finished scrolls away above a line that can always be typed in."""

import asyncio
import os
import sys
import termios
from collections.abc import Callable, Iterable
from pathlib import Path

from msgspec import Struct
from prompt_toolkit import PromptSession
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.formatted_text import ANSI, StyleAndTextTuples, to_formatted_text
from prompt_toolkit.history import FileHistory
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.output.vt100 import Vt100_Output

from longwatch.cli.commands import approval as approval_command
from longwatch.cli.commands.chat.client import Tone
from longwatch.cli.commands.chat.markdown import Arriving, draw
from longwatch.core.turns.approvals import Approval
from longwatch.text import printable, storable

_COLOURS = {"step": "2", "notice": "33", "problem": "31", "message": "1"}


class Entry(Struct, frozen=True):
    text: str
    asked: Approval | None = None  # what was on show when Enter was pressed, and so all that it can answer


class _Completer(Completer):
    def __init__(self, commands: Iterable[str]) -> None:
        self._commands = list(commands)

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterable[Completion]:
        typed = document.text_before_cursor
        if typed.startswith("/attach "):
            path = Document(typed.removeprefix("/attach "))
            return PathCompleter(expanduser=True).get_completions(path, complete_event)
        return [Completion(name, -len(typed)) for name in self._commands if typed and name.startswith(typed)]


class Screen:
    def __init__(
        self, history: Path, commands: Iterable[str], status: Callable[[], str], ctrl_c: Callable[[], None]
    ) -> None:
        self.entered: asyncio.Queue[Entry] = asyncio.Queue()
        self.asked: list[Approval] = []  # the first one is on show
        self._status = status
        self._words = Arriving()
        self._spaced = True  # the last line shown is blank
        output = Vt100_Output.from_pty(sys.stdout, os.environ.get("TERM"))
        output.enable_cpr = False  # nothing here needs the cursor's row, and asking would delay each redraw
        keys = KeyBindings()
        keys.add("c-c")(lambda _: ctrl_c())
        keys.add("escape", "enter")(lambda event: event.current_buffer.insert_text("\n"))
        self._prompt = PromptSession[str](
            self._above_the_cursor,
            history=FileHistory(history),
            completer=_Completer(commands),
            complete_while_typing=False,
            prompt_continuation="  ",
            key_bindings=keys,
            erase_when_done=True,
            output=output,
        )
        self.draft = self._prompt.default_buffer
        self.draft.accept_handler = self._enter

    async def run(self) -> None:
        """Show the screen until Ctrl-D."""
        try:
            await self._prompt.app.run_async(handle_sigint=False, set_exception_handler=False)
        except EOFError:
            return

    def say(self, words: str) -> None:
        self._show_words(self._words.add(words))

    def line(self, text: str, tone: Tone) -> None:
        # The person's own line must not cut the agent's code block in two.
        if tone == "step":
            self.end_words()
        text = printable(storable(text)).rstrip()
        self._show(
            text if os.environ.get("NO_COLOR") else f"\x1b[{_COLOURS[tone]}m{text}\x1b[0m", tone == "message"
        )

    def end_words(self) -> None:
        self._show_words(self._words.finish())

    async def ask(self, approval: Approval) -> None:
        self.end_words()
        self.asked.append(approval)
        if len(self.asked) == 1:
            self._put_question()

    def settled(self, approval: Approval) -> None:
        ids = [each.id for each in self.asked]
        if approval.id in ids:
            del self.asked[ids.index(approval.id)]
        if ids[:1] == [approval.id]:
            self.line(
                f"{approval.state.capitalize()}{f': {approval.answer}' if approval.answer else '.'}", "notice"
            )
            if self.asked:
                self._put_question()

    def refresh(self) -> None:
        self._prompt.app.invalidate()

    def _put_question(self) -> None:
        termios.tcflush(sys.stdin, termios.TCIFLUSH)  # a "y" that was typed ahead must approve nothing
        self.line(approval_command.describe(self.asked[0]), "notice")
        self._prompt.app.output.bell()

    def _enter(self, buffer: Buffer) -> bool:
        self.entered.put_nowait(Entry(buffer.text, self.asked[0] if self.asked else None))
        return False  # the line is cleared, and the prompt stays

    def _show_words(self, markdown: str) -> None:
        if drawn := draw(markdown, self._prompt.app.output.get_size().columns):
            self._show(drawn, apart=True)

    def _show(self, text: str, apart: bool) -> None:
        app = self._prompt.app
        if app.is_running:
            app.renderer.erase()
        app.output.write_raw("\n" * (apart and not self._spaced) + text + "\n" * (1 + apart))
        app.output.flush()
        self._spaced = apart
        app.invalidate()

    def _above_the_cursor(self) -> StyleAndTextTuples:
        size = self._prompt.app.output.get_size()
        preview = self._words.preview(size.columns - 1, max(size.rows - 6, 1))
        status, asked = self._status(), self.asked[0].kind if self.asked else None
        return [
            *to_formatted_text(ANSI(f"{preview}\n\n" if preview else "")),
            ("fg:ansibrightblack", f"{status}\n" if status and not asked else ""),
            ("bold", {None: "> ", "command": "Allow it? [y/n] ", "question": "Your answer: "}[asked]),
        ]
