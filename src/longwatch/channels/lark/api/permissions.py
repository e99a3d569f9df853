"""The scopes and events that longwatch needs, and which of them an App lacks."""

from msgspec import Struct

from longwatch.channels.lark.api.client import Client, Data, Page
from longwatch.channels.lark.api.errors import GROUP_SCOPE, Cause, LarkError
from longwatch.channels.lark.api.messages import MESSAGE_EVENT, PRESS_EVENT, RECALL_EVENT

INSPECT_SCOPE = "application:application:self_manage"


class Need(Struct, frozen=True):
    name: str
    purpose: str
    alternatives: tuple[str, ...] = ()  # wider or older scopes that serve as well


SCOPES = (
    Need("im:message.p2p_msg:readonly", "receive DMs", ("im:message.p2p_msg",)),
    Need(GROUP_SCOPE, "receive and verify group messages", ("im:message.group_msg:readonly",)),
    Need("im:message:readonly", "verify messages and fetch attachments", ("im:message",)),
    Need("im:message:send_as_bot", "answer", ("im:message",)),
    Need("im:message:update", "update progress cards", ("im:message", "im:message:send_as_bot")),
    Need("im:message.reactions:write_only", "react to accepted messages", ("im:message",)),
    Need("im:resource", "send images and files", ("im:resource:upload",)),
    Need("im:chat:read", "list the bot's groups", ("im:chat", "im:chat:readonly")),
)
EVENTS = (Need(MESSAGE_EVENT, "receive messages"), Need(RECALL_EVENT, "stop work on a recalled message"))
CALLBACKS = (Need(PRESS_EVENT, "make the buttons on cards work, over the long connection"),)
_INSPECT = Need(INSPECT_SCOPE, "let `longwatch doctor` check the App's events and callbacks")


class Lacking(Struct, frozen=True):
    """What an App lacks. Each is added in the developer console, and counts once that is published."""

    scopes: list[Need]
    events: list[Need]
    callbacks: list[Need]
    scopes_url: str  # the console's page, with the lacking scopes chosen
    events_url: str


class _Scope(Struct):
    scope_name: str
    grant_status: int
    scope_type: str = "tenant"


class _Scopes(Struct):
    scopes: list[_Scope] | None = None


class _EventInfo(Struct):
    event_type: str = ""


class _Version(Struct):
    status: int = 0
    publish_time: int | str | None = None
    event_infos: list[_EventInfo] | None = None


class _Callbacks(Struct):
    callback_type: str | None = None
    subscribed_callbacks: list[str] | None = None


class _Application(Struct):
    callback_info: _Callbacks | None = None


class _Described(Struct):
    app: _Application


async def find_lacking(client: Client) -> Lacking:
    """Read the App's settings. It opens no long connection, which would take the service's events."""
    listed = (await client.transport.call("GET", "/application/v6/scopes", Data[_Scopes])).data.scopes or []
    granted = {each.scope_name for each in listed if each.grant_status == 1 and each.scope_type == "tenant"}
    scopes = _unmet(SCOPES, granted)
    try:
        events = _unmet(EVENTS, await _published_events(client))
        callbacks = _unmet(CALLBACKS, await _callbacks(client))
    except LarkError as error:
        if error.cause is not Cause.SCOPE:
            raise
        scopes, events, callbacks = [*scopes, _INSPECT], [], []
    console = f"{client.base_url}/app/{client.app_id}"
    chosen = ",".join(need.name for need in scopes)
    return Lacking(
        scopes, events, callbacks, f"{console}/auth?q={chosen}&token_type=tenant", f"{console}/event"
    )


def _unmet(needs: tuple[Need, ...], present: set[str]) -> list[Need]:
    return [need for need in needs if present.isdisjoint((need.name, *need.alternatives))]


async def _published_events(client: Client) -> set[str]:
    path = f"/application/v6/applications/{client.app_id}/app_versions?lang=en_us&page_size=50"
    for version in (await client.transport.call("GET", path, Data[Page[_Version]])).data.items or ():
        if version.status == 1 and version.publish_time:  # the newest comes first, and may be a draft
            return {info.event_type for info in version.event_infos or ()}
    return set()


async def _callbacks(client: Client) -> set[str]:
    path = f"/application/v6/applications/{client.app_id}?lang=en_us"
    info = (await client.transport.call("GET", path, Data[_Described])).data.app.callback_info or _Callbacks()
    # Those that go to a web address never reach the long connection.
    return set() if info.callback_type == "webhook" else set(info.subscribed_callbacks or ())
