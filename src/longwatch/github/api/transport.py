"""HTTP to GitHub: one call at a time, conditional where it can be, and every failure a `GitHubError`."""

import asyncio
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, TypeVar, cast

import aiohttp
import msgspec
from msgspec import Struct
from yarl import URL

from longwatch import __version__
from longwatch.github.api.cache import Cache, Page
from longwatch.github.api.errors import GitHubError, Kind
from longwatch.github.api.refusals import Limits, is_limit, outage, reason_in, refusal
from longwatch.text import one_line

T = TypeVar("T")
_HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
_REDIRECTS = (301, 302, 307, 308)
_MOST_PAGES = 300


class _Problem(Struct):
    message: str = ""
    type: str = ""


class _Graph(Struct):
    data: msgspec.Raw = msgspec.Raw(b"null")
    errors: list[_Problem] = []


class Transport:
    def __init__(
        self, url: str, token: Callable[[], str], write_gap: float, timeout: float, clock: Callable[[], float]
    ) -> None:
        self.url = url
        self.cache = Cache()
        self._origin = URL(url).origin()
        self._find_token = token
        self._token = ""
        self._write_gap = write_gap
        self._next_write = 0.0
        self._limits = Limits(clock)
        self._calling = asyncio.Lock()
        self._writing = asyncio.Lock()  # apart from the other, so that reads go on between writes
        self.session = aiohttp.ClientSession(
            headers={"User-Agent": f"longwatch/{__version__}"},
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=timeout, connect=timeout / 2),
        )

    async def get(self, url: str, kind: Any, *, fresh: bool = False) -> Page:
        known = None if fresh else self.cache.get(url, kind)
        response, body = await self._call("GET", url, etag=known.etag if known else None)
        if known and response.status == 304:
            return known
        following = str(link["url"]) if (link := response.links.get("next")) else None
        etag, scopes = response.headers.get("ETag"), response.headers.get("X-OAuth-Scopes")
        return self.cache.keep(url, Page(_decode(body, kind), etag, following, scopes))

    async def get_all(self, url: str, kind: Any, size: int) -> tuple[Any, ...]:
        """Join the pages of a list. `kind` is a tuple, or a struct that holds one as `items`."""
        pages = await self._pages(url, kind, size)
        if len(pages) == 1:
            return pages[0]
        # A deletion while we read moves an item to a page that we have passed. So a new answer is read
        # again, for free if it holds, since a caller may take a missing comment for one never sent.
        known = self.cache.get(key := f"all {url}")
        last, whole = known.value if known else None, _joined(pages)
        for _ in range(3):
            if whole == last:
                break
            last, whole = whole, _joined(await self._pages(url, kind, size))
        if not known or known.value != whole:
            known = self.cache.keep(key, Page(whole))
        return cast(tuple[Any, ...], known.value)

    async def _pages(self, url: str, kind: Any, size: int) -> list[tuple[Any, ...]]:
        pages, at = list[tuple[Any, ...]](), url
        while len(pages) < _MOST_PAGES:
            page = await self.get(at, kind)
            pages.append(getattr(page.value, "items", page.value))
            # A full last page may keep its ETag when another is added, so its want of a link proves nothing.
            if not page.next and len(pages[-1]) < size:
                return pages
            at = page.next or f"{url}&page={len(pages) + 1}"
        raise GitHubError(Kind.INVALID, "GitHub's list {} is too long to read", URL(url).path)

    async def write(self, method: str, url: str, body: object, kind: type[T]) -> T:
        async with self._writing:
            self._limits.check()
            await asyncio.sleep(self._next_write - time.monotonic())
            try:
                _, answer = await self._call(method, url, body=body, writes=True)
            finally:
                self._next_write = time.monotonic() + self._write_gap
        return _decode(answer, kind, written=True)

    async def query(self, query: str, variables: dict[str, object], kind: type[T]) -> T:
        """Read through GraphQL, which reports most failures in a successful answer."""
        url = self.url.removesuffix("/v3") + "/graphql"
        response, body = await self._call("POST", url, body={"query": query, "variables": variables})
        answer = _decode(body, _Graph)
        if not answer.errors:
            return _decode(bytes(answer.data), kind)
        problem = answer.errors[0]
        self._limits.note(response.headers, limited=problem.type.startswith("RATE_LIMIT"))
        status = {"NOT_FOUND": 404, "FORBIDDEN": 403, "INSUFFICIENT_SCOPES": 403}.get(problem.type, 422)
        raise refusal(status, {}, one_line(problem.message, 300), "/".join(map(str, variables.values())))

    async def tail(self, url: str, size: int) -> tuple[bytes, bool]:
        """Give the end of what an answer redirects to, and whether more came before it."""
        response, _ = await self._call("GET", url, downloads=True)
        link, kept, cut = _location(response), bytearray(), False
        if link.scheme not in ("https", self._origin.scheme):
            raise _elsewhere(link)
        with _network(writes=False):  # the link is its own key, so no token goes with it
            async with self.session.get(link, proxy=_proxy(link.origin())) as download:
                if download.status == 404:
                    raise refusal(404, {}, "", URL(url).path)
                if download.status != 200:
                    raise outage(f"HTTP {download.status}", written=False)
                async for chunk in download.content.iter_any():
                    kept += chunk
                    cut = cut or len(kept) > size
                    del kept[:-size]
        return bytes(kept), cut

    async def _call(
        self,
        method: str,
        url: str,
        *,
        body: object = None,
        etag: str | None = None,
        writes: bool = False,
        downloads: bool = False,
    ) -> tuple[aiohttp.ClientResponse, bytes]:
        target = URL(url, encoded=True)
        data = None if body is None else msgspec.json.encode(body)
        headers = _HEADERS | ({"If-None-Match": etag} if etag else {})
        headers |= {"Content-Type": "application/json"} if data else {}
        async with self._calling:
            for _ in range(5):
                response, answer = await self._send(method, target, headers, data, writes)
                if response.status not in _REDIRECTS or (downloads and response.status == 302):
                    return response, answer
                target = _location(response)
                if writes and response.status < 307:  # only these two say that it was not done
                    break
        raise outage(f"HTTP {response.status}", written=writes)

    async def _send(
        self, method: str, url: URL, headers: dict[str, str], data: bytes | None, writes: bool
    ) -> tuple[aiohttp.ClientResponse, bytes]:
        if not url.absolute or url.origin() != self._origin:
            raise _elsewhere(url)
        self._limits.check()
        token = self._token = self._token or await asyncio.to_thread(self._find_token)
        headers = headers | {"Authorization": f"Bearer {token}"}
        with _network(writes=writes):
            async with self.session.request(
                method, url, headers=headers, data=data, allow_redirects=False, proxy=_proxy(self._origin)
            ) as response:
                body = await response.read()
        status = response.status
        reason = reason_in(body, token) if status >= 400 else ""
        self._limits.note(response.headers, limited=is_limit(status, response.headers, reason))
        if status < 400:
            return response, body
        if status >= 500 or status == 408:
            raise outage(f"HTTP {status}", written=writes)
        if status in (401, 403):  # the owner may mend either with a new token
            self._token = ""
        raise refusal(status, response.headers, reason, url.path.removeprefix("/api/v3").lstrip("/"))


