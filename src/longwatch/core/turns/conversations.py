"""Chats: each runs one turn at a time, in the order that its messages arrived."""

from collections.abc import Sequence

from msgspec.structs import asdict, replace

from longwatch.core.base import workspaces
from longwatch.core.base.actors import Actor
from longwatch.core.base.goal_parts import Move
from longwatch.core.base.lookup import PAGE, containing, get, page
from longwatch.core.base.model import Conversation, ConversationSpec, HostSession, Turn, TurnKind, Workspace
from longwatch.core.base.values import Access, Agent, Page, Route
from longwatch.core.turns import turns
from longwatch.core.turns.failures import LIMITS
from longwatch.errors import Code, Conflict, Forbidden, Invalid
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Transaction
from longwatch.text import one_line, require_text
from longwatch.texts import Action, Phrase
from longwatch.texts.actions import Do

QUEUE_LIMIT = 100
_LONGEST_TITLE = 200
_MOVES_KEPT = 5


def require_spec(actor: Actor, spec: ConversationSpec) -> None:
    if not spec.access.guest or spec.kind != "chat":
        actor.require("start a conversation with the owner's access", "service")
    workspaces.require_agent(spec.agent)
    workspaces.require_access(spec.access)
    if spec.kind == "chat" and spec.workspace is None and (spec.dir is None or spec.machine is None):
        raise Invalid(Code.NO_FOLDER, "a conversation needs somewhere to work; give a folder or a workspace")
    if spec.kind == "steward" and spec.access.write:
        raise Invalid(
            Code.STEWARD,
            "the steward never writes files; {}",
            Action(Phrase("let it delegate"), "leave out --write, and let it delegate"),
        )


def start_conversation(
    tx: Transaction, actor: Actor, spec: ConversationSpec, goal: str | None = None
) -> Conversation:
    require_spec(actor, spec)
    workspace = spec.workspace and (spec.workspace if goal else get(tx, Workspace, spec.workspace).id)
    number = tx.number("c")
    conversation = Conversation(
        **asdict(replace(spec, workspace=workspace)),
        id=f"c{number}",
        number=number,
        goal=goal,
        created=tx.now,
        updated=tx.now,
    )
    if goal is None:
        tx.emit(EventKind.CONVERSATION_STARTED, conversation=conversation.id, door=spec.door)
    return tx.insert(conversation)


def configure(
    tx: Transaction, actor: Actor, id: str, agent: Agent | None = None, access: Access | None = None
) -> Conversation:
    """Change the model, provider or access from the next turn on. The history stays."""
    actor.require("change a conversation", "service")
    old = usable_chat(tx, actor, id)
    agent, access = agent or old.agent, access or old.access
    if (agent, access) == (old.agent, old.access):
        return old
    workspaces.require_agent(agent)
    workspaces.require_access(access)
    if agent.host != old.agent.host and old.session:
        message = "{}'s history is with {}; start a new conversation"
        raise Conflict(Code.OTHER_HOST, message, old.id, old.agent.host)
    if access.guest != old.access.guest or (access.write and old.kind == "steward"):
        raise Conflict(Code.OTHER_ACCESS, "{} can't have that access; start a new conversation", old.id)
    tx.emit(EventKind.CONVERSATION_CHANGED, conversation=old.id)
    return tx.update(old, agent=agent, access=access)


def rename(tx: Transaction, actor: Actor, id: str, title: str) -> Conversation:
    actor.require("rename a conversation")
    chat = usable_chat(tx, actor, id)
    if len(require_text("title", title)) > _LONGEST_TITLE:
        raise Invalid(Code.TOO_LARGE, "a title has at most {} characters; shorten it", _LONGEST_TITLE)
    tx.emit(EventKind.CONVERSATION_CHANGED, conversation=chat.id)
    return tx.update(chat, title=one_line(title, _LONGEST_TITLE))


def set_session(tx: Transaction, id: str, session: HostSession) -> None:
    tx.update(get(tx, Conversation, id), session=session)


def set_branch(tx: Transaction, id: str, branch: str) -> None:
    if (chat := get(tx, Conversation, id)).branch != branch:
        tx.update(chat, branch=branch)
        tx.emit(EventKind.CONVERSATION_CHANGED, conversation=id)


def record_move(tx: Transaction, id: str, move: Move, branch_ends: bool) -> Conversation:
    """The owner has applied or discarded its branch. If that ends, its next message starts a new one."""
    chat = get(tx, Conversation, id)
    kind = EventKind.CONVERSATION_APPLIED if move.kind == "applied" else EventKind.CONVERSATION_DISCARDED
    tx.emit(kind, conversation=id, folder=move.folder, branch=move.branch, commit=move.commit)
    moves = (*chat.moves, replace(move, at=tx.now))[-_MOVES_KEPT:]
    return tx.update(chat, moves=moves, branch=None if branch_ends else chat.branch)


def require_idle(tx: Transaction, id: str) -> None:
    if running(tx, id) or queued(tx, id):
        raise Conflict(Code.RUNNING, "{} is at work; stop it or wait for it", id)


