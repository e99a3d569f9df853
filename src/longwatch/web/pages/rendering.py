"""From a request to a page: who reads it, in which language, and on which thread it is made."""

import asyncio
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from inspect import Signature, signature
from typing import Any

from litestar import Response, get
from litestar.handlers import HTTPRouteHandler
from msgspec import Struct

from longwatch.core.base import attention, outbox
from longwatch.core.base.model import Goal
from longwatch.core.views import overview
from longwatch.runner.context import Context
from longwatch.store.transaction import Transaction, last_event
from longwatch.texts import Recall
from longwatch.web.caller import AnyRequest, Caller, Calling
from longwatch.web.pacing import Waves

Html = Response[str]
Values = dict[str, Any]

# Pages have threads of their own, so that however many are open no turn waits behind them.
_threads = ThreadPoolExecutor(2, "page")
_waves = Waves(rest=0.02)
_under_way: dict[object, asyncio.Task[str]] = {}


class Reader(Struct, frozen=True):
    language: str
    theme: str


def page(path: str, template: str) -> Callable[[Callable[..., Values]], HTTPRouteHandler]:
    """Serve a template. The function reads its values from a transaction, and takes a handler's arguments.

    The template gets those arguments too, such as `offset`.
    """

    def route(read: Callable[..., Values]) -> HTTPRouteHandler:
        _, *arguments = signature(read).parameters.values()

        async def handler(caller: Calling, **given: Any) -> Html:
            offered = given | {"caller": caller}
            taken = {each.name: offered[each.name] for each in arguments}
            return await respond(caller, template, lambda tx: given | read(tx, **taken))

        # Litestar finds what to pass in these two.
        first, _ = signature(handler).parameters.values()
        handler.__signature__ = Signature([first, *(each for each in arguments if each.name != "caller")])  # type: ignore[attr-defined]
        handler.__annotations__ |= {each.name: each.annotation for each in arguments}
        return get(path)(handler)

    return route


async def respond(
    caller: Caller,
    template: str,
    read: Callable[[Transaction], Values],
    slow: Callable[[], Values] | None = None,
) -> Html:
    """Render a page. Copies that one event sends here at the same moment share one rendering.

    `slow` gives values that take git, and so must hold neither a transaction nor another page's thread.
    """

    async def render() -> str:
        # The page follows events from before the slow part, which may not show what happened meanwhile.
        more = {"after": context.feed.last, **await asyncio.to_thread(slow)} if slow else {}
        return await asyncio.get_running_loop().run_in_executor(
            _threads, _make, context, reader, template, lambda tx: read(tx) | more
        )

    request, context = caller.request, caller.context
    if "longwatch-update" in request.headers:  # whoever follows a link never waits
        await _waves.join()
    reader = _reader(request, context.settings.language)
    key = (id(context), context.feed.last, str(request.url), reader)
    if key not in _under_way:
        _under_way[key] = asyncio.create_task(render())
        _under_way[key].add_done_callback(lambda _: _under_way.pop(key))
    return Response(await asyncio.shield(_under_way[key]), media_type="text/html")


def refusal(request: AnyRequest, status: int, message: str, key: str = "") -> str:
    return _fill(_reader(request), "locked" if status == 401 else "refused", {"message": message, "key": key})


def _make(context: Context, reader: Reader, template: str, read: Callable[[Transaction], Values]) -> str:
    with context.store.transaction(write=False) as tx:
        frame = {
            "after": last_event(tx),
            "now": tx.now,
            "scripted": (context.home.state / "scripted").exists(),
            "needed": attention.list_attention(tx, 0).total,
            "undelivered": outbox.list_undelivered(tx, 0).total,
        }
        values = frame | read(tx)
        if isinstance(goal := values.get("goal"), Goal):  # for the header that all of its pages share
            values["busy"] = overview.busy_goals(tx, [goal.id])
    return _fill(reader, template, values, lambda text: context.store.read(Transaction.recall, text))


def _fill(reader: Reader, template: str, values: Values, recall: Recall | None = None) -> str:
    from longwatch.web.pages.templating import render  # a service that nobody looks at needs no Jinja

    return render(template, reader.language, recall, values | {"reader": reader})


def _reader(request: AnyRequest, setting: str | None = None) -> Reader:
    """Choose the theme and language. The page's switch beats the setting, which beats the browser."""
    preferred = re.findall(r"(?:^|,) *([a-z]+)", request.headers.get("accept-language", "").lower())
    wishes = [request.cookies.get("longwatch_language"), setting, *preferred]
    language = next((wish for wish in wishes if wish in ("en", "zh")), "en")
    theme = request.cookies.get("longwatch_theme")
    return Reader(language, theme if theme in ("light", "dark") else "auto")
