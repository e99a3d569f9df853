"""How each kind of owed reply looks in Lark. Every part ends with a form that Lark has no cause to refuse."""

from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from longwatch.channels.lark import cards, failures, markup
from longwatch.channels.lark.api.messages import Outgoing
from longwatch.channels.lark.cards import Element
from longwatch.channels.lark.escaping import escape
from longwatch.core.base.attention import Attention
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Problem, Turn, TurnState
from longwatch.core.base.outbox import Reply
from longwatch.core.channels import bindings, progress, requests
from longwatch.core.channels.deliveries import Form, Uploaded
from longwatch.core.goals.results import Return, render_return
from longwatch.core.turns import conversations
from longwatch.core.turns.approvals import Approval
from longwatch.core.turns.stops import Stop
from longwatch.errors import Code
from longwatch.runner.chat.steward_commands import parse_command
from longwatch.store.transaction import Transaction
from longwatch.text import clip, format_duration, printable
from longwatch.texts import Phrase, Voice

Parts = list[list[Form]]
INTERIM = ("queued", "progress", "accepted")  # the kinds that speak of a turn that has not ended
_MOST_INLINE = 60_000  # bytes; a longer answer goes as a file
_MOST_SHOWN = 6000  # bytes of a question or a command on a card
_HOW_TO_ANSWER = Phrase("Reply to this card, or send /answer {id} TEXT.")
_TITLES = {
    "command": Phrase("Run this outside the sandbox?"),
    "question": Phrase("The agent asks"),
    "gate": Phrase("A goal needs your answer"),
    "stall": Phrase("A goal has stalled"),
    "budget": Phrase("A budget is spent"),
    "daily_cap": Phrase("A daily cap is spent"),
    "paused": Phrase("A goal is paused"),
    "dropped": Phrase("A todo was dropped"),
    "undelivered": Phrase("A reply was not delivered"),
    "channel": Phrase("A channel needs you"),
    "finished": Phrase("A goal is done"),
    "machine": Phrase("Work waits for a machine"),
    "schedule": Phrase("A schedule needs you"),
}
_BUTTONS = {
    "stop": Phrase("Stop"),
    "steer": Phrase("Steer the running turn"),
    "allow": Phrase("Approve"),
    "deny": Phrase("Deny"),
    "raise": Phrase("Raise the budget"),
    "double": Phrase("Double the cap"),
    "resume": Phrase("Resume"),
    "pause": Phrase("Stop the goal"),
    "retry": Phrase("Send again"),
}
_STEPS = {
    "command": Phrase("running a command"),
    "edit": Phrase("editing files"),
    "read": Phrase("reading files"),
    "tool": Phrase("using a tool"),
    "compaction": Phrase("condensing the history"),
    "retry": Phrase("trying the model again"),
}
_CLOSINGS = {
    "completed": Phrase("Finished in {time}."),
    "stopped": Phrase("Ended after {time}."),
    "failed": Phrase("Ended with an error after {time}."),
}
_STOPS = {
    "stopped": Phrase("Stopped."),
    "finished": Phrase("Already finished: there was nothing left to stop."),
    "idle": Phrase("Nothing running."),
}
_REMARKS = {
    "branch": Phrase("The changes are on branch {}."),
    "history_lost": Phrase("The agent no longer had this conversation, so its earlier history is gone."),
    "attachment": Phrase("The agent did not get {}"),
}


class Upload(Struct, frozen=True):
    """A form that is uploaded when it is sent: a file's `path`, or `text` that becomes a file."""

    name: str
    path: str | None = None
    text: str | None = None


def item_in(reply: Reply) -> Attention | None:
    """What a notice tells of, or what a delegation that has returned waits for."""
    item = {"notice": reply.content, "return": reply.content.get("attention")}.get(reply.kind)
    return msgspec.convert(item, Attention) if item else None


def stands(tx: Transaction, item: Attention) -> bool:
    """The same cause may come again, but that is another item."""
    return bool(tx.first(Attention, "id = ? AND created = ?", item.id, item.created))


def question_in(reply: Reply) -> str | None:
    """The id of the gate or question that this reply puts, if it puts one."""
    if reply.kind == "approval":
        return reply.content["id"] if reply.content["kind"] == "question" else None
    item = item_in(reply)
    return item.subject if item and item.kind in ("gate", "stall", "approval") else None


def is_stale(tx: Transaction, reply: Reply) -> bool:
    if reply.kind in INTERIM:
        return get(tx, Turn, reply.content["id"]).ended is not None
    if reply.kind == "approval":
        return get(tx, Approval, reply.content["id"]).state != "pending"
    if reply.kind == "notice" and (item := item_in(reply)):
        return item.kind != "finished" and not stands(tx, item)
    if reply.kind == "answer" and reply.content["stop"]:
        # One receipt speaks for every turn that a stop in the same place ended.
        route = get(tx, Stop, reply.content["stop"]).route
        return route is not None and route.place == reply.place
    return False


