"""Starting a conversation or changing one, from any door."""

from msgspec.structs import asdict, replace

from longwatch.core.base.actors import OWNER, Actor
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Conversation, ConversationSpec
from longwatch.core.base.values import Agent
from longwatch.core.turns import conversations
from longwatch.errors import Code, Conflict, Misused
from longwatch.home import Home
from longwatch.operations import prepare_folder
from longwatch.operations.agent_options import (
    AgentOptions,
    choose_access,
    choose_agent,
    with_defaults,
    with_given,
)
from longwatch.settings import Settings
from longwatch.store.transaction import Transaction


class ConversationRequest(AgentOptions, frozen=True, kw_only=True):
    """With `worktree`, one that may `write` does so on a branch. The `steward` takes no folder."""

    dir: str | None = None
    workspace: str | None = None
    write: bool | None = None
    worktree: bool = False
    steward: bool = False

    def __post_init__(self) -> None:
        if self.steward and (self.dir or self.workspace):
            raise Misused(Code.STEWARD, "the steward works in no folder; name no folder or workspace")


def conversation_spec(
    tx: Transaction,
    home: Home,
    settings: Settings,
    request: ConversationRequest,
    door: str,
    anywhere: bool = False,
) -> ConversationSpec:
    """Fill in a request's defaults. With `anywhere`, a workspace is left to any machine that has it."""
    write = bool(request.write)
    if request.steward:
        agent = with_defaults(settings, Agent(settings.steward.host or settings.host, settings.steward.model))
        spec = ConversationSpec(kind="steward", door=door, path=prepare_folder.current_path(), agent=agent)
    else:
        place = prepare_folder.find_place(tx, home, settings, request.dir, request.workspace, anywhere)
        spec = ConversationSpec(door=door, worktree=write and request.worktree, **asdict(place))
        spec = replace(spec, access=choose_access(spec.access, request))
    if write:
        prepare_folder.require_project(spec.dir)
    if spec.worktree:
        prepare_folder.require_repository(prepare_folder.local_folder(tx, home, spec))
    agent = choose_agent(settings, spec.agent, request)
    return replace(spec, agent=agent, access=replace(spec.access, write=write))


def start_conversation(
    tx: Transaction, actor: Actor, home: Home, settings: Settings, request: ConversationRequest, door: str
) -> Conversation:
    return conversations.start_conversation(tx, actor, conversation_spec(tx, home, settings, request, door))


def edit_conversation(
    tx: Transaction,
    actor: Actor,
    settings: Settings,
    id: str,
    options: AgentOptions,
    write: bool | None = None,
) -> Conversation:
    """Change the agent or its access, from the next turn on."""
    old = get(tx, Conversation, id)
    access = with_given(choose_access(old.access, options), write=write)
    if access.write:
        prepare_folder.require_project(old.dir)
    agent = choose_agent(settings, with_defaults(settings, old.agent), options)
    return conversations.configure(tx, actor, old.id, agent, access)


def continue_conversation(
    tx: Transaction, settings: Settings, found: Conversation, request: ConversationRequest
) -> Conversation:
    """Apply the owner's request to a conversation that exists, which must be in the place that it names."""
    if (
        (request.dir and prepare_folder.existing_folder(request.dir) != found.dir)
        or (request.workspace and request.workspace.lower() != found.workspace)
        or (request.steward and found.kind != "steward")
    ):
        raise Conflict(Code.OTHER_PLACE, "{} can't move to another place; start a new conversation", found.id)
    return edit_conversation(tx, OWNER, settings, found.id, request, request.write)
