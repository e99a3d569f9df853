"""Serves a script over HTTP, with a thread for each request so that a script may block."""

import json
import socket
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from longwatch.testing.model import anthropic, completions, responses
from longwatch.testing.model.script import (
    Ask,
    Call,
    Cut,
    Fail,
    Hold,
    Native,
    Request,
    Say,
    Script,
    Shell,
    Step,
    Together,
)
from longwatch.testing.model.wire import Json, Wire, count_images

_WIRES: dict[str, Wire] = {"responses": responses, "messages": anthropic, "completions": completions}


class ScriptedModel:
    """A model's server. A list gives one step to each request and then "ok"; a function gives each."""

    def __init__(self, script: Script = ()) -> None:
        self.requests: list[Request] = []
        self.errors: list[Exception] = []  # raised by the script
        self._arrival = threading.Condition()
        self._closed = threading.Event()
        self.script = script
        self._server = _Server(self)
        self._thread = threading.Thread(target=self._accept, name="scripted model", daemon=True)
        self.url = f"http://127.0.0.1:{self._server.server_port}"  # without /v1

    @property
    def script(self) -> Script:
        return self._script

    @script.setter
    def script(self, script: Script) -> None:
        self._script = script
        self._steps = iter(() if callable(script) else script)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        socket.create_connection(("127.0.0.1", self._server.server_port)).close()  # wakes `_accept`
        self._thread.join()
        self._server.server_close()

    def wait(self, count: int = 1, timeout: float = 30) -> Request:
        """Block until `count` requests have come, and return the last of those."""
        with self._arrival:
            if not self._arrival.wait_for(lambda: len(self.requests) >= count, timeout):
                raise TimeoutError(f"the model got {len(self.requests)} requests, not {count}")
            return self.requests[count - 1]

    async def arrival(self, count: int = 1, timeout: float = 30) -> Request:
        """`wait`, for a coroutine."""
        import asyncio

        return await asyncio.to_thread(self.wait, count, timeout)

    def _accept(self) -> None:
        while not self._closed.is_set():
            self._server.handle_request()

    def _answer(self, request: Request) -> Step:
        with self._arrival:
            script, step = self._script, next(self._steps, Say("ok"))
            self.requests.append(request)
            self._arrival.notify_all()
        try:
            return script(request) if callable(script) else step
        except Exception as error:
            self.errors.append(error)
            return Fail(400, message=f"the script raised {error!r}")

    def _hold(self, event: threading.Event) -> None:
        while not event.wait(0.1):
            if self._closed.is_set():
                raise ConnectionAbortedError


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, model: ScriptedModel) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.model = model


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(ConnectionError):  # an interrupted host hangs up
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        """Keep standard error quiet."""

    def do_POST(self) -> None:
        arrived, size = time.monotonic(), int(self.headers.get("content-length", 0))
        data = self.rfile.read(size)
        wire = _WIRES.get(self.path.partition("?")[0].rpartition("/")[2])
        if wire is None or len(data) < size:
            self._send_json(404, {}, {"error": {"message": "not a model API"}})
            return
        body = json.loads(data)
        request = Request(
            arrived=arrived,
            path=self.path,
            headers={name.lower(): value for name, value in self.headers.items()},
            body=body,
            messages=tuple(wire.messages(body)),
            tools=tuple(wire.tools(body)),
            images=count_images(body.get("input") or body.get("messages")),
        )
        self._play(self.server.model._answer(request), request, wire)

    def _play(self, step: Step, request: Request, wire: Wire) -> None:
        match step:
            case Hold():
                self.server.model._hold(step.event)
                self._play(step.then, request, wire)
            case Fail():
                self._send_json(step.status, *wire.error(step))
            case Cut():
                self._stream(Together([Say(step.text)]), request, wire, cut=True)
            case Together():
                self._stream(step, request, wire)
            case _:
                self._stream(Together([step], step.usage), request, wire)

    def _stream(self, response: Together, request: Request, wire: Wire, *, cut: bool = False) -> None:
        steps = [_for_host(step, request, wire) for step in response.steps]
        pauses = [step.pause for step in steps if isinstance(step, Say) and step.pause]
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for frame, carries in wire.stream(steps, response.usage, request.body):
            if carries == "usage" and response.pause:
                self.server.model._hold(response.pause)
            self.wfile.write(frame)
            if carries == "text":
                if cut:
                    return
                for pause in pauses:
                    self.server.model._hold(pause)

    def _send_json(self, status: int, headers: dict[str, str], body: Json) -> None:
        data = json.dumps(body).encode()
        self.send_response(status)
        for name, value in {**headers, "content-type": "application/json"}.items():
            self.send_header(name, value)
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)


def _for_host(step: Say | Shell | Ask | Native | Call, request: Request, wire: Wire) -> Say | Native:
    match step:
        case Shell(escalate=True) if outside := request.tool("run_outside"):
            return Native(outside, {"command": step.command, "reason": "The script asks for it."})
        case Shell() | Ask():
            return wire.native(step)
        case Call():
            return Native(request.tool(step.tool) or f"longwatch_{step.tool}", step.arguments)
    return step
