"""The slash commands of a chat. Each takes the words after its name, and gives a turn or a reply."""

from collections.abc import Iterator

from longwatch.core.base.lookup import get
from longwatch.core.base.model import Conversation, ConversationSpec, Goal, Turn
from longwatch.core.base.slash import STEWARD_COMMANDS, Command, parse_command
from longwatch.core.channels import places, presses, requests
from longwatch.core.channels.kinds import Kind
from longwatch.core.channels.requests import Granted
from longwatch.core.goals.steering import rounds
from longwatch.core.turns import conversations, turns
from longwatch.core.views import status
from longwatch.operations.start_conversation import ConversationRequest, conversation_spec
from longwatch.runner.context import Context
from longwatch.store.transaction import Transaction
from longwatch.text import format_duration, one_line
from longwatch.texts import Phrase, joined

NAMES = ("stop", "status", "new", "help", "steer", "answer", "resume", "continue")
_LISTED = 10
_HELP = Phrase(
    "Write to me and an agent answers. Messages that arrive meanwhile wait their turn.\n"
    "/stop: end the running turn and clear the queue\n"
    "/steer TEXT: correct the running turn\n"
    "/status: what is going on\n"
    "/new: start a new conversation\n"
    "/help: this list"
)
_OWNER_HELP = Phrase(
    "/answer ID TEXT: answer a question\n/resume [ID]: carry on a conversation from a terminal"
)
_CONTINUE_HELP = Phrase("/continue GOAL TEXT: give a finished goal another round")
_STEWARD_HELP = Phrase("/delegate OBJECTIVE: preview a goal, then /confirm or /cancel")
_IN_A_TERMINAL = Phrase("In a terminal: longwatch chat --conversation {id}")


def as_typed_anywhere(kind: Kind, text: str) -> str:
    """Spell a command as every other door does. Other text stays as it is."""
    if kind.greeting and parse_command(text, (kind.greeting,), lenient=True):
        return "/help"
    slashed = "/" + text.strip().removeprefix(kind.prefix)
    is_command = text.strip().startswith(kind.prefix) and parse_command(slashed, (*NAMES, *STEWARD_COMMANDS))
    return slashed if is_command else text


