"""The names that `--allow-domain` takes: `NAME`, `*.NAME`, and either with `:PORT`."""

import re
from collections.abc import Iterable
from typing import Literal

from longwatch.errors import Code, Invalid
from longwatch.text import one_line
from longwatch.texts import Action, Phrase

_LABEL = r"[a-z0-9_](?:[a-z0-9_-]{0,61}[a-z0-9])?"
# A last label that is a number would make an address of the name, as `127.1` and `0x7f000001` are.
_NAME = rf"(?:{_LABEL}\.)*(?!(?:[0-9]+|0x[0-9a-f]*)$){_LABEL}"
_WEB_PORTS = (80, 443)
_FIRST_FREE_PORT = 1024  # below it are the system's own services, such as ssh and mail


def is_name(host: str) -> bool:
    return len(host) <= 253 and re.fullmatch(_NAME, host) is not None


def plain_name(host: str) -> str:
    """The one spelling of a name."""
    return host.lower().removesuffix(".")


def require_domain(typed: str) -> str:
    """Give the rule in its one spelling."""
    host, colon, port = typed.strip().partition(":")
    host, shown = plain_name(host), one_line(typed, 60)
    name = host.removeprefix("*.")
    if not (typed.isascii() and is_name(name)) or (colon and not re.fullmatch("[0-9]{1,5}", port)):
        message = "'{}' is not a domain name; write it like example.com, *.example.com or example.com:8443"
        raise Invalid(Code.BAD_DOMAIN, message, shown)
    if name.rpartition(".")[2] == "localhost":
        raise Invalid(
            Code.BAD_DOMAIN,
            "'{}' is this machine; {}",
            shown,
            Action(Phrase("allow its port instead"), "name the port with --allow-port"),
        )
    if host != name and "." not in name:
        raise Invalid(
            Code.BAD_DOMAIN,
            "'{}' covers too much; {}",
            shown,
            Action(Phrase("name a domain, or allow the whole network"), "name a domain, or use --network"),
        )
    return f"{host}:{require_port(int(port))}" if colon else host


def require_port(port: int) -> int:
    if not 0 < port < 2**16:
        raise Invalid(Code.BAD_PORT, "{} is not a port; give a number from 1 to 65535", port)
    return port


def opened_for(rules: Iterable[str], name: str, port: int) -> Literal["anything", "web"] | None:
    """What the rules let through to this port. A bare name opens only HTTP and HTTPS."""
    ports = {its_port for host, _, its_port in (rule.partition(":") for rule in rules) if _covers(host, name)}
    if str(port) in ports:
        return "anything"
    return "web" if "" in ports and (port in _WEB_PORTS or port >= _FIRST_FREE_PORT) else None


def narrowest_rule(name: str, port: int) -> str:
    """What to allow, as a person would write it, so that this port is open."""
    return name if port in _WEB_PORTS else f"{name}:{port}"


def _covers(host: str, name: str) -> bool:
    return is_name(name) and (name.endswith(host[1:]) if host.startswith("*.") else name == host)
