"""Answers kept for conditional requests, within a bound. They can outlast the process, in a file."""

from collections import OrderedDict
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from longwatch import __version__


class Page(Struct, frozen=True):
    value: Any
    etag: str | None = None
    next: str | None = None
    scopes: str | None = None


class _Saved(Struct):
    version: str  # another may read other fields of an answer
    pages: dict[str, Page]


class Cache:
    """Forgets what was used longest ago. `limit` is in bytes, of the values when packed."""

    def __init__(self, limit: int = 16 * 2**20) -> None:
        self._room = limit
        self._pages: OrderedDict[str, tuple[Page, int]] = OrderedDict()
        self._loaded: dict[str, Page] = {}  # not asked for yet, so their values have no type

    def get(self, key: str, kind: Any = Any) -> Page | None:
        if loaded := self._loaded.pop(key, None):
            with suppress(msgspec.ValidationError):
                self.keep(key, msgspec.structs.replace(loaded, value=msgspec.convert(loaded.value, kind)))
        if key not in self._pages:
            return None
        self._pages.move_to_end(key)
        return self._pages[key][0]

    def load(self, file: Path) -> None:
        """GitHub still confirms each answer before it is used, so an old or damaged file does no harm."""
        with suppress(OSError, msgspec.DecodeError):
            saved = msgspec.msgpack.decode(file.read_bytes(), type=_Saved)
            self._loaded = saved.pages if saved.version == __version__ else {}

    def save(self, file: Path) -> None:
        """Keep what was asked for since `load`."""
        pages = {key: page for key, (page, _) in self._pages.items() if page.etag}
        with suppress(OSError):
            file.parent.mkdir(exist_ok=True)
            file.write_bytes(msgspec.msgpack.encode(_Saved(__version__, pages)))

    def keep(self, key: str, page: Page) -> Page:
        """Store a page. If its value equals the last one, the page that comes back holds that very object."""
        if key in self._pages:
            old, size = self._pages.pop(key)
            self._room += size
            if old.value == page.value:
                page = msgspec.structs.replace(page, value=old.value)
        size = len(msgspec.msgpack.encode(page)) + len(key) + 1000
        self._pages[key] = page, size
        self._room -= size
        while self._room < 0:
            self._room += self._pages.popitem(last=False)[1][1]
        return page
