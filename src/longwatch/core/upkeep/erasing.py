"""Deleting a conversation. Its turns stay as empty rows, which spending and a chat's old requests name."""

from longwatch.core.base.actors import Actor
from longwatch.core.base.model import Conversation, Goal
from longwatch.core.goals.returns import FROM_CONVERSATION
from longwatch.core.turns import conversations
from longwatch.core.upkeep import pruning
from longwatch.errors import Code, Conflict
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Transaction, last_event

_RETURN_OWED = """EXISTS (
    SELECT 1 FROM returns JOIN outbox ON outbox.key = 'return:' || returns.id
    WHERE returns.goal = goals.id AND outbox.state IN ('owed', 'refused')
)"""
# The event that told the owner of a question quotes it, and names no conversation.
_FORGET_QUESTION = """DELETE FROM events
WHERE id BETWEEN (SELECT MIN(id) FROM events WHERE conversation = ?)
AND (SELECT MAX(id) FROM events WHERE conversation = ?) AND kind = ? AND CAST(data AS TEXT) LIKE ?"""


def erase_conversation(tx: Transaction, actor: Actor, id: str) -> Conversation:
    """A chat that carried it on starts a new one with its next message."""
    actor.require("delete a conversation")
    chat = conversations.usable_chat(tx, actor, id)
    if not pruning.is_idle(tx, chat.id):
        message = "{} has a message or an answer under way; stop it or wait for it, then delete it"
        raise Conflict(Code.RUNNING, message, chat.id)
    if goal := tx.first(Goal, f"{FROM_CONVERSATION} AND (ended IS NULL OR {_RETURN_OWED})", chat.id):
        message = "{} waits for the return of {}; let that end or cancel it, then delete the conversation"
        raise Conflict(Code.RUNNING, message, chat.id, goal.id)
    tx.emit(EventKind.CONVERSATION_DELETED, conversation=chat.id)  # first, so that no id is used again
    for (approval,) in tx.rows("SELECT id FROM approvals WHERE conversation = ?", chat.id):
        tx.run(_FORGET_QUESTION, chat.id, chat.id, EventKind.ATTENTION_RAISED, f'%"approval:{approval}"%')
    tx.run("DELETE FROM events WHERE conversation = ? AND id < ?", chat.id, last_event(tx))
    for goal in tx.all(Goal, FROM_CONVERSATION, chat.id):
        tx.update(goal, origin=None)
        tx.run("DELETE FROM delegations WHERE id = ?", goal.id)
    for table, column in (("approvals", "conversation"), ("returns", "conversation"), ("proposals", "id")):
        tx.run(f"DELETE FROM {table} WHERE {column} = ?", chat.id)
    tx.run("DELETE FROM replays WHERE result LIKE ?", f'%"conversation":"{chat.id}"%')
    tx.run("DELETE FROM phrases WHERE CAST(parts AS TEXT) LIKE ?", f'%"{chat.id}"%')  # those that quote it
    tx.run("UPDATE places SET conversation = NULL WHERE conversation = ?", chat.id)
    emptied = "input = '', text = '', error = NULL, attachments = '[]', files = '[]', remarks = '[]'"
    tx.run(f"UPDATE turns SET conversation = NULL, {emptied} WHERE conversation = ?", chat.id)
    tx.run("DELETE FROM conversations WHERE id = ?", chat.id)
    return chat
