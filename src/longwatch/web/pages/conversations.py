"""Conversations from every door, and single turns."""

from litestar import Response, get

from longwatch.core.base.lookup import PAGE
from longwatch.core.base.lookup import get as find
from longwatch.core.base.model import Conversation, Turn, TurnState
from longwatch.core.turns import approvals, conversations, turns
from longwatch.core.views import overview
from longwatch.core.views.transcripts import read_transcript
from longwatch.store.transaction import Transaction
from longwatch.web.api.routes import Id, Offset
from longwatch.web.caller import Calling
from longwatch.web.pages import forms
from longwatch.web.pages.rendering import Values, page

_TURNS = 20
_EVENTS = 3000


@page("/conversations", "conversations")
def conversation_list(tx: Transaction, caller: Calling, offset: Offset = 0) -> Values:
    found, busy = conversations.list_conversations(tx, PAGE, offset), overview.busy_conversations(tx)
    return {"found": found, "busy": busy, **forms.choices(tx, caller.context)}


@page("/conversations/{id:str}", "conversation")
def conversation(tx: Transaction, id: Id, offset: Offset = 0) -> Values:
    chat = find(tx, Conversation, id)
    found, running = turns.list_turns(tx, chat.id, _TURNS, offset), conversations.running(tx, chat.id)
    shown = found.items[::-1]
    if running and not offset and running not in shown:  # a long queue must not hide what is at work
        shown.insert(0, running)
    # A turn that was cut short has no answer, so what it had said stands in for one.
    unanswered = [turn for turn in shown if turn.started and turn.state is not TurnState.COMPLETED]
    return {
        "chat": chat,
        "turns": shown,
        "earlier": offset + _TURNS if offset + _TURNS < found.total else None,
        "running": running,
        "transcripts": {
            turn.id: read_transcript(tx, turn.id, 200 if turn.ended else _EVENTS) for turn in unanswered
        },
        "approvals": approvals.list_pending(tx, running.id) if running else [],
    }


@page("/turns/{id:str}", "turn")
def turn_page(tx: Transaction, id: Id, before: Offset = 0) -> Values:
    turn = find(tx, Turn, id)
    return {
        "turn": turn,
        "titles": overview.titles(tx, [turn.todo]),
        "transcript": read_transcript(tx, turn.id, _EVENTS, before),
        "approvals": approvals.list_pending(tx, turn.id),
    }


@get("/turns/{id:str}/text")
async def answer_text(caller: Calling, id: Id) -> Response[str]:
    return Response((await caller.read(find, Turn, id)).text, media_type="text/plain")
