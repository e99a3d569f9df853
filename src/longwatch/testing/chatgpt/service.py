"""The stand-in's server, on a thread of its own, and the Codex home that is logged in to it."""

import asyncio
import threading
from collections.abc import Coroutine
from pathlib import Path
from typing import Any, Literal, Self

from aiohttp import web
from aiohttp.typedefs import Handler

from longwatch.testing.chatgpt.account import Account
from longwatch.testing.chatgpt.certificate import serving_context
from longwatch.testing.chatgpt.gateway import Gateway
from longwatch.testing.model import Fail, ScriptedModel, Tokens, responses, write_codex_home

_TOKEN_PATH = "/oauth/token"


class ChatGPT:
    """A stand-in for ChatGPT. `home` becomes a Codex home with a login, and no model or provider chosen."""

    def __init__(self, model: ScriptedModel, home: Path) -> None:
        self.model = model
        self.home = home
        self.account = Account(home / "auth.json")
        self.gateway = Gateway(model.url, self._refusal)
        self.paths: list[str] = []  # of every HTTP request, in order
        self._overloaded = False
        self._port = 0
        self._runner: web.AppRunner | None = None
        self._certificate = home / "stand-in.pem"
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="ChatGPT stand-in", daemon=True)

    def __enter__(self) -> Self:
        self.home.mkdir(parents=True, exist_ok=True)
        self._tls = serving_context(self._certificate)
        self._thread.start()
        self.recover()
        self._write_settings()
        self.account.log_in()
        return self

    def __exit__(self, *_: object) -> None:
        self._call(self._stop_listening())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    @property
    def url(self) -> str:
        return f"https://127.0.0.1:{self._port}"

    @property
    def env(self) -> dict[str, str]:
        """The variables that send Codex here. Set them for it, or for the longwatch that starts it."""
        return {
            "CODEX_HOME": str(self.home),
            "CODEX_CA_CERTIFICATE": str(self._certificate),
            "CODEX_REFRESH_TOKEN_URL_OVERRIDE": self.url + _TOKEN_PATH,
            "CODEX_REVOKE_TOKEN_URL_OVERRIDE": f"{self.url}/oauth/revoke",
        }

    @property
    def reported(self) -> Tokens:
        """The sum of the tokens that responses have reported, those of compactions included."""
        each = self.gateway.reported
        return Tokens(sum(t.input for t in each), sum(t.cached for t in each), sum(t.output for t in each))

    def fail(self, how: Literal["unreachable", "overloaded"]) -> None:
        """Until `recover`: drop every connection and refuse new ones, or answer every request with 503."""
        if how == "unreachable":
            self._call(self._stop_listening())
        else:
            self._overloaded = True

    def recover(self) -> None:
        self._overloaded = False
        self._call(self._listen())

    def _write_settings(self) -> None:
        """The quiet settings of a scripted home, with this server in place of its model and provider."""
        path = write_codex_home(self.home, self.model.url) / "config.toml"
        quiet = [line for line in path.read_text().splitlines() if not line.startswith(("model ", "model_"))]
        places = (
            f'chatgpt_base_url = "{self.url}/backend-api"',
            f'openai_base_url = "{self.url}/backend-api/codex"',
        )
        path.write_text("\n".join([*places, *quiet, ""]))

    def _call(self, work: Coroutine[Any, Any, None]) -> None:
        asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _listen(self) -> None:
        if self._runner:
            return
        app = web.Application(middlewares=[self._admit], client_max_size=2**28)
        app.router.add_post(_TOKEN_PATH, self.account.refresh)
        app.router.add_get("/backend-api/wham/accounts/check", self.account.routing)
        app.router.add_get("/backend-api/codex/responses", self.gateway.over_socket)
        app.router.add_post("/backend-api/codex/responses", self.gateway.over_http)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.01, handler_cancellation=True)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self._port, ssl_context=self._tls).start()
        self._port = self._runner.addresses[0][1]

    async def _stop_listening(self) -> None:
        if runner := self._runner:
            self._runner = None
            for connection in runner.server.connections if runner.server else ():
                if connection.transport:
                    connection.transport.abort()
            await runner.cleanup()

    @web.middleware
    async def _admit(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        self.paths.append(request.path)
        if refusal := self._refusal(request):
            return web.json_response(responses.error(refusal)[1], status=refusal.status)
        return await handler(request)

    def _refusal(self, request: web.Request) -> Fail | None:
        if self._overloaded:
            return Fail(503, message="The service is unavailable.")
        if request.path != _TOKEN_PATH and not self.account.accepts(request):
            return Fail(401, message="Your authentication token is not valid.")
        return None
