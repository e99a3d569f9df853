"""The boundary scan's rules: what must never be published."""

import ipaddress
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from longwatch.home import Home
from longwatch.premerge.library import Library, library_here
from longwatch.secrets import read_secrets
from longwatch.workspace.project import Scan

_PLACEHOLDER = re.compile(
    r"(?i:example|placeholder|change[_-]?me|redacted|(?<![a-z\d])(?:sample|dummy|fake|your)|x{6})"
    r"|\*{3}|\.{3}|^[$%<{]|^\[[\w:-]+\]$"  # the last is what `redact` leaves
)
# A short word as the password of a host with no domain, as in any Compose file: `guest:guest@rabbit`.
_LOCAL_LOGIN = re.compile(r"[a-z_-]{1,12}\d{0,4}@(?:[\w-]+|127\.0\.0\.1)(?![\w-]|\.\w)")
_NOBODY = re.compile(
    r"(?i)\.+|user\w*|your?\w*|me|my\w*|name|someone|somebody|example|foo|bar|test\w*|x+|\w"
    r"|runner\w*|ubuntu|node|app\w*|agent|vscode|jovyan|linuxbrew|git|shared|public|default|guest"
)
_PRIVATE_NETWORKS = [
    ipaddress.ip_network(network) for network in ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7")
]
_INTERNAL_HOST = re.compile(
    r"\.(?:internal|intranet|corp|lan|local|home\.arpa)$|(?:^|\.)(?:internal|intranet|corp)\."
)
_SAME_EVERYWHERE = re.compile(r"(?:^|\.)(?:docker\.internal|google\.internal|cluster\.local|test\w*\.local)$")
_TENANT_PAGE = re.compile(
    r"(?!(?:open|www)\.)[\w-]+\.(?:\w+\.)?(?:feishu\.cn|larksuite\.com|larkoffice\.com)/(?:docx?|docs|wiki|sheets|base|drive|minutes)/\w{15}"
)


class Hit(NamedTuple):
    start: int
    end: int
    rule: str


class _Rule(NamedTuple):
    name: str
    pattern: str
    confirm: Callable[[re.Match[str]], object] = bool


def _is_random(text: str) -> bool:
    """Whether text looks random, and not like a word, a name or a placeholder."""
    bits = -sum(count / len(text) * math.log2(count / len(text)) for count in Counter(text).values())
    switches = len(re.findall(r"\d(?=[A-Za-z])|[A-Za-z](?=\d)", text))
    return bits >= 3.2 and switches >= max(3, len(text) // 10) and not _PLACEHOLDER.search(text)


def _is_private(match: re.Match[str]) -> bool:
    try:
        address = ipaddress.ip_address(match[0])
    except ValueError:
        return False
    names_a_range = match[0].endswith((".0", ".255", "::"))
    return not names_a_range and any(address in network for network in _PRIVATE_NETWORKS)


_RULES = (
    # The library reports these three only with their other half, or for a provider that it knows.
    _Rule(
        "credential:aws-access-key",
        r"\bA[KS]IA[A-Z\d]{16}\b",
        lambda match: not _PLACEHOLDER.search(match[0]),
    ),
    _Rule(
        "credential:private-key", r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----(?:\s|\\[rn])+[\w+/]{16}[\w+/=\s]*"
    ),
    _Rule(
        "credential",
        r"""(?i)(?:secret|token|passw(?:or)?d|(?:api|access|secret)[_-]?key|bearer(?= ))"""
        r"""(?:["']? {0,9}(?:=>|:=|[:=]) {0,9}| )["']?([\w+/=~!@#-]{12,})(?![\w(.\[])""",
        lambda match: _is_random(match[1]),
    ),
    _Rule(
        "home-path",
        r"(?:(?<![\w.~}>)/-])(?:file://)?/(?:home|Users)/|\b[A-Za-z]:\\{1,2}Users\\{1,2})([\w.-]+)",
        lambda match: not _NOBODY.fullmatch(match[1].rstrip(".") or "."),
    ),
    _Rule(
        "private-address",
        r"(?<![\w.-])(?<![=<>~]=)(?:10|172|192)(?:\.\d{1,3}){3}(?!\.?\w)|(?<![\w:])fd[\da-f]{2}:[\da-f:]{3,34}",
        _is_private,
    ),
    _Rule("longwatch-state", r"\.longwatch-work/(?:scratch|attachments|worktrees)/\w+"),
)


def without_credentials(text: str) -> str:
    """Redact by our own rules alone, which need no library and take no time to load."""
    rules = [rule for rule in _RULES if rule.name.startswith("credential")]
    return _redacted(text, _in_order(_hits(rules, text)))


def _hits(rules: Iterable[_Rule], text: str) -> Iterator[Hit]:
    for name, pattern, confirm in rules:
        matches = re.finditer(pattern, text, re.MULTILINE)
        yield from (Hit(*match.span(), name) for match in matches if match[0] and confirm(match))


def _in_order(hits: Iterable[Hit]) -> list[Hit]:
    return sorted(hits, key=lambda hit: hit.start)


def _redacted(text: str, hits: list[Hit]) -> str:
    parts, position = [], 0
    for start, end, rule in hits:
        if start >= position:
            parts += [text[position:start], f"[{rule}]"]
        position = max(position, end)
    return "".join(parts) + text[position:]


class Scanner:
    """Finds secrets and private details offline: it never asks a provider about a credential."""

    def __init__(self, home: Home, scan: Scan, library: Library | None = None) -> None:
        self._library = library or library_here(home)
        self._hosts = tuple("." + host.lower().lstrip("*.") for host in scan.internal_hosts)
        own = [
            str(home.state),
            str(home.work),
            *(value for value in read_secrets(home).values() if len(value) > 7),
        ]
        self._rules = [
            *_RULES,
            _Rule("internal-link", r"://(?:[^\s/@]{1,200}@)?(([\w.-]+)[^\s\"'<>)]*)", self._is_internal),
            _Rule("longwatch-state", "|".join(map(re.escape, own))),
            *(_Rule(name, pattern) for name, pattern in scan.patterns.items()),
        ]

    def hits(self, text: str) -> list[Hit]:
        """The matches in order of position. Where two start together, the library's exact name is first."""
        return _in_order([*self._credentials(text), *_hits(self._rules, text)])

    def redact(self, text: str) -> str:
        return _redacted(text, self.hits(text))

    def _credentials(self, text: str) -> Iterator[Hit]:
        # One byte for each character, so that the library's offsets are ours.
        for start, end, rule, secret in self._library(text.encode("ascii", "replace").replace(b"\0", b"?")):
            if not (_PLACEHOLDER.search(secret) or _LOCAL_LOGIN.match(text, start)):
                yield Hit(start, end, "credential:" + rule.partition(".")[2])

    def _is_internal(self, match: re.Match[str]) -> bool:
        host = match[2].lower().rstrip(".")
        if f".{host}".endswith(self._hosts) or _TENANT_PAGE.match(match[1]):
            return True
        return bool(_INTERNAL_HOST.search(host)) and not _SAME_EVERYWHERE.search(host)
