"""What a request can ask for. A command takes the words after its name, and gives the text of its reply."""

from msgspec.structs import replace

from longwatch.core.base.actors import SERVICE, Actor
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Access, Conversation, ConversationSpec, Turn
from longwatch.core.channels import requests
from longwatch.core.channels.requests import Granted
from longwatch.core.goals import gates
from longwatch.core.turns import approvals, conversations, turns
from longwatch.core.views import status
from longwatch.operations.start_conversation import ConversationRequest, conversation_spec
from longwatch.runner.context import Context
from longwatch.store.transaction import Transaction
from longwatch.text import format_duration, one_line
from longwatch.texts import Phrase

DOOR = "lark"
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
_STEWARD_HELP = Phrase("/delegate OBJECTIVE: preview a goal, then /confirm or /cancel")
_IN_A_TERMINAL = Phrase("In a terminal: longwatch chat --conversation {id}")


def answer_question(tx: Transaction, actor: Actor, id: str, text: str) -> None:
    """A gate, or a question from a running chat."""
    if id.lower().startswith("a"):
        approvals.answer(tx, actor, id, text)
    else:
        gates.answer_gate(tx, actor, id, text)


class Commands:
    def __init__(self, tx: Transaction, context: Context, granted: Granted) -> None:
        self.say = granted.app.voice(context.settings, tx)
        self._tx, self._context, self._granted = tx, context, granted

    def send(self, text: str, steer: bool = False) -> Turn | str:
        tx, granted, request = self._tx, self._granted, self._granted.request
        if requests.was_overtaken_by_stop(tx, granted):
            return self.say(
                "Stopped. This message arrived after the /stop that followed it, and was not run."
            )
        turn = conversations.send(
            tx, granted.actor, self._conversation(), text, (), request.route, request.source.written, steer
        )
        tx.update(request, turn=turn.id)
        return turn

    def steer(self, words: str) -> Turn | str:
        if not words:
            return self.say("Write it as /steer TEXT.")
        tx, turn = self._tx, self.send(words, steer=True)
        if isinstance(turn, str):
            return turn
        id = turn.conversation
        alone = not conversations.running(tx, id) and conversations.queued(tx, id) == [turn.id]
        # The turn that it was meant for has just ended, which its sender can't know.
        return turns.leave_queued(tx, turn) if alone else turn

    def stop(self, words: str) -> None:
        """Its receipt is owed once the turn's processes are gone."""
        requests.stop(self._tx, self._granted)

    def new(self, words: str) -> str:
        self._tx.update(self._granted.place, conversation=None)
        return self.say("The next message starts a new conversation.")

    def help(self, words: str) -> str:
        granted = self._granted
        shown = {_HELP: True, _OWNER_HELP: granted.private, _STEWARD_HELP: not granted.binding.workspace}
        return "\n".join(self.say(part) for part, applies in shown.items() if applies)

    def answer(self, words: str) -> str:
        if len(words.split(maxsplit=1)) < 2:
            return self.say("Write it as /answer ID TEXT, such as /answer q1 yes.")
        if not self._granted.private:
            return self.say("That works only in the owner's DM.")
        id, text = words.split(maxsplit=1)
        answer_question(self._tx, self._granted.actor, id, text)
        return self.say("Answered {id}: {text}", id=id, text=one_line(text, 200))

    def resume(self, words: str) -> str:
        tx, say = self._tx, self.say
        if not self._granted.private:
            return say("That works only in the owner's DM.")
        if not words:
            recent = filter(_is_owners, conversations.list_conversations(tx, 20 * _LISTED).items)
            lines = [f"{each.id} ({each.door}) {each.title}" for each in recent][:_LISTED]
            return (
                "\n".join([say("Send /resume ID to carry one on here:"), *lines])
                if lines
                else say("There is no conversation of yours to carry on.")
            )
        conversation = get(tx, Conversation, words)
        if not _is_owners(conversation):
            return say("There is no conversation of yours to carry on.")
        tx.update(self._granted.place, conversation=conversation.id)
        back = say(_IN_A_TERMINAL, id=conversation.id)
        return say("Carrying on {id}: {title}", id=conversation.id, title=conversation.title) + f"\n{back}"

    def status(self, words: str) -> str:
        """Only the owner's DM hears of anything beyond its own conversation."""
        tx, say, binding, id = self._tx, self.say, self._granted.binding, self._granted.place.conversation
        access = Phrase("Workspace {name}, writable" if binding.write else "Workspace {name}, read-only")
        running, waiting = conversations.running(tx, id), len(conversations.queued(tx, id))
        if running:
            state = say(
                "Running for {time}; queued: {count}.",
                time=format_duration(tx.now - (running.started or 0)),
                count=waiting,
            )
        else:
            state = (
                say("Waiting to start; queued: {count}.", count=waiting)
                if waiting
                else say("Nothing running.")
            )
        lines = [say(access, name=binding.workspace) if binding.workspace else say("Steward"), state]
        conversation = get(tx, Conversation, id) if id else None
        if conversation and (session := conversation.session):
            lines.append(" · ".join(filter(None, [conversation.agent.host, session.model, session.provider])))
        if conversation and conversation.branch:
            lines.append(say("The changes are on branch {}.", conversation.branch))
        if self._granted.private:
            lines = [*self._overview(), *lines, *([say(_IN_A_TERMINAL, id=id)] if id else [])]
        return "\n".join(lines)

    def _overview(self) -> list[str]:
        now = status.status(self._tx, _LISTED)
        sections: tuple[tuple[str, int, list[tuple[str, str]]], ...] = (
            (
                Phrase("Needs you ({count})"),
                now.attention.total,
                [(item.subject, item.text) for item in now.attention.items],
            ),
            (
                Phrase("Running ({count})"),
                len(now.running),
                [(run.goal or run.turn, run.title) for run in now.running],
            ),
            (
                Phrase("Waiting ({count})"),
                now.waiting.total,
                [(wait.goal, wait.detail) for wait in now.waiting.items],
            ),
            (Phrase("Replies not yet delivered: {count}"), now.undelivered, []),
        )
        lines = []
        for title, count, rows in sections:
            if count:
                listed = (f"{id}: {one_line(self.say.translate(text), 300)}" for id, text in rows[:_LISTED])
                lines += [self.say(title, count=count), *listed, ""]
        return lines

    def _conversation(self) -> str:
        """The place's conversation, with the agent and access that are stored for it now."""
        tx, place = self._tx, self._granted.place
        current = get(tx, Conversation, place.conversation) if place.conversation else None
        if current and (current.door, current.pool) != (DOOR, self._granted.binding.pool):
            return current.id  # carried on from elsewhere, as it was
        spec = self._spec()
        if current is None:
            current = conversations.start_conversation(tx, SERVICE, spec)
            tx.update(place, conversation=current.id)
        elif (current.kind, current.workspace) == (spec.kind, spec.workspace):
            agent = spec.agent if spec.agent.host == current.agent.host or not current.session else None
            conversations.configure(tx, SERVICE, current.id, agent, spec.access)
        return current.id

    def _spec(self) -> ConversationSpec:
        binding, context = self._granted.binding, self._context
        request = ConversationRequest(
            workspace=binding.workspace, write=binding.write, steward=not binding.workspace
        )
        spec = conversation_spec(self._tx, context.home, context.settings, request, DOOR, anywhere=True)
        access = spec.access if self._granted.private else Access(write=binding.write, guest=True)
        return replace(spec, access=access, worktree=binding.write, pool=binding.pool)


def _is_owners(conversation: Conversation) -> bool:
    return conversation.goal is None and not conversation.access.guest
