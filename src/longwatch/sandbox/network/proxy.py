"""An HTTP proxy that reaches only the allowed names.

Each connection carries one request or one tunnel, so no later request can pass on an earlier one's right.
"""

import os
import re
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any
from urllib.parse import urlsplit, urlunsplit

import h11
from msgspec import Struct

from longwatch.core.base.domains import is_name, narrowest_rule, opened_for, plain_name
from longwatch.home import Home
from longwatch.sandbox.network.addresses import Address, is_closed, own_addresses, resolve
from longwatch.sandbox.network.ports import is_store
from longwatch.sandbox.network.streams import CHUNK, Stream, connect, look_up, splice
from longwatch.sandbox.network.upstream import Upstream, upstream_for
from longwatch.tasks import background

_OF_ONE_HOP = {b"connection", b"keep-alive", b"proxy-connection", b"proxy-authorization", b"upgrade"}
_CLOSE = (b"connection", b"close")
_WEB = re.compile(rb"\x16\x03|[A-Z]+ [/*]")  # how TLS and HTTP begin
_WEB_BYTES = 12  # enough to tell


class _Refusal(Exception):
    def __init__(self, status: int, why: str) -> None:
        self.status, self.why = status, why


class _Target(Struct, frozen=True):
    name: str
    port: int
    path: str | None  # None for a tunnel

    @property
    def authority(self) -> str:
        return self.name if self.path and self.port == 80 else f"{self.name}:{self.port}"


class _Peer:
    """One side's HTTP."""

    def __init__(self, stream: Stream, role: type[h11.CLIENT] | type[h11.SERVER]) -> None:
        self.stream, self.http = stream, h11.Connection(role)

    async def receive(self) -> Any:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(await self.stream.reader.read(CHUNK))
        return event

    async def send(self, *events: h11.Event) -> None:
        await self.stream.send(b"".join(self.http.send(event) or b"" for event in events))

    async def pass_body(self, to: "_Peer") -> None:
        while isinstance(event := await self.receive(), h11.Data):
            await to.send(event)
        await to.send(h11.EndOfMessage())


class Proxy:
    """An HTTP proxy for the allowed domains. `on_refusal` hears the rule that a refused request lacked."""

    def __init__(self, home: Home, rules: Sequence[str], on_refusal: Callable[[str], object]) -> None:
        self._home, self._rules, self._on_refusal = home, rules, on_refusal

    async def serve(self, stream: Stream, opened: ExitStack) -> None:
        client = _Peer(stream, h11.SERVER)
        try:
            try:
                if isinstance(request := await client.receive(), h11.Request):
                    await self._carry(client, request, opened)
            except _Refusal as refusal:
                await _refuse(client, refusal)
        except h11.ProtocolError:  # one side hung up early, or speaks something else
            return

    async def _carry(self, client: _Peer, request: h11.Request, opened: ExitStack) -> None:
        target = _target(request)
        if (allowed := opened_for(self._rules, target.name, target.port)) is None:
            self._on_refusal(rule := narrowest_rule(target.name, target.port))
            raise _Refusal(403, f"{rule} is not an allowed domain")
        server, upstream = await self._reach(target, opened)
        if target.path:
            await _forward(client, request, server, target, upstream)
            return
        early = await _open_tunnel(server, target, upstream) if upstream else b""
        await client.stream.send(b"HTTP/1.1 200 OK\r\n\r\n")
        first = client.http.trailing_data[0]
        if allowed == "web":
            while len(first) < _WEB_BYTES and (more := await client.stream.reader.read(CHUNK)):
                first += more
            if not _WEB.match(first):
                if first:
                    self._on_refusal(target.authority)
                return
        await server.stream.send(first)
        await client.stream.send(early)
        await splice(client.stream, server.stream)

    async def _reach(self, target: _Target, opened: ExitStack) -> tuple[_Peer, Upstream | None]:
        try:
            upstream = upstream_for("http" if target.path else "https", target.name, target.port)
        except ValueError:
            raise _Refusal(502, "the owner's proxy variables must name an http:// proxy") from None
        addresses = await look_up(self._checked_addresses, target)
        try:
            if upstream:
                stream = await connect([upstream.host], upstream.port, opened, upstream.tls)
            else:  # never by name, which could lead elsewhere the second time
                stream = await connect(addresses, target.port, opened)
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 1 else str(error) or "no answer"
            whom = "the owner's proxy" if upstream else target.authority
            raise _Refusal(502, f"can't reach {whom} ({cause})") from None
        return _Peer(stream, h11.CLIENT), upstream

    def _checked_addresses(self, target: _Target) -> list[Address]:
        addresses, own = resolve(target.name), own_addresses()
        if any(is_closed(address, own) for address in addresses):
            raise _Refusal(403, f"{target.name} leads to this machine or its link, which no domain opens")
        if is_store(self._home, target.name, addresses, target.port):
            raise _Refusal(403, f"{target.authority} is longwatch's store, which is never allowed")
        return addresses