def _joined(pages: list[tuple[Any, ...]]) -> tuple[Any, ...]:
    """An item that moves while we read comes twice."""
    return tuple({each.id: each for page in pages for each in page}.values())


@contextmanager
def _network(*, writes: bool) -> Iterator[None]:
    # Only an error's type is shown, since its text may hold the request's headers or a signed link.
    try:
        yield
    except (
        aiohttp.ClientConnectorError,
        aiohttp.ConnectionTimeoutError,
        aiohttp.ClientHttpProxyError,
    ) as error:
        raise outage(type(error).__name__, written=False) from None  # the request never left
    except (aiohttp.ClientError, TimeoutError, ConnectionError) as error:
        raise outage(type(error).__name__, written=writes) from None


@lru_cache(16)
def _proxy(origin: URL) -> str | None:
    # aiohttp's `trust_env` would send logins from ~/.netrc too.
    proxied = origin.scheme == "https" and not urllib.request.proxy_bypass(origin.host or "")
    return urllib.request.getproxies().get("https") if proxied else None


def _location(response: aiohttp.ClientResponse) -> URL:
    try:
        return response.url.join(URL(response.headers["Location"], encoded=True))
    except (KeyError, ValueError):
        raise outage(f"HTTP {response.status}", written=False) from None


def _elsewhere(url: URL) -> GitHubError:
    message = "GitHub pointed to another address, at {}, which was not followed; check GITHUB_API_URL"
    return GitHubError(Kind.INVALID, message, url.host)


def _decode(body: bytes, kind: type[T], *, written: bool = False) -> T:
    try:
        return msgspec.json.decode(body, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise outage(one_line(str(error)), written=written) from None
