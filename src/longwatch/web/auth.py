"""Whether a request may come in: by the name that it used, the page that sent it, and its token."""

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
    """Refuse another page's request. A browser adds our cookie for any port on this host."""
    if "origin" in headers:
        ours = headers["origin"].lower().partition("://")[2] == headers["host"].lower()
    elif "authorization" in headers or "cookie" not in headers:
        ours = True
    else:
        embedded = headers.get("sec-fetch-site") in ("same-site", "cross-site") and (
            headers.get("sec-fetch-dest") != "document"
        )
        ours = method in ("GET", "HEAD") and not embedded
    if not ours:
        message = "that request did not come from longwatch's own page; use a bearer token"
        raise Forbidden(Code.BAD_ORIGIN, message)


def require_key(method: str, headers: Headers, token: Token) -> None:
    """Another server on this host gets the cookie too, but not the key, which only our own pages can read."""
    if token.kind != "cookie" or method in ("GET", "HEAD"):
        return
    if not tokens.is_key_of(token, headers.get("longwatch-key", "")):
        raise Unauthorized(Code.UNAUTHORIZED, "this browser's login can only read; {}", LOCKED)


async def authenticate(store: Store, headers: Headers, cookie: str) -> Token:
    scheme, _, secret = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        token = await store.aread(tokens.find, secret.strip(), "owner", "worker")
    else:
        # Not http.cookies, which drops them all if another program on this host has set an odd one.
        pairs = (pair.strip().partition("=") for pair in headers.get("cookie", "").split(";"))
        secret = next((value for name, _, value in pairs if name == cookie), "")
        token = await store.aread(tokens.find, secret, "cookie") if secret else None
    if token is None:
        raise Unauthorized(Code.UNAUTHORIZED, "there is no token, or it has been revoked; {}", LOCKED)
    return token
