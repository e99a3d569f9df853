"""Words each kind of owed reply. Every part ends with a form that no service has cause to refuse."""

from pathlib import Path

import msgspec

from longwatch.channels.shared import failures
from longwatch.channels.shared.protocol import Button, Card, File
from longwatch.channels.shared.served import ServedApp
from longwatch.core.base.lookup import get, known
from longwatch.core.base.model import Turn, TurnState
from longwatch.core.base.outbox import Reply
from longwatch.core.base.slash import STEWARD_COMMANDS, parse_command
from longwatch.core.base.values import Problem
from longwatch.core.channels import presses, progress, recipients, requests
from longwatch.core.channels.deliveries import Form, Uploaded
from longwatch.core.goals.report.facts import Report
from longwatch.core.goals.report.markdown import as_markdown
from longwatch.core.turns import conversations
from longwatch.core.turns.stops import Stop
from longwatch.errors import Code
from longwatch.store.transaction import Transaction
from longwatch.text import clip, format_duration
from longwatch.texts import Phrase

Parts = list[list[Form]]
_MOST_INLINE = 60_000  # bytes; a longer answer goes as a file
_TITLES = {
    "command": Phrase("Run this outside the sandbox?"),
    "question": Phrase("The agent asks"),
    "gate": Phrase("A goal needs your answer"),
    "stall": Phrase("A goal has stalled"),
    "budget": Phrase("A budget is spent"),
    "agent": Phrase("An agent is out"),
    "disk": Phrase("The disk is full"),
    "daily_cap": Phrase("A daily cap is spent"),
    "paused": Phrase("A goal is paused"),
    "dropped": Phrase("A todo was dropped"),
    "undelivered": Phrase("A reply was not delivered"),
    "channel": Phrase("A channel needs you"),
    "finished": Phrase("A goal is done"),
    "machine": Phrase("Work waits for a machine"),
    "schedule": Phrase("A schedule needs you"),
    "pull": Phrase("A pull request needs you"),
    "github": Phrase("A repository needs you"),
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
    "publish": Phrase("Allow it"),
    "mend": Phrase("Send it back to mend that"),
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
_STOPS = {"stopped": Phrase("Stopped."), "finished": presses.FINISHED, "idle": Phrase("Nothing running.")}
_REMARKS = {
    Code.BRANCH: Phrase("The changes are on branch {}."),
    Code.HISTORY_LOST: Phrase("The earlier history was lost or refused, so the agent started afresh."),
    Code.ATTACHMENT: Phrase("The agent did not get {}"),
}


class Rendering:
    """One reply. A button carries only the reply's id and an action's name, which `presses` checks."""

    def __init__(self, tx: Transaction, app: ServedApp, reply: Reply) -> None:
        self._tx, self._channel, self._say, self._reply = tx, app.channel, app.voice(tx), reply
        self._title = app.kind.title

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
                return self._card(self.progress(get(self._tx, Turn, content["id"])), self._say("Got it."))
            case "notice" if "result" in content:
                return self._markdown(self._result(content["result"]))
            case "return" if recipients.item_in(self._reply) is None:
                return self._markdown(self._result(content))
            case "approval" | "notice" | "return":
                return self._asking(self.question())
        return self._plain(content["text"])

    def progress(self, turn: Turn) -> Card:
        say, now = self._say, progress.progress_of(self._tx, turn)
        time = format_duration(max(now.seconds, 1))
        if turn.ended is not None:
            closing = say(_CLOSINGS[turn.state], time=time)
            return Card(closing, summary=closing)
        line = say("Working for {time} · steps: {steps}", time=time, steps=now.steps)
        step = f" · {say(_STEPS[now.step])}" if now.step in _STEPS else ""
        said = (say("Provisional, not the answer yet:") + f"\n{now.text}",) if now.text else ()
        return Card(line + step, summary=line, notes=said, buttons=(self._button("stop"),))

    def question(self, outcome: str | None = None) -> Card:
        """Make the card of an approval, a notice or a return. An `outcome` replaces its buttons."""
        say, fit = self._say, self._channel.fit
        asked = known(presses.question_in(self._tx, self._reply, fit))
        title = say(_TITLES.get(asked.kind) or "For your attention") + (
            f" ({asked.goal})" if asked.goal else ""
        )
        result = self._result(self._reply.content) if self._reply.kind == "return" else None
        words = asked.text if asked.kind in ("command", "question") else fit(say.translate(asked.text))
        text = result if result and fit(result) == result else words
        if outcome:
            return Card(text, outcome, title, (outcome,), markdown=text == result, settled=True)
        hints = []
        if asked.takes_answer:
            hints = [say("Reply to this card, or send /answer {id} TEXT.", id=asked.subject)]
        elif asked.kind == "command":
            how = say(
                "Decide on the web page, or with `longwatch approval` in a terminal ({id}).", id=asked.subject
            )
            hints = [f"{clip(asked.reason, 500)}\n{how}".strip()]
        value = {"reply": self._reply.id, "do": "answer"}
        options = (Button(option[:100], value | {"option": str(n)}) for n, option in enumerate(asked.options))
        buttons = (*options, *map(self._button, asked.actions))
        return Card(text, f"{title}: {words}", title, tuple(hints), buttons, markdown=text == result)

    def _asking(self, card: Card) -> Parts:
        """Send the card, after the delegation's result if that was too long to be on it."""
        apart = self._reply.kind == "return" and not card.markdown
        [forms] = self._card(card, "\n".join([card.title or "", card.text, *card.notes]))
        return [
            *(self._markdown(self._result(self._reply.content)) if apart else ()),
            [*forms, self._pointer()],
        ]

    def _result(self, content: object) -> str:
        return self._say.translate(as_markdown(msgspec.convert(content, Report)))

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
        return parts + [self._file(File(Path(path).name, path)) for path in turn.files]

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
        text = self._say("Queued: it runs after the work ahead of it.")
        running = conversations.running(self._tx, turn.conversation)
        command = parse_command(get(self._tx, Turn, turn.id).input, STEWARD_COMMANDS)
        could_steer = request and request.source.is_words and not command
        if not (running and could_steer and turn.requester in ("owner", running.requester)):
            return self._plain(text)
        return self._card(Card(text, summary=text, buttons=(self._button("steer"),)), text)

    def _receipt(self, stop: Stop) -> Parts:
        lines = [self._say(_STOPS[stop.result])]
        if stop.cleared:
            lines.append(self._say("Queued messages cleared: {count}.", count=stop.cleared))
        lines += (self._remark(remark) for id in stop.turns for remark in get(self._tx, Turn, id).remarks)
        return self._plain(" ".join(lines))

    def _button(self, action: str) -> Button:
        danger = action in ("stop", "pause", "deny")
        return Button(self._say(_BUTTONS[action]), {"reply": self._reply.id, "do": action}, danger)

    def _card(self, card: Card, fallback: str) -> Parts:
        return [[Form(self._channel.render(card)), Form(self._channel.render(fallback))]]

    def _markdown(self, text: str, *notes: str) -> Parts:
        if len(text.encode()) <= _MOST_INLINE:
            return self._split("\n\n".join([text, *notes]), markdown=True)
        said = self._plain("\n".join([self._say("The whole answer is in the file."), *notes]))
        return [*self._split(text[:3000], markdown=True)[:1], *said, self._file(File("answer.md", text=text))]

    def _plain(self, text: str) -> Parts:
        return self._split(clip(text, _MOST_INLINE), markdown=False)

    def _split(self, text: str, markdown: bool) -> Parts:
        return [[*map(Form, bodies), self._pointer()] for bodies in self._channel.split(text, markdown)]

    def _file(self, file: File) -> list[Form]:
        name, uploaded = file.name, self._tx.first(Uploaded, "path = ?", file.path)
        notice = self._say(
            "{name} could not be sent. The owner can get it from longwatch's web page.", name=name
        )
        return [
            Form(uploaded.body if uploaded else msgspec.to_builtins(file)),
            Form(
                self._channel.render(notice), Phrase("{} could not be sent; get it from the web page", name)
            ),
        ]

    def _pointer(self) -> Form:
        """Make the last form of a part, which only says where to read it."""
        name = self._title
        notice = self._say(
            "{} would not take this reply. The owner can read it on longwatch's web page.", name
        )
        loss = Phrase("{} refused its content; read it on the web page", name)
        return Form(self._channel.render(notice), loss)
