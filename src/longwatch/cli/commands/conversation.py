"""`longwatch conversation`."""

import time

import click

from longwatch.cli import output
from longwatch.cli.changes import answer_diff, answer_discarded, describe_applied, squash_option
from longwatch.cli.dead_runners import retire_dead_runners
from longwatch.cli.options import paged
from longwatch.cli.session import Session
from longwatch.core.base.actors import OWNER
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Conversation, ConversationSpec, Turn, TurnState
from longwatch.core.turns import conversations, turns
from longwatch.errors import Code


@click.group("conversation", cls=output.Group)
def command() -> None:
    """List and read conversations from every door, and take in their changes."""


def describe(conversation: ConversationSpec) -> str:
    """One line with the agent, place and access. The model is the one that its host last reported."""
    stored = conversation if isinstance(conversation, Conversation) else None
    agent, access, session = conversation.agent, conversation.access, stored.session if stored else None
    model = agent.model or (session.model if session else None)
    provider = agent.provider or (session.provider if session else None)
    parts = [
        " ".join(filter(None, [agent.host, model, provider and f"via {provider}"])),
        _place(conversation),
        "may write" if access.write else "read-only",
        "network on" if access.network else None,
        f"reaches {', '.join(access.reachable)}" if access.reachable else None,
        f"branch {stored.branch}" if stored and stored.branch else None,
    ]
    return " · ".join(filter(None, parts))


def asides(turn: Turn) -> list[str]:
    """The remarks and files to show beside a turn's answer."""
    remarks = [
        f"The changes are on branch {each.message}." if each.code == Code.BRANCH else f"Note: {each.message}"
        for each in turn.remarks
    ]
    return [*remarks, *(f"File: {path}" for path in turn.files)]


def _place(conversation: ConversationSpec) -> str | None:
    return "the steward" if conversation.kind == "steward" else conversation.workspace or conversation.dir


def _clock(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(moment))


def _retell(turn: Turn) -> str:
    joined = turn.joins and turn.state is TurnState.COMPLETED
    lines = [
        f"{turn.id}  {_clock(turn.sent)}  {f'passed into {turn.joins}' if joined else turn.state}",
        *(f"> {line}" for line in turn.input.splitlines()),
        *(f"> Attached: {path}" for path in turn.attachments),
        turn.text,
        f"Failed: {turn.error.message}" if turn.error else None,
        *asides(turn),
    ]
    return "\n".join(filter(None, lines))


@command.command("list")
@click.option(
    "--search", metavar="WORDS", default="", help="Only those with these in the title or one message."
)
@paged
def list_(session: Session, search: str, limit: int | None) -> None:
    """List conversations, the most recently used first."""
    output.answer_page(
        session,
        session.store.read(conversations.list_conversations, limit, 0, search),
        ("ID", "USED", "DOOR", "HOST", "WHERE", "TITLE"),
        lambda each: (each.id, _clock(each.updated), each.door, each.agent.host, _place(each), each.title),
        "No conversation has those words."
        if search
        else "There is no conversation yet. Start one with `longwatch chat`.",
    )


@command.command()
@click.argument("id")
@paged
def show(session: Session, id: str, limit: int | None) -> None:
    """Show a conversation and its last turns, oldest first."""
    retire_dead_runners(session)
    with session.store.transaction(write=False) as tx:
        conversation = get(tx, Conversation, id)
        page = turns.list_turns(tx, conversation.id, limit)
    shown, earlier = page.items[::-1], page.total - len(page.items)
    heading = f"{conversation.id}: {describe(conversation)}"
    heading += f"\n{earlier:,} earlier turns; add --all for them" if earlier else ""
    output.answer(
        session,
        output.fields(conversation, turns=shown, total=page.total),
        lambda: "\n\n".join([heading, *map(_retell, shown)]),
    )


@command.command()
@click.argument("id")
def diff(session: Session, id: str) -> None:
    """Show what a conversation's branch has that your checkout lacks, as a patch."""
    from longwatch.operations import changes

    patch = changes.conversation_diff(session.home, session.store, id)
    answer_diff(session, patch, lambda: changes.conversation_files(session.home, session.store, id))


@command.command()
@click.argument("id")
@squash_option
def apply(session: Session, id: str, squash: bool) -> None:
    """Merge a conversation's branch into your checkout. Uncommitted work is never overwritten."""
    from longwatch.operations.apply import apply_conversation

    result = apply_conversation(session.home, session.store, OWNER, id, squash)
    output.answer(session, result, describe_applied(result.applied, result.warning))


@command.command()
@click.argument("id")
def discard(session: Session, id: str) -> None:
    """Delete a conversation's branch. Its messages and your folder stay as they are."""
    from longwatch.operations.discard import discard_conversation

    answer_discarded(session, discard_conversation(session.home, session.store, OWNER, id))


@command.command()
@click.argument("id")
@click.argument("title")
def rename(session: Session, id: str, title: str) -> None:
    """Give a conversation another title."""
    renamed = session.write(conversations.rename, OWNER, id, title)
    output.answer(session, renamed, f"Renamed {renamed.id}: {renamed.title}")


@command.command()
@click.argument("id")
def delete(session: Session, id: str) -> None:
    """Delete a conversation's messages and their files, for good. Its branch stays."""
    from longwatch.operations.upkeep.delete_conversation import delete_conversation

    retire_dead_runners(session)
    gone = delete_conversation(session.home, session.store, OWNER, id)
    lines = [f"Deleted {gone.id}.", gone.branch and f"Its branch stays: {gone.branch}"]
    lines += [f"Kept, since it holds files that no branch has: {folder}" for folder in gone.kept]
    output.answer(session, gone, "\n".join(filter(None, lines)))
