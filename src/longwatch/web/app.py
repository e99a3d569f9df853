"""The application behind the guard: the API, the pages, and how either refuses."""

from typing import Any

from litestar import Litestar, Response
from litestar.datastructures import State
from litestar.di import Provide
from litestar.exceptions import HTTPException, SerializationException

from longwatch.errors import Code, LongwatchError
from longwatch.runner.context import Context
from longwatch.tasks import log
from longwatch.text import one_line
from longwatch.texts import Phrase
from longwatch.web import api, pages
from longwatch.web.api.openapi import OPENAPI, OpenEnums
from longwatch.web.caller import AnyRequest, provide_caller
from longwatch.web.errors import for_caller, is_page, status_of
from longwatch.web.pages.rendering import refusal

_BODY_LIMIT = 8 * 2**20  # room for the longest text, with every character escaped


class _App(Litestar):
    @staticmethod
    def _get_default_plugins(plugins: list[Any]) -> list[Any]:
        """Leave out the default plugins, which import 10 MB and have no public switch.

        If Litestar renames this hook only that memory is lost, and a test says so.
        """
        return plugins


def create_app(context: Context) -> Litestar:
    return _App(
        [api.router, pages.router],
        state=State({"context": context}),
        dependencies={"caller": Provide(provide_caller, sync_to_thread=False)},
        exception_handlers={
            LongwatchError: _refused,
            HTTPException: _malformed,
            SerializationException: _not_json,
            RecursionError: _not_json,
            UnicodeDecodeError: _not_json,
            Exception: _failed,
        },
        request_max_body_size=_BODY_LIMIT,
        openapi_config=OPENAPI,
        plugins=[OpenEnums()],
        logging_config=None,
    )


def _failure(
    request: AnyRequest, status: int, code: Code, message: str, output: str | None = None
) -> Response[Any]:
    if is_page(request.scope["path"]):
        return Response(refusal(request, status, message), status_code=status, media_type="text/html")
    failure = for_caller(code, message, request.scope["headers"], output)
    return Response(failure, status_code=status, media_type="application/json")


def _refused(request: AnyRequest, error: LongwatchError) -> Response[Any]:
    return _failure(request, status_of(error), error.code, error.message, error.output)


def _not_json(request: AnyRequest, error: Exception) -> Response[Any]:
    return _failure(
        request, 400, Code.BAD_REQUEST, Phrase("the body is not JSON in UTF-8 ({}); correct it", error)
    )


def _malformed(request: AnyRequest, error: HTTPException) -> Response[Any]:
    if error.detail == "client disconnected prematurely":  # Litestar calls this a fault of ours
        return _failure(request, 400, Code.BAD_REQUEST, Phrase("the body was cut short; send it again"))
    if error.status_code >= 500:
        return _failed(request, error)
    if error.status_code == 413:
        return _failure(
            request, 413, Code.TOO_LARGE, Phrase("the request's body is over the limit of 8 MB; send less")
        )
    code = {404: Code.NOT_FOUND, 405: Code.BAD_METHOD}.get(error.status_code, Code.BAD_REQUEST)
    advice = Phrase("check the address" if is_page(request.scope["path"]) else "see /api/openapi.json")
    response = _failure(request, error.status_code, code, Phrase("{}; {}", _cause(request, error), advice))
    response.headers.update(error.headers or {})
    return response


def _cause(request: AnyRequest, error: HTTPException) -> str:
    if error.status_code == 404:
        return Phrase("there is nothing here")
    if isinstance(error.__cause__, SerializationException):
        return Phrase("the body is not JSON ({})", error.detail)
    faults = error.extra if isinstance(error.extra, list) else []
    if any(fault["message"] == "'data'" for fault in faults):  # Litestar's words for a missing body
        return Phrase("the body is empty, and must be a JSON object")
    told = (f"{_sent_as(request, fault.get('key', 'body'))}: {fault['message']}" for fault in faults)
    return "; ".join(told) or error.detail


def _sent_as(request: AnyRequest, argument: str) -> str:
    """The name by which the client knows a handler's argument, for Litestar's error to use."""
    field = request.route_handler.parsed_fn_signature.parameters.get(argument)
    return getattr(field and field.kwarg_definition, "name", None) or argument


def _failed(request: AnyRequest, error: Exception) -> Response[Any]:
    log.error("%s %s failed", request.method, one_line(request.scope["path"]), exc_info=error)
    return _failure(
        request, 500, Code.INTERNAL, Phrase("longwatch itself failed; the service's log has the details")
    )
