"""Driving a chat from its start to its exit status, on a terminal's screen or as plain text."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from longwatch.cli.commands import approval as approval_command
from longwatch.cli.commands.chat.client import ChatClient, ChatRequest, Tone, attachable
from longwatch.cli.output import answer, fail, say
from longwatch.cli.session import Session
from longwatch.cli.signals import signalled
from longwatch.core.base.actors import OWNER
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Conversation, Turn, TurnState
from longwatch.core.turns import approvals
from longwatch.core.turns.approvals import Approval
from longwatch.errors import Code, Conflict
from longwatch.runner.loop import Runner, open_runner
from longwatch.tasks import background, first_of
from longwatch.text import printable


class Plain:
    """The view for scripts: the agent's words go to standard output, and all else to standard error."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._mid_line = False

    def say(self, words: str) -> None:
        if not self._session.json and (shown := printable(words)):
            print(shown, end="", flush=True)
            self._mid_line = not shown.endswith("\n")

    def line(self, text: str, tone: Tone) -> None:
        self.end_words()
        with suppress(OSError):  # the answer matters more than a reader who has left
            say(text, err=True)

    def end_words(self) -> None:
        if self._mid_line:
            self.say("\n")

    async def ask(self, approval: Approval) -> None:
        with suppress(Conflict):  # another door was quicker
            await self._session.store.awrite(approvals.decide, OWNER, approval.id, False)
            self.line(
                f"{approval_command.describe(approval)}\nDenied: there is no terminal to ask on.", "notice"
            )

    def settled(self, approval: Approval) -> None:
        """Do nothing: `ask` has reported the denial."""

    def refresh(self) -> None:
        """Do nothing: this view holds nothing back."""


async def chat(
    session: Session, request: ChatRequest, text: str | None, names: Sequence[str], on_screen: bool
) -> int:
    """Send `text` and wait for the answer or, with none, talk until the user leaves."""
    files, interrupted = [attachable(name) for name in names], signalled()
    async with open_runner(session.home, session.settings, session.store) as runner:
        client = ChatClient(runner, request, only_own=text is not None)
        await client.open()
        sent = None if text is None else await client.send(text, files)
        if on_screen:
            from longwatch.cli.commands.chat.keyboard import (
                converse,  # a quarter of a second that a script is spared
            )

            await converse(client, [] if sent else files, interrupted, one_shot=sent is not None)
        else:
            try:
                async with background(client.follow(Plain(session))):
                    await first_of(client.answered.wait(), interrupted.wait())
                    await client.stop_own()
            except BrokenPipeError:  # nobody is reading the answer
                await client.stop(client.own[0])
                raise
        await _see_out_others(runner, interrupted)
    return _close(session, sent.id, interrupted.is_set(), on_screen) if sent else 0


async def _see_out_others(runner: Runner, interrupted: asyncio.Event) -> None:
    """Wait for other doors' messages that run in this process, since leaving would cut them off."""
    for turn in await runner.stop_taking():
        if (await runner.context.store.aread(get, Turn, turn.id)).ended is None and not interrupted.is_set():
            say(f"Waiting for {turn.id}, which was sent from elsewhere. Ctrl-C interrupts it.", err=True)
    await first_of(runner.until_idle(), interrupted.wait())


def _close(session: Session, id: str, interrupted: bool, on_screen: bool) -> int:
    with session.store.transaction(write=False) as tx:
        turn = get(tx, Turn, id)
        known = get(tx, Conversation, turn.conversation or "").session
    document = {
        "conversation": turn.conversation,
        "turn": turn.id,
        "state": turn.state,
        "text": turn.text,
        "files": turn.files,
        "remarks": turn.remarks,
        "model": turn.model,
        "provider": known and known.provider,
        "tokens": turn.tokens,
        "cost": turn.cost,
        "estimated": turn.estimated,
        "exact_usage": known.exact_usage if known else True,
    }
    again = f"go on with `longwatch chat --conversation {turn.conversation}`"
    if turn.error:
        return fail(session, turn.error.code, turn.error.message, 1, document)
    if turn.state is TurnState.STOPPED:
        return fail(
            session, Code.STOPPED, f"{turn.id} was stopped; {again}", 130 if interrupted else 1, document
        )
    answer(session, document, f"You can {again}." if on_screen else "")
    return 0
