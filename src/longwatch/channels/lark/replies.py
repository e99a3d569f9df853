"""How each kind of owed reply looks in Lark. Every part ends with a form that Lark has no cause to refuse."""

from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from longwatch.channels.lark import cards, failures, markup
from longwatch.channels.lark.api.messages import Outgoing
from longwatch.channels.lark.cards import Element
from longwatch.channels.lark.escaping import escape
from longwatch.channels.lark.texts import TEXTS, Texts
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
from longwatch.runner.chat.steward_commands import parse_command
from longwatch.store.transaction import Transaction
from longwatch.text import clip, format_duration, printable

Parts = list[list[Form]]
INTERIM = ("queued", "progress", "accepted")  # the kinds that speak of a turn that has not ended
_MOST_INLINE = 60_000  # bytes; a longer answer goes as a file
_MOST_SHOWN = 6000  # bytes of a question or a command on a card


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

    def __init__(self, tx: Transaction, texts: Texts, reply: Reply) -> None:
        self._tx, self._texts, self._reply = tx, texts, reply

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
                return [[_form(card), _form(markup.text(self._texts("accepted")))]]
            case "notice" if "result" in content:
                return self._markdown(self._result(content["result"]))
            case "approval" | "notice":
                return self._asking()
            case "return":
                return self._return(self._result(content))
        return self._plain(content["text"])

    def progress(self, turn: Turn) -> Outgoing:
        texts, now = self._texts, progress.progress_of(self._tx, turn)
        time = format_duration(max(now.seconds, 1))
        if turn.ended is not None:
            closing = texts(f"closed_{turn.state}", time=time)
            return cards.card(cards.plain(closing), summary=closing)
        line = texts("working", time=time, steps=now.steps)
        step = f" · {texts(f'step_{now.step}')}" if f"step_{now.step}" in TEXTS else ""
        said = [cards.plain(f"{texts('provisional')}\n{now.text}")] if now.text else []
        return cards.card(cards.plain(line + step), *said, self._button("stop"), summary=line)

    def closed(self, outcome: str) -> Outgoing:
        """An approval or a notice, with what came of it where its buttons were."""
        title, text, _, _ = self._question()
        result = self._result(self._reply.content) if self._reply.kind == "return" else None
        body = cards.markdown(result) if result and _fits_a_card(result) else cards.plain(text)
        return cards.card(body, cards.plain(outcome), summary=outcome, title=title, colour="grey")

    def _result(self, content: object) -> str:
        return render_return(msgspec.convert(content, Return), self._texts.language)

    def _return(self, result: str) -> Parts:
        if item_in(self._reply) is None:
            return self._markdown(result)
        if not _fits_a_card(result):
            return self._markdown(result) + self._asking()
        return self._asking(result)

    def _answer(self, turn: Turn) -> Parts:
        texts, notes = self._texts, [self._remark(remark) for remark in turn.remarks]
        if turn.state is TurnState.STOPPED:
            notes.insert(0, texts("stopped"))
        elif turn.error:
            notes.insert(0, self._failure(turn.error))
        elif turn.joins:
            notes.insert(0, texts("steered"))
        elif not (turn.text.strip() or turn.files):
            notes.insert(0, texts("empty"))
        parts = self._markdown(turn.text, *notes) if turn.text.strip() else self._plain("\n".join(notes))
        return parts + [self._file(Upload(Path(path).name, path)) for path in turn.files]

    def _failure(self, error: Problem) -> str:
        if error.code == "interrupted":
            return self._texts("interrupted")
        private = self._is_private()
        said = self._texts("failed", why=failures.explain(self._texts, error, private))
        return f"{said} {self._texts('owner_told')}" if failures.is_news(error) and not private else said

    def _remark(self, remark: Problem) -> str:
        if remark.code in ("branch", "history_lost", "attachment"):
            return self._texts(remark.code, detail=remark.message)
        return failures.explain(self._texts, remark, self._is_private())

    def _is_private(self) -> bool:
        return requests.authorise(self._tx, self._reply.route).private

    def _queued(self, turn: Turn) -> Parts:
        request = requests.find(self._tx, self._reply.request)
        if request and request.command == "steer":
            return self._plain(self._texts("not_steered"))
        text, running = self._texts("queued"), conversations.running(self._tx, turn.conversation)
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
        lines = [self._texts(stop.result)]
        if stop.cleared:
            lines.append(self._texts("cleared", count=stop.cleared))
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
        item, texts = item_in(self._reply), self._texts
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
        name = f"title_{item.kind}"
        title = texts(name if name in TEXTS else "title_other") + (f" ({item.goal})" if item.goal else "")
        hint = texts("answer_hint", id=item.subject) if asks else ""
        return (
            title,
            clip(item.text, _MOST_SHOWN),
            hint,
            [*self._options(item.options), *map(self._button, actions)],
        )

    def _approval(self, id: str) -> tuple[str, str, str, list[Element]]:
        approval, texts = get(self._tx, Approval, id), self._texts
        title, text = texts(f"title_{approval.kind}"), escape(printable(clip(approval.text, _MOST_SHOWN)))
        if approval.kind == "question":
            return title, text, texts("answer_hint", id=id), self._options(approval.options)
        hint = f"{clip(approval.reason, 500)}\n{texts('approve_hint', id=id)}".strip()
        # Nobody may approve a command that they were not shown exactly and in full.
        actions = ["allow", "deny"] if text == approval.text else ["deny"]
        return title, text, hint, [*map(self._button, actions)]

    def _options(self, options: Sequence[str]) -> list[Element]:
        value = {"reply": self._reply.id, "do": "answer"}
        return [cards.button(option[:100], value | {"option": str(n)}) for n, option in enumerate(options)]

    def _button(self, action: str) -> Element:
        label, value = self._texts(f"button_{action}"), {"reply": self._reply.id, "do": action}
        return cards.button(label, value, "danger" if action in ("stop", "pause", "deny") else "default")

    def _markdown(self, text: str, *notes: str) -> Parts:
        if len(text.encode()) > _MOST_INLINE:
            opening = markup.split(text[:3000], 4000)[:1]
            whole = self._file(Upload("answer.md", text=text))
            return [*map(self._rich, opening), *self._plain("\n".join([self._texts("long"), *notes])), whole]
        return [*map(self._rich, markup.split("\n\n".join([text, *notes])))]

    def _rich(self, part: markup.Part) -> list[Form]:
        return [*map(_form, dict.fromkeys([part.message, part.fallback])), self._pointer()]

    def _plain(self, text: str) -> Parts:
        return [[_form(part.fallback), self._pointer()] for part in markup.split(clip(text, _MOST_INLINE))]

    def _file(self, upload: Upload) -> list[Form]:
        uploaded = self._tx.first(Uploaded, "path = ?", upload.path)
        notice = markup.text(self._texts("unsendable_file", name=upload.name))
        return [
            Form(uploaded.body) if uploaded else _form(upload),
            _form(notice, f"{upload.name} could not be sent; get it from the web page"),
        ]

    def _pointer(self) -> Form:
        return _form(
            markup.text(self._texts("unsendable")), "Lark refused its content; read it on the web page"
        )


def _fits_a_card(markdown: str) -> bool:
    return len(markdown.encode()) <= _MOST_SHOWN


def _form(body: Outgoing | Upload, loss: str | None = None) -> Form:
    return Form(msgspec.to_builtins(body), loss)