def as_repeat(message: Outgoing, note: str) -> Outgoing:
    """A file or an image has no room for the note."""
    content = msgspec.json.decode(message.content)
    if message.type == "text":
        content["text"] = f"{note}\n{content['text']}"
    elif message.type == "interactive":
        content["body"]["elements"].insert(0, cards.plain(note))
    return Outgoing.of(message.type, content)


class Rendering:
    """One reply. A button carries only the reply's id and the name of what to do: see `presses`."""

    def __init__(self, tx: Transaction, say: Voice, reply: Reply) -> None:
        self._tx, self._say, self._reply = tx, say, reply

    def parts(self) -> Parts:
        content = self._reply.content
        match self._reply.kind:
            case "answer":
                return self._answer(msgspec.convert(content, Turn))
            case "queued":
                return self._queued(msgspec.convert(content, Turn))
            case "receipt":
                return self._receipt(msgspec.convert(content, Stop))
            case "progress":
                card = self.progress(get(self._tx, Turn, content["id"]))
                return [[_form(card), _form(markup.text(self._say("Got it.")))]]
            case "notice" if "result" in content:
                return self._markdown(self._result(content["result"]))
            case "approval" | "notice":
                return self._asking()
            case "return":
                return self._return(self._result(content))
        return self._plain(content["text"])

    def progress(self, turn: Turn) -> Outgoing:
        say, now = self._say, progress.progress_of(self._tx, turn)
        time = format_duration(max(now.seconds, 1))
        if turn.ended is not None:
            closing = say(_CLOSINGS[turn.state], time=time)
            return cards.card(cards.plain(closing), summary=closing)
        line = say("Working for {time} · steps: {steps}", time=time, steps=now.steps)
        step = f" · {say(_STEPS[now.step])}" if now.step in _STEPS else ""
        said = [cards.plain(say("Provisional, not the answer yet:") + f"\n{now.text}")] if now.text else []
        return cards.card(cards.plain(line + step), *said, self._button("stop"), summary=line)

    def closed(self, outcome: str) -> Outgoing:
        """An approval or a notice, with what came of it where its buttons were."""
        title, text, _, _ = self._question()
        result = self._result(self._reply.content) if self._reply.kind == "return" else None
        body = cards.markdown(result) if result and _fits_a_card(result) else cards.plain(text)
        return cards.card(body, cards.plain(outcome), summary=outcome, title=title, colour="grey")

    def _result(self, content: object) -> str:
        return self._say.translate(render_return(msgspec.convert(content, Return)))

    def _return(self, result: str) -> Parts:
        if item_in(self._reply) is None:
            return self._markdown(result)
        if not _fits_a_card(result):
            return self._markdown(result) + self._asking()
        return self._asking(result)

    def _answer(self, turn: Turn) -> Parts:
        say, notes = self._say, [self._remark(remark) for remark in turn.remarks]
        if turn.state is TurnState.STOPPED:
            notes.insert(0, say("Stopped."))
        elif turn.error:
            notes.insert(0, self._failure(turn.error))
        elif turn.joins:
            notes.insert(0, say("Passed to the running turn."))
        elif not (turn.text.strip() or turn.files):
            notes.insert(0, say("Finished, with nothing to add."))
        parts = self._markdown(turn.text, *notes) if turn.text.strip() else self._plain("\n".join(notes))
        return parts + [self._file(Upload(Path(path).name, path)) for path in turn.files]

    def _failure(self, error: Problem) -> str:
        if error.code == Code.INTERRUPTED:
            return self._say(
                "This was interrupted when longwatch stopped, and was not run again. Send it again to go on."
            )
        private = self._is_private()
        said = self._say("Failed: {why}", why=failures.explain(self._say, error, private))
        told = self._say("The owner has been told why.")
        return f"{said} {told}" if failures.is_news(error) and not private else said

    def _remark(self, remark: Problem) -> str:
        if remark.code in _REMARKS:
            return self._say(_REMARKS[remark.code], remark.message)
        return failures.explain(self._say, remark, self._is_private())

    def _is_private(self) -> bool:
        return requests.authorise(self._tx, self._reply.route).private

    def _queued(self, turn: Turn) -> Parts:
        request = requests.find(self._tx, self._reply.request)
        if request and request.command == "steer":
            return self._plain(self._say("That could not join a running turn, so it is queued."))
        text, running = (
            self._say("Queued: it runs after the work ahead of it."),
            conversations.running(self._tx, turn.conversation),
        )
        plain = (
            request
            and request.source.type in ("text", "post")
            and request.source.parent == request.source.root
            and not parse_command(get(self._tx, Turn, turn.id).input)
        )
        if not (running and plain and turn.requester in ("owner", running.requester)):
            return self._plain(text)
        card = cards.card(cards.plain(text), self._button("steer"), summary=text)
        return [[_form(card), _form(markup.text(text))]]

    def _receipt(self, stop: Stop) -> Parts:
        lines = [self._say(_STOPS[stop.result])]
        if stop.cleared:
            lines.append(self._say("Queued messages cleared: {count}.", count=stop.cleared))
        lines += (self._remark(remark) for id in stop.turns for remark in get(self._tx, Turn, id).remarks)
        return self._plain(" ".join(lines))

    def _asking(self, markdown: str | None = None) -> Parts:
        title, text, hint, buttons = self._question()
        elements = [cards.markdown(markdown) if markdown else cards.plain(text)]
        elements += [cards.plain(hint)] if hint else []
        elements += [cards.row(*buttons)] if buttons else []
        card = cards.card(*elements, summary=f"{title}: {text}", title=title, colour="orange")
        words = markup.text(f"{title}\n{markdown or text}\n{hint}".strip())
        return [[_form(card), _form(words), self._pointer()]]

    def _question(self) -> tuple[str, str, str, list[Element]]:
        """The title, text, hint and buttons of an approval or a notice."""
        item, say = item_in(self._reply), self._say
        if item is None:
            return self._approval(self._reply.content["id"])
        if item.kind == "approval":
            return self._approval(item.subject)
        asks = item.kind in ("gate", "stall")
        actions = {
            "stall": ["pause"],
            "budget": ["raise", "pause"],
            "paused": ["resume"],
            "daily_cap": ["double"] if bindings.binding_with_pool(self._tx, item.subject) else [],
            "undelivered": ["retry"] if self._tx.first(Reply, "id = ?", item.subject) else [],
        }.get(item.kind, [])
        title = say(_TITLES.get(item.kind) or "For your attention") + (f" ({item.goal})" if item.goal else "")
        hint = say(_HOW_TO_ANSWER, id=item.subject) if asks else ""
        return (
            title,
            clip(say.translate(item.text), _MOST_SHOWN),
            hint,
            [*self._options(item.options), *map(self._button, actions)],
        )

    def _approval(self, id: str) -> tuple[str, str, str, list[Element]]:
        approval, say = get(self._tx, Approval, id), self._say
        title, text = say(_TITLES[approval.kind]), escape(printable(clip(approval.text, _MOST_SHOWN)))
        if approval.kind == "question":
            return title, text, say(_HOW_TO_ANSWER, id=id), self._options(approval.options)
        how = say("Decide on the web page, or with `longwatch approval` in a terminal ({id}).", id=id)
        hint = f"{clip(approval.reason, 500)}\n{how}".strip()
        # Nobody may approve a command that they were not shown exactly and in full.
        actions = ["allow", "deny"] if text == approval.text else ["deny"]
        return title, text, hint, [*map(self._button, actions)]

    def _options(self, options: Sequence[str]) -> list[Element]:
        value = {"reply": self._reply.id, "do": "answer"}
        return [cards.button(option[:100], value | {"option": str(n)}) for n, option in enumerate(options)]

    def _button(self, action: str) -> Element:
        label, value = self._say(_BUTTONS[action]), {"reply": self._reply.id, "do": action}
        return cards.button(label, value, "danger" if action in ("stop", "pause", "deny") else "default")

    def _markdown(self, text: str, *notes: str) -> Parts:
        if len(text.encode()) > _MOST_INLINE:
            opening = markup.split(text[:3000], 4000)[:1]
            whole = self._file(Upload("answer.md", text=text))
            return [
                *map(self._rich, opening),
                *self._plain("\n".join([self._say("The whole answer is in the file."), *notes])),
                whole,
            ]
        return [*map(self._rich, markup.split("\n\n".join([text, *notes])))]

    def _rich(self, part: markup.Part) -> list[Form]:
        return [*map(_form, dict.fromkeys([part.message, part.fallback])), self._pointer()]

    def _plain(self, text: str) -> Parts:
        return [[_form(part.fallback), self._pointer()] for part in markup.split(clip(text, _MOST_INLINE))]

    def _file(self, upload: Upload) -> list[Form]:
        uploaded = self._tx.first(Uploaded, "path = ?", upload.path)
        notice = markup.text(
            self._say(
                "{name} could not be sent. The owner can get it from longwatch's web page.", name=upload.name
            )
        )
        return [
            Form(uploaded.body) if uploaded else _form(upload),
            _form(notice, Phrase("{} could not be sent; get it from the web page", upload.name)),
        ]

    def _pointer(self) -> Form:
        return _form(
            markup.text(
                self._say("Lark would not take this reply. The owner can read it on longwatch's web page.")
            ),
            Phrase("Lark refused its content; read it on the web page"),
        )


def _fits_a_card(markdown: str) -> bool:
    return len(markdown.encode()) <= _MOST_SHOWN


def _form(body: Outgoing | Upload, loss: str | None = None) -> Form:
    return Form(msgspec.to_builtins(body), loss)
