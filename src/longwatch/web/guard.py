"""What every request passes first. It admits, logs in, and ends what was admitted on a revoked token."""

import asyncio
from collections.abc import Awaitable, Callable, MutableMapping
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qs

import msgspec

from longwatch.core.base import tokens
from longwatch.core.base.tokens import Token
from longwatch.errors import Code, LongwatchError, Unavailable
from longwatch.runner.context import Context
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Transaction
from longwatch.web.auth import (
    LOCKED,
    Headers,
    Hosts,
    authenticate,
    browser_key,
    require_login,
    require_origin,
)
from longwatch.web.errors import Unauthorized, for_caller, is_page, status_of

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
App = Callable[[Any, Any, Any], Awaitable[None]]

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
    "font-src 'self'; manifest-src 'self'; worker-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    b"content-security-policy": _POLICY.encode(),
    b"x-content-type-options": b"nosniff",
    b"referrer-policy": b"same-origin",
    b"cross-origin-resource-policy": b"same-origin",
    b"cross-origin-opener-policy": b"same-origin",
    b"cache-control": b"no-store",
}
_HTML = {"content-type": "text/html; charset=utf-8"}


class _Response:
    """Adds our headers to a response, and tracks whether it has started and ended."""

    def __init__(self, send: Send) -> None:
        self._send = send
        self.started = self.ended = False

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            own = {name.lower() for name, _ in message["headers"]}
            message["headers"] = [
                *message["headers"],
                *(each for each in _HEADERS.items() if each[0] not in own),
            ]
        await self._send(message)  # which may wait for a slow reader, and be cancelled with nothing sent
        self.started = True
        self.ended = message["type"] == "http.response.body" and not message.get("more_body")

    async def whole(self, status: int, body: bytes, headers: dict[str, str]) -> None:
        named = [*headers.items(), ("content-length", str(len(body)))]
        encoded = [(name.encode(), value.encode()) for name, value in named]
        await self.send({"type": "http.response.start", "status": status, "headers": encoded})
        await self.send({"type": "http.response.body", "body": body})

    async def refuse(self, error: LongwatchError, scope: Message) -> None:
        status = status_of(error)
        headers = {"www-authenticate": "Bearer"} if status == 401 else {}
        if self.ended:
            return
        if self.started:
            with suppress(TimeoutError):
                async with asyncio.timeout(0.1):  # its reader may have stalled
                    await self.send({"type": "http.response.body", "body": b""})
        elif is_page(scope["path"]):
            page = await asyncio.to_thread(_refusal_page, scope, status, error.message)
            await self.whole(status, page, headers | _HTML)
        else:
            body = msgspec.json.encode(for_caller(error.code, error.message, scope["headers"]))
            await self.whole(status, body, headers | {"content-type": "application/json"})


def _refusal_page(scope: Any, status: int, message: str, key: str = "") -> bytes:
    from litestar import Request  # like the application, loaded at the first visit

    from longwatch.web.pages.rendering import refusal

    return refusal(Request(scope), status, message, key).encode()


class Guard:
    def __init__(self, context: Context, hosts: Hosts, load: Callable[[], App]) -> None:
        self._context, self._hosts, self._load = context, hosts, load
        self._app: App | None = None
        self._loading = asyncio.Lock()
        self._open: dict[asyncio.Timeout, Token | None] = {}
        self._revocations = 0
        self._closing = False

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        response = _Response(send)
        try:
            async with asyncio.timeout(0 if self._closing else None) as life:
                self._open[life] = None
                try:
                    await self._serve(scope, receive, response, life)
                finally:
                    del self._open[life]
        except LongwatchError as error:
            await response.refuse(error, scope)
        except TimeoutError:
            closing = Unavailable(Code.SHUTTING_DOWN, "longwatch is shutting down; try again once it is back")
            revoked = Unauthorized(Code.UNAUTHORIZED, "the token has been revoked; {}", LOCKED)
            await response.refuse(closing if self._closing else revoked, scope)

    async def watch(self) -> None:
        """End each open request, such as a stream, as soon as its token is revoked."""

        def fallen(tx: Transaction, held: set[Token]) -> set[Token]:
            return {token for token in held if not tokens.standing(tx, token.id)}

        async for events in self._context.feed.follow(self._context.feed.last):
            if any(event.kind == EventKind.TOKEN_REVOKED for event in events):
                self._revocations += 1
                held = {token for token in self._open.values() if token}
                with suppress(Unavailable):  # what can't be confirmed does not stand
                    held = await self._context.store.aread(fallen, held)
                self._end(lambda token: token in held)  # noqa: B023

    def close(self) -> None:
        self._closing = True
        self._end(lambda _: True)

    def _end(self, chosen: Callable[[Token | None], bool]) -> None:
        for life, token in self._open.items():
            if chosen(token) and not life.expired():
                life.reschedule(0)

    async def _serve(
        self, scope: Message, receive: Receive, response: _Response, life: asyncio.Timeout
    ) -> None:
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
        self._hosts.require(headers)
        require_origin(scope["method"], headers)
        if scope["path"] == "/health":
            return await response.whole(200, b'{"ok":true}', {"content-type": "application/json"})
        if scope["path"] == "/login" and scope["method"] == "GET":
            return await self._log_in(scope, headers, response)
        if scope["path"] == "/login" and scope["method"] == "POST":
            return await self._ask_for_key(headers, response)
        if not scope["path"].startswith("/static/"):  # the same for everyone, and no secret
            token = await self._authenticate(headers)
            self._open[life] = scope["state"]["token"] = token
            if is_page(scope["path"]):
                token.actor.require("open a page")
        async with self._loading:
            self._app = self._app or await asyncio.to_thread(self._load)
        return await self._app(scope, receive, response.send)

    async def _authenticate(self, headers: Headers) -> Token:
        """Look up the request's token, again if one was revoked meanwhile, which `watch` would miss."""
        while True:
            seen = self._revocations
            token = await authenticate(self._context.store, headers)
            if seen == self._revocations:
                return token

    async def _log_in(self, scope: Message, headers: Headers, response: _Response) -> None:
        code = parse_qs(scope["query_string"].decode("latin-1")).get("code", [""])[0]
        store = self._context.store
        # A wrong code, which anyone can send, costs only a read.
        if await store.aread(tokens.find, code, "link") and (key := await store.awrite(tokens.log_in, code)):
            # The page for one who is not logged in, whose script logs in with the key that it finds there.
            page = await asyncio.to_thread(_refusal_page, scope, 401, LOCKED, key)
            return await response.whole(200, page, _HTML)
        await authenticate(store, headers)  # the browser that used the link may again
        return await response.whole(303, b"", {"location": "/"})

    async def _ask_for_key(self, headers: Headers, response: _Response) -> None:
        """A browser remembers a password only once it was asked for it.

        Only a script that shows a good key is asked, since the browser would otherwise ask its user.
        """
        key = headers.get("longwatch-key", "")
        await require_login(self._context.store, key)
        if browser_key(headers) == key:
            return await response.whole(200, b"", {})
        return await response.whole(401, b"", {"www-authenticate": 'Basic realm="longwatch"'})
