"""What the API's routes have in common."""

from functools import partial
from typing import Annotated, Any, TypeAlias

import litestar
from litestar.connection import ASGIConnection
from litestar.handlers import HTTPRouteHandler
from litestar.params import FromPath, QueryParameter
from msgspec import Struct

from longwatch.web.api.openapi import REFUSALS

get = partial(litestar.get, responses=REFUSALS)
add = partial(litestar.post, responses=REFUSALS, status_code=201)
post = partial(litestar.post, responses=REFUSALS, status_code=200)
patch = partial(litestar.patch, responses=REFUSALS)
delete = partial(litestar.delete, responses=REFUSALS, status_code=200)

Id: TypeAlias = FromPath[str]
Limit: TypeAlias = Annotated[int, QueryParameter(ge=0, le=1000, description="How many items to give.")]
Offset: TypeAlias = Annotated[int, QueryParameter(ge=0, le=2**53, description="How many items to pass over.")]


class Body(Struct, frozen=True, forbid_unknown_fields=True):
    """A request's JSON body, in which a misspelt field is an error and not a silent default."""


class Text(Body, frozen=True):
    text: str


class Answer(Body, frozen=True):
    answer: str


async def owner_only(connection: ASGIConnection[Any, Any, Any, Any], _: object) -> None:
    """Refuse all but the owner. Reads need this guard; a write's operation checks its actor itself."""
    connection.scope["state"]["token"].actor.require("use this part of the API")


def handlers_in(namespace: dict[str, Any]) -> list[HTTPRouteHandler]:
    """The handlers that a module defines, given its `globals()`, so that none is left out of its router."""
    return [each for each in namespace.values() if isinstance(each, HTTPRouteHandler)]
