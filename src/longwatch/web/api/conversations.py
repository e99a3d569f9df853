"""The owner's conversations: messages, their files, and what a running turn asks."""

import mimetypes
import re
from pathlib import Path

from litestar import Router
from litestar.params import FromPath, FromQuery, JSONBody
from litestar.response import File
from msgspec import Struct

from longwatch.core.base import lookup
from longwatch.core.base.lookup import PAGE
from longwatch.core.base.model import Conversation, Turn
from longwatch.core.base.values import Page
from longwatch.core.turns import approvals, conversations, turns
from longwatch.core.turns.approvals import Approval
from longwatch.errors import Code, NotFound
from longwatch.home import Home
from longwatch.operations import apply, changes, discard
from longwatch.operations import start_conversation as starting
from longwatch.operations.agent_options import AgentOptions
from longwatch.operations.apply import AppliedConversation
from longwatch.operations.discard import Discarded
from longwatch.operations.start_conversation import ConversationRequest
from longwatch.operations.upkeep import delete_conversation as deleting
from longwatch.operations.upkeep.delete_conversation import Deleted
from longwatch.text import one_line
from longwatch.web.api.diffs import Diff, diff_of
from longwatch.web.api.folders import require_absolute
from longwatch.web.api.openapi import RawBody
from longwatch.web.api.routes import (
    Answer,
    Body,
    Id,
    Limit,
    Offset,
    add,
    delete,
    get,
    handlers_in,
    owner_only,
    patch,
    post,
)
from longwatch.web.caller import AnyRequest, Calling
from longwatch.workspace import attachments


class NewConversation(ConversationRequest, frozen=True, kw_only=True):
    """One that may `write` gets a worktree, unless `worktree` is false. The `steward` needs no folder."""

    worktree: bool = True


class NewMessage(Body, frozen=True):
    """`attachments` are ids of uploads. With `steer` it joins the running turn, if there is one."""

    text: str = ""
    attachments: tuple[str, ...] = ()
    steer: bool = False


class NewTitle(Body, frozen=True):
    title: str


class ApplyConversation(Body, frozen=True):
    squash: bool = False


_AS_IT_IS = ApplyConversation()


class Upload(Struct, frozen=True):
    id: str
    name: str
    size: int


@get("/conversations")
async def list_conversations(
    caller: Calling, limit: Limit = PAGE, offset: Offset = 0, search: FromQuery[str] = ""
) -> Page[Conversation]:
    """From every door, the most recently used first. `search` looks in titles and messages."""
    return await caller.read(conversations.list_conversations, limit, offset, search)


@add("/conversations")
async def start_conversation(caller: Calling, data: JSONBody[NewConversation]) -> Conversation:
    require_absolute(data.dir, *data.allow_write)
    return await caller.write(starting.start_conversation, caller.home, caller.settings, data, "web")


@get("/conversations/{id:str}")
async def show_conversation(caller: Calling, id: Id) -> Conversation:
    return await caller.read(lookup.get, Conversation, id)


@patch("/conversations/{id:str}")
async def configure_conversation(caller: Calling, id: Id, data: JSONBody[AgentOptions]) -> Conversation:
    """Only what is given changes, from the next turn on."""
    require_absolute(*data.allow_write)
    return await caller.write(starting.edit_conversation, caller.settings, id, data)


@post("/conversations/{id:str}/rename")
async def rename_conversation(caller: Calling, id: Id, data: JSONBody[NewTitle]) -> Conversation:
    return await caller.write(conversations.rename, id, data.title)


@delete("/conversations/{id:str}")
async def delete_conversation(caller: Calling, id: Id) -> Deleted:
    """With its messages and their files. Its branch stays."""
    return await caller.perform_in_thread(deleting.delete_conversation, id)


@get("/conversations/{id:str}/diff")
async def show_conversation_diff(caller: Calling, id: Id) -> Diff:
    """What its branch has that the owner's checkout lacks. `diff` is cut at 8 MB."""
    return await diff_of(caller, changes.conversation_diff, changes.conversation_files, id)


@post("/conversations/{id:str}/apply")
async def apply_conversation(
    caller: Calling, id: Id, data: JSONBody[ApplyConversation] = _AS_IT_IS
) -> AppliedConversation:
    """Merge its branch into the owner's checkout. With `squash` it is one commit."""
    return await caller.perform_in_thread(apply.apply_conversation, id, data.squash)


@post("/conversations/{id:str}/discard")
async def discard_conversation(caller: Calling, id: Id) -> Discarded:
    """Delete its branch. Its messages stay."""
    return await caller.perform_in_thread(discard.discard_conversation, id)


