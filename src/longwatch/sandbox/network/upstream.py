"""The owner's own proxy, through which allowed names are reached if their variables say so."""

from base64 import b64encode
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies_environment, proxy_bypass

from msgspec import Struct


class Upstream(Struct, frozen=True):
    host: str
    port: int
    tls: bool
    headers: list[tuple[bytes, bytes]]  # its password, which no sandbox sees


def upstream_for(scheme: str, name: str, port: int) -> Upstream | None:
    """Find the owner's own proxy for a host. Raises `ValueError` if its variable names no HTTP proxy."""
    proxies = getproxies_environment()
    url = proxies.get(scheme) or proxies.get("all")
    if not url or proxy_bypass(f"{name}:{port}"):
        return None
    parts = urlsplit(url if "://" in url else f"http://{url}")
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("not an HTTP proxy")
    tls, login = parts.scheme == "https", f"{unquote(parts.username or '')}:{unquote(parts.password or '')}"
    headers = [(b"proxy-authorization", b"Basic " + b64encode(login.encode()))] if parts.username else []
    return Upstream(parts.hostname, parts.port or (443 if tls else 80), tls, headers)
