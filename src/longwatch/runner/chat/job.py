"""A turn of a chat, from any door."""

import os
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from longwatch.core.base.lookup import get, known
from longwatch.core.base.model import Conversation, Turn
from longwatch.core.base.slash import STEWARD_COMMANDS, parse_command
from longwatch.core.base.values import Budget, Problem
from longwatch.core.dispatch import runners
from longwatch.core.turns import conversations
from longwatch.core.turns.failures import REMEDIES, Remedy, after_rejection
from longwatch.errors import Code
from longwatch.hosts.protocol import Activity, Host, Launch, Prompt
from longwatch.hosts.registry import create_host
from longwatch.operations.confining import hidden_outside
from longwatch.operations.messages import chat_message
from longwatch.runner.chat.folder import ChatFolder
from longwatch.runner.chat.role import ChatRole
from longwatch.runner.chat.steward import StewardRole
from longwatch.runner.chat.steward_commands import obey
from longwatch.runner.context import Context, Message
from longwatch.runner.turn.exchange import Exchange
from longwatch.runner.turn.job import Job
from longwatch.runner.warm import Warm, WarmHosts
from longwatch.tasks import on_thread, together
from longwatch.text import one_line
from longwatch.texts import Phrase
from longwatch.workspace.attachments import is_image

_AGAIN = "[From longwatch: the provider refused a request, so here is the message again. Go on with it.]"
_FRESH = (
    "[From longwatch: the provider refused this conversation's history, so you start without it. "
    "Some of what the message asks may be done already: look before you repeat anything.]"
)
_MOST_CALLS = 20
_AFRESH = Problem(
    Code.HISTORY_LOST,
    Phrase("the provider refused this conversation's history, so it started afresh without it"),
)