@get("/conversations/{id:str}/turns")
async def list_turns(caller: Calling, id: Id, limit: Limit = PAGE, offset: Offset = 0) -> Page[Turn]:
    """Newest first. A turn holds a message and its answer."""
    return await caller.read(
        lambda tx: turns.list_turns(tx, lookup.get(tx, Conversation, id).id, limit, offset)
    )


@add("/conversations/{id:str}/messages")
async def send_message(caller: Calling, id: Id, data: JSONBody[NewMessage]) -> Turn:
    """Queue a message. Follow its turn in the event stream, or wait with `GET /api/turns/{id}?wait=60`."""
    conversation = await caller.read(lookup.get, Conversation, id)
    paths = [_uploaded(caller.home, conversation, upload) for upload in dict.fromkeys(data.attachments)]
    return await caller.write(conversations.send, id, data.text, paths, steer=data.steer)


@add("/conversations/{id:str}/attachments", request_max_body_size=None, operation_class=RawBody)
async def upload_attachment(caller: Calling, request: AnyRequest, id: Id, name: FromQuery[str]) -> Upload:
    """The body is the file, of at most 100 MB. Name the `id` in a message."""
    conversation = await caller.read(lookup.get, Conversation, id)
    attachments.require_size(name, request.content_length or 0)
    with attachments.receiving(caller.home, conversation.id, name) as incoming:
        async for chunk in request.stream():
            incoming.write(chunk)
    return Upload(incoming.path.parent.name, incoming.path.name, incoming.path.stat().st_size)


@post("/turns/{id:str}/steer")
async def steer_with_message(caller: Calling, id: Id) -> Turn:
    """Make a waiting message a correction of the running turn."""
    return await caller.write(conversations.steer_with, id)


@add("/turns/{id:str}/resend")
async def resend_message(caller: Calling, id: Id) -> Turn:
    """Queue a message anew that was withdrawn before it ran."""
    return await caller.write(conversations.resend, id)


@get("/turns/{id:str}/attachments/{index:int}")
async def download_attachment(caller: Calling, id: Id, index: FromPath[int]) -> File:
    """A file that came with the message, counted from 0."""
    return _download((await caller.read(lookup.get, Turn, id)).attachments, index)


@get("/turns/{id:str}/files/{index:int}")
async def download_file(caller: Calling, id: Id, index: FromPath[int]) -> File:
    """A file that came with the answer, counted from 0."""
    return _download((await caller.read(lookup.get, Turn, id)).files, index)


@get("/approvals")
async def list_approvals(caller: Calling) -> Page[Approval]:
    """What running turns are asking now."""
    pending = await caller.read(approvals.list_pending)
    return Page(pending, len(pending))


@post("/approvals/{id:str}/allow")
async def allow_command(caller: Calling, id: Id) -> Approval:
    return await caller.write(approvals.decide, id, True)


@post("/approvals/{id:str}/deny")
async def deny_command(caller: Calling, id: Id) -> Approval:
    return await caller.write(approvals.decide, id, False)


@post("/approvals/{id:str}/answer")
async def answer_question(caller: Calling, id: Id, data: JSONBody[Answer]) -> Approval:
    return await caller.write(approvals.answer, id, data.answer, numbered=False)


def _uploaded(home: Home, conversation: Conversation, id: str) -> str:
    """The path of an upload. Its id is the name of its folder, and so can't name any other path."""
    if re.fullmatch(r"[a-z0-9_]{1,32}", id):
        for path in (home.attachments(conversation.id) / id).glob("*"):
            return str(path)
    message = "{} has no upload '{}'; upload the file first"
    raise NotFound(Code.NOT_FOUND, message, conversation.id, one_line(id, 40))


def _download(paths: tuple[str, ...], index: int) -> File:
    if not 0 <= index < len(paths) or not Path(paths[index]).is_file():
        raise NotFound(Code.NOT_FOUND, "that turn has no such file on this machine; see the turn's own lists")
    # Anything but a plain image is saved, never shown: a page or a script would run with the owner's login.
    path, image = Path(paths[index]), attachments.is_image(paths[index])
    return File(
        path,
        filename=path.name,
        media_type=mimetypes.guess_type(path)[0] if image else "application/octet-stream",
        content_disposition_type="inline" if image else "attachment",
        chunk_size=2**18,
    )


router = Router("/", tags=["conversations"], guards=[owner_only], route_handlers=handlers_in(globals()))
