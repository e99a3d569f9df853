"""What the OpenAPI document says beyond the handlers' own types."""

from dataclasses import dataclass
from typing import Any

from litestar import MediaType
from litestar.openapi import OpenAPIConfig, ResponseSpec
from litestar.openapi.plugins import JsonRenderPlugin
from litestar.openapi.spec import (
    Components,
    OpenAPIMediaType,
    OpenAPIType,
    Operation,
    RequestBody,
    Schema,
    SecurityScheme,
)
from litestar.plugins import OpenAPISchemaPlugin

from longwatch import __version__
from longwatch.open_enum import OpenEnum
from longwatch.web.errors import Failure


class _Document(JsonRenderPlugin):
    """Gives `dismiss` its real path. Its handler's path ends at the id, which may hold slashes."""

    def render(self, request: Any, openapi_schema: dict[str, Any]) -> bytes:
        real = {"/api/attention/{id}": "/api/attention/{id}/dismiss"}
        paths = {real.get(path, path): item for path, item in openapi_schema["paths"].items()}
        return super().render(request, openapi_schema | {"paths": paths})


REFUSALS = {
    status: ResponseSpec(Failure, description=description, generate_examples=False)
    for status, description in {
        400: "The request is malformed.",
        401: "There is no token, or it has been revoked.",
        403: "This token may not do that.",
        404: "There is no such thing.",
        409: "The present state does not allow it.",
        413: "The request is past a limit.",
        503: "Something that longwatch depends on is out of reach.",
    }.items()
}
OPENAPI = OpenAPIConfig(
    title="longwatch",
    version=__version__,
    description="Times are seconds since the epoch, and durations are seconds.",
    path="/api/openapi.json",
    render_plugins=[_Document(path="/", media_type=MediaType.JSON)],
    components=Components(security_schemes={"token": SecurityScheme(type="http", scheme="bearer")}),
    security=[{"token": []}],
    use_handler_docstrings=True,
    operation_id_creator=lambda handler, method, path: handler.handler_name,
)


class OpenEnums(OpenAPISchemaPlugin):
    """Describes error codes and event kinds as strings, since a client must expect ones that are new."""

    @staticmethod
    def is_plugin_supported_type(value: Any) -> bool:
        return isinstance(value, type) and issubclass(value, OpenEnum)

    def to_openapi_schema(self, field_definition: Any, schema_creator: Any) -> Schema:
        return Schema(type=OpenAPIType.STRING)


@dataclass
class RawBody(Operation):
    """Documents the raw body of a handler that streams it, which no type describes."""

    def __post_init__(self) -> None:
        content = {"application/octet-stream": OpenAPIMediaType(schema=Schema(type=OpenAPIType.STRING))}
        self.request_body = RequestBody(content=content, required=True)
