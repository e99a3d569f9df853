"""Conversations from every door, and single turns."""

from litestar import Response, get
from litestar.params import FromQuery

from longwatch.core.base.lookup import PAGE
from longwatch.core.base.lookup import get as find
from longwatch.core.base.model import Conversation, Goal, Turn
from longwatch.core.measures import tries
from longwatch.core.turns import approvals, conversations, turns
from longwatch.core.views import overview
from longwatch.core.views.dialogue import dialogue, needs_of_delegations
from longwatch.core.views.transcripts import read_transcript
from longwatch.errors import Code, NotFound
from longwatch.operations import changes
from longwatch.store.transaction import Transaction
from longwatch.web.api.routes import Id, Offset
from longwatch.web.caller import Calling
from longwatch.web.pages import forms
from longwatch.web.pages.goals import last_moves
from longwatch.web.pages.rendering import Values, page

_TURNS = 20
_EVENTS = 3000


@page("/conversations", "conversations")
def conversation_list(
    tx: Transaction, caller: Calling, offset: Offset = 0, search: FromQuery[str] = ""
) -> Values:
    found, busy = conversations.list_conversations(tx, PAGE, offset, search), overview.busy_conversations(tx)
    return {"found": found, "busy": busy, "search": search, **forms.choices(tx, caller.context)}


@page("/conversations/{id:str}", "conversation")
def conversation(tx: Transaction, id: Id, offset: Offset = 0) -> Values:
    chat = find(tx, Conversation, id)
    found, running = turns.list_turns(tx, chat.id, _TURNS, offset), conversations.running(tx, chat.id)
    shown = found.items[::-1]
    if running and not offset and running not in shown:  # a long queue must not hide what is at work
        shown.insert(0, running)
    said, needs = dialogue(tx, shown), needs_of_delegations(tx, chat.id)
    goals = [*(goal for each in said for goal in each.goals), *(need.item.goal for need in needs)]
    return {
        "chat": chat,
        "moves": last_moves(chat)[:1],
        "dialogue": said,
        "needs": needs,
        "titles": overview.titles(tx, goals),
        "earlier": offset + _TURNS if offset + _TURNS < found.total else None,
        "running": running,
        "queued": len(conversations.queued(tx, chat.id)),
        "approvals": approvals.list_pending(tx, running.id) if running else [],
    }


@page("/turns/{id:str}", "turn")
def turn_page(tx: Transaction, id: Id, before: Offset = 0) -> Values:
    turn = find(tx, Turn, id)
    if not (turn.goal or turn.conversation):
        raise NotFound(Code.NOT_FOUND, "{} was deleted with its conversation", turn.id)
    return {
        "turn": turn,
        "goal": find(tx, Goal, turn.goal) if turn.goal else None,
        "branch": find(tx, Conversation, turn.conversation).branch if turn.conversation else None,
        "tried": tries.of_turn(tx, turn.id),
        "wrote": bool(turn.todo and turn.ended and changes.written_by(tx, turn.id)[1]),
        "titles": overview.titles(tx, [turn.todo]),
        "transcript": read_transcript(tx, turn.id, _EVENTS, before),
        "approvals": approvals.list_pending(tx, turn.id),
    }


@get("/turns/{id:str}/text")
async def answer_text(caller: Calling, id: Id) -> Response[str]:
    return Response((await caller.read(find, Turn, id)).text, media_type="text/plain")
