"""The Responses API of a ChatGPT login, by WebSocket or HTTP. A scripted model gives the answers."""

import json
from collections.abc import AsyncIterator, Callable
from contextlib import suppress

from aiohttp import ClientSession, ClientTimeout, WSMsgType, web

from longwatch.testing.model import Fail, Tokens, responses
from longwatch.testing.model.wire import Json, event, new_id


class Gateway:
    def __init__(self, model_url: str, refusal: Callable[[web.Request], Fail | None]) -> None:
        """`refusal` is asked before each request on a socket, which may outlive its token."""
        self.reported: list[Tokens] = []  # one for each response that was sent to its end
        self.compaction: Tokens | Fail = Tokens(7000, 0, 700)  # the answer to a request to compact
        self.compactions = 0
        self.used_percent = 10  # of the plan's limit
        self._model_url = f"{model_url}/chatgpt/v1/responses"
        self._refusal = refusal

    async def over_socket(self, request: web.Request) -> web.WebSocketResponse:
        """Answer over a WebSocket. A request that names the last response holds only what is new since."""
        socket = web.WebSocketResponse(max_msg_size=0)
        await socket.prepare(request)
        history: list[Json] = []
        with suppress(ConnectionError):  # an interrupted Codex hangs up
            async for message in socket:
                if (
                    message.type is not WSMsgType.TEXT
                    or (body := message.json())["type"] != "response.create"
                ):
                    continue
                history = (history if body.get("previous_response_id") else []) + body["input"]
                last: Json = {}
                async for last in self._answer(request, body | {"input": history}):
                    await socket.send_json(last)
                    self._count(last)
                    if last["type"] == "response.output_item.done":
                        history = [*history, last["item"]]
                if last.get("type") != "response.completed":
                    break
        return socket

    async def over_http(self, request: web.Request) -> web.StreamResponse:
        """Answer over HTTP, which Codex falls back to once its sockets have failed."""
        stream = web.StreamResponse(headers={"content-type": "text/event-stream"})
        with suppress(ConnectionError):
            async for news in self._answer(request, await request.json()):
                if news["type"] == "error":
                    body = {"error": news["error"]}
                    return web.json_response(body, status=news["status"], headers=news["headers"])
                await stream.prepare(request)
                await stream.write(event(news["type"], **news))
                self._count(news)
        return stream

    async def _answer(self, request: web.Request, body: Json) -> AsyncIterator[Json]:
        if refusal := self._refusal(request):
            yield _error(refusal.status, *responses.error(refusal))
        elif body.get("generate") is False:  # Codex warms the socket up, and no model runs
            yield {"type": "response.completed", "response": {"id": new_id("resp")}}
        elif any(item.get("type") == "compaction_trigger" for item in body["input"]):
            for news in self._compact():
                yield news
        else:
            async for news in self._ask_model(request, body):
                yield news

    def _compact(self) -> list[Json]:
        """Answer a compaction. The summary is opaque to Codex, so the script is not asked for one."""
        if isinstance(answer := self.compaction, Fail):
            return [_error(answer.status, *responses.error(answer))]
        self.compactions += 1
        usage = {
            "input_tokens": answer.input + answer.cached,
            "input_tokens_details": {"cached_tokens": answer.cached},
            "output_tokens": answer.output,
            "total_tokens": answer.input + answer.cached + answer.output,
        }
        summary = {"type": "compaction", "encrypted_content": new_id("summary")}
        return [
            {"type": "response.output_item.done", "item": summary},
            {"type": "response.completed", "response": {"id": new_id("resp"), "usage": usage}},
        ]

    async def _ask_model(self, request: web.Request, body: Json) -> AsyncIterator[Json]:
        headers = {name: request.headers.get(name, "") for name in ("authorization", "chatgpt-account-id")}
        async with (
            ClientSession(timeout=ClientTimeout(), read_bufsize=2**24) as session,
            session.post(self._model_url, json=body, headers=headers) as answer,
        ):
            if not answer.ok:
                limits = {name: value for name, value in answer.headers.items() if name.startswith("x-codex")}
                yield _error(answer.status, limits, await answer.json())
                return
            window = {"used_percent": self.used_percent, "window_minutes": 300}
            yield {"type": "codex.rate_limits", "rate_limits": {"primary": window}}
            async for line in answer.content:
                if line.startswith(b"data:"):
                    yield json.loads(line.removeprefix(b"data:"))

    def _count(self, news: Json) -> None:
        if usage := news.get("response", {}).get("usage"):
            cached = usage["input_tokens_details"]["cached_tokens"]
            self.reported.append(Tokens(usage["input_tokens"] - cached, cached, usage["output_tokens"]))


def _error(status: int, headers: dict[str, str], body: Json) -> Json:
    """An HTTP error, as a socket carries it."""
    return {"type": "error", "status": status, "headers": headers, **body}
