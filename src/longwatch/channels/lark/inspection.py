"""What the owner's commands ask Lark about an App."""

from longwatch.channels.lark.api.client import Bot, Client
from longwatch.channels.lark.api.errors import Cause, LarkError
from longwatch.channels.lark.api.permissions import find_lacking
from longwatch.core.channels import grants
from longwatch.core.channels.grants import App
from longwatch.store.database import Store


async def identify(app_id: str, secret: str, base_urls: list[str]) -> tuple[str, Bot]:
    """The first base URL that accepts the App, and its bot."""
    try:
        async with Client(app_id, secret, base_urls[0]) as client:
            bot = await client.bot()
    except LarkError as error:
        if error.cause is not Cause.CREDENTIALS or len(base_urls) == 1:
            raise
        return await identify(app_id, secret, base_urls[1:])
    if not bot.active:
        raise LarkError(Cause.APP)
    return base_urls[0], bot


async def list_groups(app: App, secret: str) -> dict[str, str]:
    async with Client(app.id, secret, app.base_url) as client:
        return await client.groups()


async def inspect_app(store: Store, app: App, secret: str) -> list[tuple[bool, str]]:
    """Whether each thing is in order, and if not what to do."""
    findings = []
    bound = [
        each for each in store.read(grants.bindings_of, app.id) if each.chat.startswith("oc_") and not each.dm
    ]
    async with Client(app.id, secret, app.base_url) as client:
        try:
            bot = await client.bot()
            if not bot.active:
                raise LarkError(Cause.APP)
            if bot.open_id == app.bot:
                findings.append((True, f"Lark accepts it, and its bot is {bot.name}"))
            else:
                findings.append((False, "it has another bot now; run `longwatch lark add` again"))
            findings += await _lacking(client)
            for binding in bound:
                findings += await _reach(client, binding.chat)
        except LarkError as error:
            findings.append((False, error.message))
    return findings


async def _lacking(client: Client) -> list[tuple[bool, str]]:
    lacking = await find_lacking(client)
    wanted = (
        ("scope", lacking.scopes, lacking.scopes_url),
        ("event", lacking.events, lacking.events_url),
        ("callback", lacking.callbacks, lacking.events_url),
    )
    findings = [
        (False, f"it needs the {kind} {need.name} to {need.purpose}; add that at {url} and publish a version")
        for kind, needs, url in wanted
        for need in needs
    ]
    return findings or [(True, "it has every scope, event and callback that it needs")]


async def _reach(client: Client, chat: str) -> list[tuple[bool, str]]:
    try:
        await client.is_direct(chat)
    except LarkError as error:
        return [(False, f"bound chat {chat}: {error}")]
    return []
