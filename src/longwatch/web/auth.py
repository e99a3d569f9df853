"""Whether a request may come in: by the name that it used, the page that sent it, and its token.

A browser's login is no cookie, which it would give to every port of this host. It is a key, sent as the
password of HTTP's Basic scheme: a browser adds that to each request of every tab, but for one origin only.
"""

import base64
import ipaddress
import socket
from collections.abc import Iterable, Mapping
from urllib.parse import urlsplit

from longwatch.core.base import tokens
from longwatch.core.base.tokens import Token
from longwatch.errors import Code, Forbidden
from longwatch.store.database import Store
from longwatch.texts import Phrase
from longwatch.web.errors import Unauthorized

Headers = Mapping[str, str]  # by lower-case name
LOCKED = Phrase("open a login link from `longwatch token link`, or send `Authorization: Bearer TOKEN`")


class Hosts:
    """The names that we answer to. Any other may be a stranger's, pointed here to make a browser read us."""

    def __init__(self, listen: str, exposed: bool, allowed: Iterable[str]) -> None:
        own = (socket.gethostname(),) if exposed else ()
        self._names = {name.lower() for name in ("localhost", listen, *own, *allowed)}
        self._exposed = exposed

    def require(self, headers: Headers) -> None:
        try:
            name = urlsplit(f"//{headers.get('host', '')}").hostname or ""
            local = name.endswith(".localhost")  # browsers never ask DNS for these
            known = local or name in self._names or ipaddress.ip_address(name).is_loopback or self._exposed
        except ValueError:
            known = False
        if not known:
            message = "longwatch does not answer to that host name; add it with `serve --allow-host NAME`"
            raise Forbidden(Code.BAD_HOST, message)


def require_origin(method: str, headers: Headers) -> None:
    """Refuse another page's request. A browser adds its login to that too."""
    if "origin" in headers:
        ours = headers["origin"].lower().partition("://")[2] == headers["host"].lower()
    elif not browser_key(headers):
        ours = True
    else:
        embedded = headers.get("sec-fetch-site") in ("same-site", "cross-site") and (
            headers.get("sec-fetch-dest") != "document"
        )
        ours = method in ("GET", "HEAD") and not embedded
    if not ours:
        message = "that request did not come from longwatch's own page; use a bearer token"
        raise Forbidden(Code.BAD_ORIGIN, message)


def browser_key(headers: Headers) -> str:
    scheme, _, pair = headers.get("authorization", "").partition(" ")
    try:
        return base64.b64decode(pair).decode().partition(":")[2] if scheme.lower() == "basic" else ""
    except ValueError:
        return ""


async def authenticate(store: Store, headers: Headers) -> Token:
    scheme, _, secret = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return _required(await store.aread(tokens.find, secret.strip(), "owner", "worker"))
    return await require_login(store, browser_key(headers))


async def require_login(store: Store, key: str) -> Token:
    return _required(await store.aread(tokens.find_login, key) if key else None)


def _required(token: Token | None) -> Token:
    if token is None:
        raise Unauthorized(Code.UNAUTHORIZED, "there is no token, or it has been revoked; {}", LOCKED)
    return token
