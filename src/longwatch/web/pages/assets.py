"""The stylesheet, scripts and icon, under an address that changes when they do."""

from functools import cache
from hashlib import sha256
from pathlib import Path

from litestar import Response, get
from litestar.exceptions import NotFoundException
from litestar.params import FromPath

_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


@cache
def _files() -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in sorted(Path(__file__).with_name("static").iterdir())}


@cache
def folder() -> str:
    return f"/static/{sha256(b''.join(_files().values())).hexdigest()[:10]}"


@get("/static/{version:str}/{name:str}")
async def asset(version: FromPath[str], name: FromPath[str]) -> Response[bytes]:
    if name not in _files():
        raise NotFoundException
    headers = {"Cache-Control": "max-age=31536000, immutable"}
    return Response(_files()[name], media_type=_TYPES[Path(name).suffix], headers=headers)