def send(
    tx: Transaction,
    actor: Actor,
    id: str,
    text: str,
    attachments: Sequence[str] = (),
    route: Route | None = None,
    sent: float | None = None,
    steer: bool = False,
) -> Turn:
    """Queue a message. With `steer` it is offered to the running turn, if this actor may correct that."""
    conversation = usable_chat(tx, actor, id)
    waiting = len(queued(tx, conversation.id))
    if waiting >= QUEUE_LIMIT:
        message = "{} messages are waiting already; send it later, or /stop"
        raise Conflict(Code.QUEUE_FULL, message, QUEUE_LIMIT)
    turn = turns.queue_turn(
        tx,
        TurnKind.CHAT,
        conversation=conversation.id,
        requester=actor.name,
        route=route,
        input=require_text("message", text) if text or not attachments else "",
        attachments=tuple(attachments),
        sent=sent or tx.now,
    )
    tx.update(conversation, updated=tx.now, title=conversation.title or one_line(text, 80))
    turns.emit(tx, EventKind.TURN_QUEUED, turn, text=one_line(text, 200), by=actor.name)
    current = _at_work(tx, conversation.id)
    if steer and current and may_direct(actor, current):
        return _offer(tx, turn, current)
    return turns.leave_queued(tx, turn) if current or waiting else turn


def resend(tx: Transaction, actor: Actor, id: str) -> Turn:
    """Queue a withdrawn message anew, with its files."""
    actor.require("send a message again")
    turn = get(tx, Turn, id)
    if turn.started is not None or not turn.stop or turn.route or turn.conversation is None:
        raise Conflict(Code.NOT_WAITING, "{} is not a withdrawn message of yours; write a new one", turn.id)
    return send(tx, actor, turn.conversation, turn.input, turn.attachments)


def steer_with(tx: Transaction, actor: Actor, id: str) -> Turn:
    """Turn a message that is waiting into a correction of the running turn."""
    turn = get(tx, Turn, id)
    current = _at_work(tx, turn.conversation)
    if turn.started is not None or turn.ended is not None or current is None:
        raise Conflict(Code.NOT_WAITING, "{} can't join a running turn; it has a turn of its own", turn.id)
    if not (may_direct(actor, current) and may_direct(actor, turn)):
        message = "only the turn's requester or the owner can steer it; your message waits"
        raise Forbidden(Code.FORBIDDEN, message)
    return turn if turn.joins else _offer(tx, turn, current)


def settle_steer(tx: Transaction, id: str, arrived: bool) -> None:
    """End a correction that reached the model, or leave one that did not in the queue for its own turn."""
    turn = get(tx, Turn, id)
    if turn.joins and turn.ended is None:
        if arrived:
            turns.end_turn(tx, id, turns.Ending())
        else:
            turns.leave_queued(tx, turn)


def may_direct(actor: Actor, turn: Turn) -> bool:
    return actor.role in ("owner", "service") or (actor.role == "member" and actor.name == turn.requester)


def limit_met(tx: Transaction, conversation: str) -> str | None:
    """How its last turn took too much of the disk or memory, if it did."""
    ran = "conversation = ? AND started IS NOT NULL AND ended IS NOT NULL ORDER BY number DESC"
    last = tx.first(Turn, ran, conversation)
    return last.error.message if last and last.error and last.error.code in LIMITS else None


def running(tx: Transaction, id: str | None) -> Turn | None:
    return tx.first(Turn, "conversation = ? AND state = 'running'", id)


def queued(tx: Transaction, id: str | None) -> list[str]:
    return tx.column("SELECT id FROM turns WHERE conversation = ? AND state = 'queued' ORDER BY number", id)


def list_conversations(
    tx: Transaction, limit: int | None = PAGE, offset: int = 0, search: str = ""
) -> Page[Conversation]:
    """List chats from every door, the most recently used first. `search` looks in titles and messages."""
    titled, patterns = containing("title", search)
    said, _ = containing("input || ' ' || text", search)
    found = (
        f" AND ({titled} OR EXISTS (SELECT 1 FROM turns WHERE conversation = conversations.id AND {said}))"
    )
    where, order = "goal IS NULL" + found * bool(patterns), "updated DESC, number DESC"
    return page(tx, Conversation, where, *patterns * 2, order=order, limit=limit, offset=offset)


def latest_like(tx: Transaction, spec: ConversationSpec, machine: str) -> Conversation | None:
    """Find the chat last used through the same door in the same place, if it is on the same host."""
    same = (
        "goal IS NULL AND kind = ? AND door = ? AND COALESCE(dir, '') = ? AND COALESCE(machine, ?) = ? "
        "ORDER BY updated DESC"
    )
    last = tx.first(Conversation, same, spec.kind, spec.door, spec.dir or "", machine, machine)
    return last if last and last.agent.host == spec.agent.host else None


def usable_chat(tx: Transaction, actor: Actor, id: str) -> Conversation:
    conversation = get(tx, Conversation, id)
    if not (actor.role == "member" and conversation.access.guest):
        actor.require("use this conversation", "service")
    if conversation.goal:
        message = "{} belongs to a goal; {}"
        raise Conflict(
            Code.GOAL,
            message,
            conversation.id,
            Action(Do.STEER, "use `longwatch steer {} TEXT`", conversation.goal),
        )
    return conversation


def _at_work(tx: Transaction, id: str | None) -> Turn | None:
    """Give the running turn, unless it is being stopped and so takes no correction."""
    turn = running(tx, id)
    return None if turn and turn.stop else turn


def _offer(tx: Transaction, turn: Turn, current: Turn) -> Turn:
    turns.emit(tx, EventKind.TURN_STEERING, current, message=turn.id)
    return tx.update(turn, joins=current.id)