def _target(request: h11.Request) -> _Target:
    tunnel, text = request.method == b"CONNECT", request.target.decode("ascii", "replace")
    try:
        url = urlsplit(f"//{text}" if tunnel else text)
        name, port = plain_name(url.hostname or ""), url.port or (443 if tunnel else 80)
    except ValueError:
        raise _Refusal(400, "that is no address") from None
    if not tunnel and url.scheme != "http":
        raise _Refusal(400, "this proxy takes an http:// address, or CONNECT")
    if not is_name(name):
        raise _Refusal(403, "only a domain can be allowed, not an IP address")
    return _Target(name, port, None if tunnel else urlunsplit(("", "", url.path or "/", url.query, "")))


async def _refuse(client: _Peer, refusal: _Refusal) -> None:
    """Refuse a request, saying why in both status line and body, since programs show either."""
    why = f"longwatch: {refusal.why}".encode("ascii", "replace")
    headers = [(b"content-type", b"text/plain"), (b"content-length", b"%d" % (len(why) + 1)), _CLOSE]
    await client.send(h11.Response(status_code=refusal.status, reason=why, headers=headers))
    await client.stream.send(why + b"\n")
    client.stream.writer.write_eof()
    while await client.stream.reader.read(CHUNK):  # to close on an unread upload would lose the answer
        pass


async def _open_tunnel(proxy: _Peer, target: _Target, upstream: Upstream) -> bytes:
    """Open a tunnel, and give what the far end has sent already."""
    headers = [(b"host", target.authority.encode()), *upstream.headers]
    await proxy.send(h11.Request(method="CONNECT", target=target.authority, headers=headers))
    await proxy.send(h11.EndOfMessage())
    if not 200 <= (status := (await proxy.receive()).status_code) < 300:
        raise _Refusal(502, f"the owner's proxy answered {status} for {target.authority}")
    return proxy.http.trailing_data[0]


async def _forward(
    client: _Peer, request: h11.Request, server: _Peer, target: _Target, upstream: Upstream | None
) -> None:
    # A length beside chunks could make the next hop read part of the body as a request of its own.
    chunked = any(name == b"transfer-encoding" for name, _ in request.headers)
    dropped = _OF_ONE_HOP | {b"host", *([b"content-length"] if chunked else ())}
    headers = [(b"Host", target.authority.encode()), *_without(request, dropped), _CLOSE]
    address = f"http://{target.authority}{target.path}" if upstream else target.path or "/"
    headers += upstream.headers if upstream else []
    await server.send(h11.Request(method=request.method, target=address, headers=headers))
    async with background(_pass_upload(client, server)):
        while isinstance(answer := await server.receive(), h11.InformationalResponse):
            await client.send(answer)
        headers = [*_without(answer, _OF_ONE_HOP), _CLOSE]
        await client.send(h11.Response(status_code=answer.status_code, reason=answer.reason, headers=headers))
        await server.pass_body(client)


async def _pass_upload(client: _Peer, server: _Peer) -> None:
    try:
        await client.pass_body(server)
    except ConnectionError:  # a server may answer without reading it all
        return


def _without(message: h11.Request | h11.Response, names: set[bytes]) -> list[tuple[bytes, bytes]]:
    return [(name, value) for name, value in message.headers.raw_items() if name.lower() not in names]
