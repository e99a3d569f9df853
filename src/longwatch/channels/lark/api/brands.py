"""The hosts of Feishu and of Lark. They are one platform, but an App lives on only one of them."""

from contextlib import suppress
from urllib.parse import urlsplit

from msgspec import Struct

from longwatch.errors import Code, Invalid


class Brand(Struct, frozen=True):
    base_url: str
    accounts_url: str


FEISHU = Brand("https://open.feishu.cn", "https://accounts.feishu.cn")
LARK = Brand("https://open.larksuite.com", "https://accounts.larksuite.com")


def secure_url(typed: str) -> str:
    """Tidy an address, and refuse one by which an App's secret would leave the machine in the clear."""
    url = typed.strip().rstrip("/").removesuffix("/open-apis")
    with suppress(ValueError):
        parts = urlsplit(url)
        local = parts.scheme == "http" and parts.hostname in ("localhost", "127.0.0.1", "::1")
        if parts.hostname and parts.port != 0 and (parts.scheme == "https" or local):
            return url
    raise Invalid(Code.BAD_URL, "that is no https:// address; write it like {}", FEISHU.base_url)
