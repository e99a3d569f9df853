"""What becomes of a message, in the one transaction that stores it before Lark is told that it arrived."""

import hashlib
import re

from msgspec.structs import replace

from longwatch.channels.lark.api.messages import Message
from longwatch.channels.lark.commands import Commands
from longwatch.channels.lark.content import Content, mentions_bot, mentions_only_others, read_content
from longwatch.channels.lark.failures import explain
from longwatch.channels.lark.replies import question_in
from longwatch.core.base import outbox
from longwatch.core.base.model import Problem, Turn
from longwatch.core.channels import deliveries, grants, requests
from longwatch.core.channels.requests import Arrival, Granted, Source
from longwatch.core.turns import conversations
from longwatch.errors import Code, Forbidden, LongwatchError
from longwatch.runner.context import Context
from longwatch.store.transaction import Transaction
from longwatch.tasks import log
from longwatch.text import storable

_COMMAND = re.compile(
    r"/(?:(stop|status|new|help)|(steer|answer|resume)(?:\s+(.*))?)",
    re.IGNORECASE | re.DOTALL,
)


def receive(tx: Transaction, context: Context, app_id: str, message: Message) -> Turn | None:
    """Gives the turn that it queued, if any."""
    app = grants.get_app(tx, app_id)
    bot = (app.bot, app.id)
    content = read_content(message, bot)
    content = replace(content, text=storable(content.text))
    typed = None if content.attachments else _COMMAND.fullmatch(content.text)
    command = (typed[1] or typed[2]).lower() if typed else None
    arrival = Arrival(
        _source(message, content),
        message.from_person,
        mentions_bot(message, bot),
        mentions_only_others(message, bot),
        command,
    )
    granted = requests.admit(tx, app, arrival)
    if granted is None:
        meant = arrival.from_person and (message.direct or arrival.to_bot)
        if meant and not requests.find(tx, requests.request_id(app.id, message.id)):
            # The only place where an owner can see a mistyped id, or find one to allow.
            log.info("%s started nothing for %s in %s", app.channel, message.sender, message.chat)
        return None
    commands = Commands(tx, context, granted)
    tx.run("SAVEPOINT admitted")  # a refusal undoes what was half done, but keeps the request
    try:
        result = _act(tx, commands, granted, content, (typed[3] or "") if typed else "")
    except LongwatchError as error:
        tx.run("ROLLBACK TO SAVEPOINT admitted")
        result = _refusal(commands, granted, error)
    if isinstance(result, str):
        outbox.owe(tx, granted.request.route, "text", f"text:{granted.request.id}", {"text": result})
        return None
    return result


def _act(
    tx: Transaction, commands: Commands, granted: Granted, content: Content, words: str
) -> Turn | str | None:
    request = granted.request
    if request.command:
        result: Turn | str | None = getattr(commands, request.command)(words)
        return result
    if not content.supported:
        return commands.say("I can't read this kind of message. Send text, an image or a file.")
    if granted.private and content.text and not content.attachments:
        card = deliveries.reply_shown_by(tx, granted.app.channel, request.source.parent)
        if card and (question := question_in(card)):
            return commands.answer(f"{question} {content.text}")
    # What a message holds besides its text is fetched when its turn starts.
    names = [*(attachment.name for attachment in content.attachments), *content.unavailable]
    if request.source.type == "merge_forward":
        names = ["forwarded messages"]
    text = content.text or " ".join(f"[{name}]" for name in names)
    return commands.send(text) if text else commands.help("")


def _refusal(commands: Commands, granted: Granted, error: LongwatchError) -> str:
    if error.code == Code.QUEUE_FULL:
        return commands.say(
            "Not accepted: {limit} messages are waiting already. Send it later, or /stop.",
            limit=conversations.QUEUE_LIMIT,
        )
    if isinstance(error, Forbidden) and granted.request.command == "stop":
        return commands.say("Only the turn's requester or the owner can do that.")
    why = explain(commands.say, Problem(error.code, error.message), granted.private)
    return commands.say("Not accepted: {why}", why=why)


def _source(message: Message, content: Content) -> Source:
    said = "\0".join([content.text, *(attachment.key for attachment in content.attachments)])
    return Source(
        id=message.id,
        chat=message.chat,
        sender=message.sender,
        type=message.type,
        root=message.root,
        parent=message.parent,
        thread=message.thread,
        direct=bool(message.direct),
        written=message.created_ms / 1000,
        digest=hashlib.sha256(storable(said).encode()).hexdigest(),
    )