class ChatJob(Job):
    def __init__(self, context: Context, turn: Turn, conversation: Conversation, hosts: WarmHosts) -> None:
        super().__init__(context, turn)
        self._conversation, self._hosts = conversation, hosts
        self._command = (
            parse_command(turn.input, STEWARD_COMMANDS) if conversation.kind == "steward" else None
        )
        self._warm = None if self._command else hosts.take(conversation.id)
        self._host: Host | None = self._warm.host if self._warm else None
        self._folder: ChatFolder | None = None
        self._exchanges: list[Exchange] = []
        self._prompted = self._reusable = False

    async def work(self) -> None:
        if self._command:
            await self._admit()
            # Its effect and its answer commit together, so nothing is left for the job to store.
            await self.store.awrite(obey, self.context.home, self.turn.id, self._command)
            return
        (warm, role), message = await together(self._start_host(), self._admit())
        self.remark(*message.remarks)
        prompt = _prompt(await role.preface(), message)
        if limit := await self.store.aread(conversations.limit_met, self._conversation.id):
            prompt = replace(prompt, text=f"[From longwatch: your last turn was {limit}.]\n\n{prompt.text}")
        self._prompted = True
        await self._converse(warm, role, prompt)
        if self._was_rejected():
            await self._recover(warm, role, prompt)

    async def end_host(self) -> None:
        if self._host and not self._reusable:
            await self._host.close()

    async def wind_up(self) -> None:
        await self.end_host()
        if self._reusable and self._warm:
            self._warm.session = replace(self._warm.session, history_lost=False)
            self._hosts.keep(self._conversation.id, self._warm)
        if self._folder and self._prompted:
            message = chat_message(self._conversation, self.turn.input, self.ending.text or "")
            if branch := await self._folder.publish(self.turn.id, message):
                self.remark(Problem(Code.BRANCH, branch))
                await self.context.persist(conversations.set_branch, self._conversation.id, branch)
            if paths := await self._folder.left_off():
                text = Phrase(
                    "A branch can't hold changes inside a submodule, so it lacks these: {}",
                    one_line(", ".join(paths), 300),
                )
                self.remark(Problem(Code.SUBMODULE_EDITED, text))
        elif self._folder:
            await self._folder.land(self.turn.id, last=True)

    async def before_leaving_sandbox(self) -> None:
        if self._folder:
            await self._folder.land(self.turn.id, last=False)

    async def tidy(self) -> None:
        if not self._reusable and self._conversation.id not in self._hosts:
            await self.context.persist(runners.release_conversation, self.context.id, self._conversation.id)

    async def _converse(self, warm: Warm, role: ChatRole, prompt: Prompt) -> None:
        exchange = Exchange(self, warm.host, role.offers, Budget().turn_seconds)
        self._exchanges.append(exchange)
        await exchange.run(warm.session, prompt)
        self._reusable = not (exchange.closed or warm.launch.confinement.outside)  # a layer is shown afresh

    def _was_rejected(self) -> bool:
        return self.ending.error is not None and REMEDIES.get(self.ending.error.code) is Remedy.AFRESH

    async def _recover(self, first: Warm, role: ChatRole, prompt: Prompt) -> None:
        """Try the message again, with the conversation's history and then without it."""
        old = known((await self.store.aread(get, Conversation, self._conversation.id)).session)
        answered = (await self.store.aread(get, Turn, self.turn.id)).tokens or not old.exact_usage
        had_history, count = bool(self._conversation.session or answered), 1
        while (remedy := after_rejection(count, had_history)) is not Remedy.OWNER:
            if remedy is Remedy.AFRESH:
                self.remark(_AFRESH)
            resume, why = (None, _FRESH) if remedy is Remedy.AFRESH else (old.id, _AGAIN)
            await self._try_again(replace(first.launch, resume=resume), role, why, prompt)
            if not self._was_rejected():
                return
            count += 1
        # Going without the history was no cure, so the conversation keeps it.
        await self.context.persist(conversations.set_session, self._conversation.id, old)
        self.ending = replace(self.ending, remarks=tuple(r for r in self.ending.remarks if r != _AFRESH))

    async def _try_again(self, launch: Launch, role: ChatRole, why: str, prompt: Prompt) -> None:
        rejection, self.ending = known(self.ending.error), replace(self.ending, error=None)
        self.steps.begin(Activity("retry", rejection.message))
        warm = await self._open(launch)
        text = "\n\n".join([why, prompt.text, *_so_far(self._exchanges)])
        await self._converse(warm, role, replace(prompt, text=text))

    async def _admit(self) -> Message:
        if self.turn.route is None:
            here = tuple(filter(os.path.exists, self.turn.attachments))
            advice = Phrase(
                "is not on {}, where this conversation runs; attach it there", self.context.home.machine
            )
            lost = (Path(path).name for path in self.turn.attachments if path not in here)
            return Message(
                self.turn.input,
                here,
                tuple(Problem(Code.ATTACHMENT, Phrase("{} {}", name, advice)) for name in lost),
            )
        return await self.context.channels[self.turn.route.channel].admit(self.turn, self._conversation)

    async def _start_host(self) -> tuple[Warm, ChatRole]:
        conversation = self._conversation
        self._folder = ChatFolder(self.context.home, conversation)
        confinement = await self._folder.prepare(self.turn.id)
        if conversation.kind == "steward":  # what it reads, it can pass on to a worker
            held = await on_thread(hidden_outside, self.store, self.context.home, confinement.folder)
            confinement = replace(confinement, hide=held)
        role = (StewardRole if conversation.kind == "steward" else ChatRole)(self, confinement)
        launch = Launch(
            host=conversation.agent.host,
            model=conversation.agent.model,
            provider=conversation.agent.provider,
            effort=conversation.agent.effort,
            confinement=confinement,
            instructions=role.instructions,
            tools=tuple(offer.tool for offer in role.offers),
            resume=conversation.session.id if conversation.session else None,
            interactive=conversation.kind == "chat" and not conversation.access.guest,
        )
        if self._warm is None or not self._warm.serves(launch):
            return await self._open(launch), role
        return self._warm, role

    async def _open(self, launch: Launch) -> Warm:
        if self._host:
            await self._host.close()
        self._host = create_host(launch, self.context.settings)
        self._warm = Warm(self._host, launch, await self._host.start())
        return self._warm


def _so_far(exchanges: list[Exchange]) -> Iterator[str]:
    """What the message alone doesn't say. Without it a correction is lost, or work is delegated twice."""
    for exchange in exchanges:
        yield from (f"[The person then added:]\n{text}" for text in exchange.corrections)
    used = [
        f"longwatch_{tool}: {one_line(said, 200)}" for each in exchanges for tool, said in each.tools_used
    ]
    if used:
        yield "\n- ".join(
            ["[From longwatch: you have made these calls for it already.]", *used[-_MOST_CALLS:]]
        )


def _prompt(preface: str, message: Message) -> Prompt:
    images = tuple(Path(path) for path in message.attachments if is_image(path))
    return Prompt("\n\n".join(filter(None, [preface, message.words])), images)