class Commands:
    def __init__(self, tx: Transaction, context: Context, granted: Granted) -> None:
        self._tx, self._context, self._granted = tx, context, granted

    def run(self, command: Command) -> Turn | str | None:
        if not self._granted.may_use(command.name):
            return Phrase("That works only in the owner's DM.")
        method = "continue_" if command.name == "continue" else command.name
        result: Turn | str | None = getattr(self, method)(command.words)
        return result

    def send(self, text: str, steer: bool = False) -> Turn | str:
        tx, granted, request = self._tx, self._granted, self._granted.request
        if requests.was_overtaken_by_stop(tx, granted):
            return Phrase("Stopped. This message arrived after the /stop that followed it, and was not run.")
        id = places.conversation_for(tx, granted, self._owners_spec)
        turn = conversations.send(
            tx, granted.actor, id, text, (), request.route, request.source.written, steer
        )
        tx.update(request, turn=turn.id)
        return turn

    def steer(self, words: str) -> Turn | str:
        tx, turn = self._tx, self.send(words, steer=True) if words else Phrase("Write it as /steer TEXT.")
        if isinstance(turn, str):
            return turn
        id = turn.conversation
        alone = not conversations.running(tx, id) and conversations.queued(tx, id) == [turn.id]
        # The turn that it was meant for has just ended, which its sender can't know.
        return turns.leave_queued(tx, turn) if alone else turn

    def stop(self, words: str) -> None:
        """Stop the place's work. The reply is the stop's receipt, owed once the turn's processes are gone."""
        requests.stop(self._tx, self._granted)

    def new(self, words: str) -> str:
        self._tx.update(self._granted.place, conversation=None)
        return Phrase("The next message starts a new conversation.")

    def help(self, words: str) -> str:
        owner, steward = self._granted.private, not self._granted.binding.workspace
        owners = [_OWNER_HELP, _CONTINUE_HELP] if owner else []
        return joined("\n", [_HELP, *owners, _STEWARD_HELP if steward else None])

    def answer(self, words: str) -> str:
        if len(words.split(maxsplit=1)) < 2:
            return Phrase("Write it as /answer ID TEXT, such as /answer q1 yes.")
        return presses.answer(self._tx, self._granted.actor, *words.split(maxsplit=1))

    def continue_(self, words: str) -> str:
        if len(words.split(maxsplit=1)) < 2:
            return Phrase("Write it as /continue GOAL TEXT, such as /continue g1 add a test.")
        id, text = words.split(maxsplit=1)
        if (goal := get(self._tx, Goal, id)).manual:  # its files are recorded first, which takes its machine
            return Phrase("{} is a manual goal; continue it in a terminal or on the web page.", goal.id)
        goal = rounds.continue_goal(self._tx, self._granted.actor, id, text)
        return Phrase("{} goes on, in round {}.", goal.id, goal.round_number)

    def resume(self, words: str) -> str:
        tx, granted = self._tx, self._granted
        asked = [get(tx, Conversation, words)] if words else conversations.list_conversations(tx, 200).items
        found = [each for each in asked if places.may_carry_on(granted, each)][:_LISTED]
        if not found:
            return Phrase("There is no conversation of yours to carry on.")
        if not words:
            lines = (f"{each.id} ({each.door}) {each.title}" for each in found)
            return joined("\n", [Phrase("Send /resume ID to carry one on here:"), *lines])
        id, title = found[0].id, found[0].title
        tx.update(granted.place, conversation=id)
        return joined(
            "\n", [Phrase("Carrying on {id}: {title}", id=id, title=title), Phrase(_IN_A_TERMINAL, id=id)]
        )

    def status(self, words: str) -> str:
        """Describe the place's conversation. Only the owner's DM also hears of other work."""
        tx, binding, id = self._tx, self._granted.binding, self._granted.place.conversation
        access = Phrase("Workspace {name}, writable" if binding.write else "Workspace {name}, read-only")
        lines: list[str] = [
            Phrase(access, name=binding.workspace) if binding.workspace else Phrase("Steward")
        ]
        running, count = conversations.running(tx, id), len(conversations.queued(tx, id))
        if running:
            time = format_duration(tx.now - (running.started or 0))
            lines.append(Phrase("Running for {time}; queued: {count}.", time=time, count=count))
        elif count:
            lines.append(Phrase("Waiting to start; queued: {count}.", count=count))
        else:  # in the owner's DM this follows a list of all that does run
            lines.append(
                Phrase("This conversation is idle." if self._granted.private else "Nothing running.")
            )
        conversation = get(tx, Conversation, id) if id else None
        if conversation and (session := conversation.session):
            lines.append(joined(" · ", [conversation.agent.host, session.model, session.provider]))
        if conversation and conversation.branch:
            lines.append(Phrase("The changes are on branch {}.", conversation.branch))
        if not self._granted.private:
            return joined("\n", lines)
        here = joined("\n", [*lines, id and Phrase(_IN_A_TERMINAL, id=id)])
        return joined("\n\n", [*self._overview(), here])

    def _overview(self) -> Iterator[str]:
        now, say = status.status(self._tx, _LISTED), self._granted.app.voice(self._context.settings, self._tx)
        needs = [(item.subject, item.text) for item in now.attention.items]
        runs = [(run.goal or run.turn, run.title) for run in now.running]
        waits = [(wait.goal, wait.detail) for wait in now.waiting.items]
        for title, count, rows in (
            (Phrase("Needs you ({count})"), now.attention.total, needs),
            (Phrase("Running ({count})"), len(runs), runs),
            (Phrase("Waiting ({count})"), now.waiting.total, waits),
            (Phrase("Replies not yet delivered: {count}"), now.undelivered, []),
        ):
            if count:
                listed = (f"{id}: {one_line(say.translate(text), 300)}" for id, text in rows[:_LISTED])
                yield joined("\n", [Phrase(title, count=count), *listed])

    def _owners_spec(self) -> ConversationSpec:
        binding, context = self._granted.binding, self._context
        request = ConversationRequest(
            workspace=binding.workspace, write=binding.write, steward=not binding.workspace
        )
        door = self._granted.app.kind.name
        return conversation_spec(self._tx, context.home, context.settings, request, door, anywhere=True)
