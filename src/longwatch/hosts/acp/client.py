"""A session with an ACP agent, through agent-client-protocol."""

import asyncio
from contextlib import suppress
from typing import Any

from acp import PROTOCOL_VERSION, RequestError
from acp.connection import Connection

from longwatch import __version__
from longwatch.hosts.acp.reader import END_NOW, Reader, classify
from longwatch.hosts.acp.tools import ToolServer
from longwatch.hosts.failures import Failure, HostError
from longwatch.hosts.images import read_image
from longwatch.hosts.pipe import Json, Pipe
from longwatch.hosts.piped import Turn
from longwatch.hosts.protocol import Launch, Prompt, Session, ToolResult
from longwatch.sandbox.instructions import project_instructions
from longwatch.text import one_line
from longwatch.texts import Action, Phrase


class AcpClient:
    """One session. It uses the SDK's plain connection, because the typed replies drop a turn's usage."""

    def __init__(self, pipe: Pipe, launch: Launch) -> None:
        self.own_processes: set[int] = set()
        self._pipe = pipe
        self._launch = launch
        self._connection = Connection(self._handle, pipe)
        self._tools = ToolServer(launch.tools, self._call, self._note_own_processes)
        self._capabilities: Json = {}
        self._session = ""
        self._reader: Reader | None = None
        self._has_worked = False
        # Few agents take a system prompt, so this goes before the first message.
        guidance = project_instructions(launch.confinement, ("AGENTS.md", "CLAUDE.md"))
        self._preamble = [text for text in (launch.instructions, guidance) if text]

    async def connect(self) -> Session:
        try:
            await self._initialize()
            servers = [await self._tools.start()] if self._launch.tools else []
            setup = {"cwd": str(self._launch.confinement.folder), "mcpServers": servers}
            resumed = await self._resume(setup)
            opened = resumed or await self._request("session/new", **setup)
        except RequestError as error:
            raise classify(self._launch.host, error) from None
        self._session = opened["sessionId"]
        model = await self._choose_model(opened)
        self._note_own_processes()
        lost = bool(self._launch.resume) and not resumed
        return Session(self._session, model, None, history_lost=lost, exact_usage=False)

    async def run(self, prompt: Prompt, turn: Turn) -> str:
        content = await self._content(prompt)
        reader = self._reader = Reader(self._launch, turn)
        reply = asyncio.create_task(self._request("session/prompt", sessionId=self._session, prompt=content))
        try:
            endings: list[asyncio.Future[Any]] = [reply, reader.looping]
            await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
            if not reply.done():
                raise reader.looping.result()
            reader.read_reply(reply.result())
        except RequestError as error:
            raise classify(self._launch.host, error, reader.silence) from None
        finally:
            self._reader = None
            reply.cancel()
            await asyncio.gather(reply, return_exceptions=True)
        self._preamble.clear()
        return turn.last_message

    async def close(self) -> None:
        await self._tools.close()
        await self._connection.close()

    async def _request(self, method: str, **params: Any) -> Json:
        return await self._connection.send_request(method, params) or {}

    async def _initialize(self) -> None:
        reply = await self._request(
            "initialize",
            protocolVersion=PROTOCOL_VERSION,
            # We offer no file or terminal service: it would run here, outside the sandbox.
            clientCapabilities={"elicitation": {"form": {}}} if self._launch.interactive else {},
            clientInfo={"name": "longwatch", "version": __version__},
        )
        if (version := reply.get("protocolVersion")) != PROTOCOL_VERSION:
            message = "{} speaks ACP {}; install a release for ACP {}"
            raise HostError(Failure.MISSING, message, self._launch.host, version, PROTOCOL_VERSION)
        self._capabilities = reply.get("agentCapabilities") or {}

    async def _resume(self, setup: Json) -> Json | None:
        session = self._launch.resume
        can_resume = (self._capabilities.get("sessionCapabilities") or {}).get("resume") is not None
        if not session or not (can_resume or self._capabilities.get("loadSession")):
            return None
        method = "session/resume" if can_resume else "session/load"  # which replays the history first
        try:
            return await self._request(method, sessionId=session, **setup) | {"sessionId": session}
        except RequestError as error:
            # Agents have no common way to say that they don't know a session.
            if classify(self._launch.host, error).failure is Failure.LOGIN:
                raise
            return None

    async def _choose_model(self, opened: Json) -> str | None:
        wanted, option = self._launch.model, _model_option(opened)
        if wanted and option and option["currentValue"] != wanted:
            with suppress(RequestError):  # the read-back below tells
                choice = {"sessionId": self._session, "configId": option["id"], "value": wanted}
                option = _model_option(await self._request("session/set_config_option", **choice))
        model: str | None = option.get("currentValue")
        if wanted and model != wanted:
            message = "{} reports the model {}, not {}; {}"
            found = one_line(model or "none", 150)
            raise HostError(
                Failure.MODEL,
                message,
                self._launch.host,
                found,
                one_line(wanted, 150),
                Action(
                    Phrase("choose one that it offers, or none"),
                    "choose one that it offers, or leave out --model",
                ),
            )
        return model

    async def _content(self, prompt: Prompt) -> list[Json]:
        # Agents obey a message that begins with a sign, such as `/init`, as a command.
        plain = not self._preamble and prompt.text[:1].isalnum()
        parts = [prompt.text] if plain else [*self._preamble, "The user's message:", prompt.text]
        images = []
        for path in prompt.images:
            if (self._capabilities.get("promptCapabilities") or {}).get("image"):
                kind, data = await asyncio.to_thread(read_image, path)
                images.append({"type": "image", "mimeType": kind, "data": data})
            else:
                parts.append(f"An image is attached, at {path}")
        if self._preamble:
            parts.insert(0, "Instructions for this conversation:")
        return [{"type": "text", "text": "\n\n".join(parts)}, *images]

    async def _handle(self, method: str, params: Any, is_notification: bool) -> Json | None:
        reader = self._reader
        if method == "session/update" and reader and params["sessionId"] == self._session:
            self._has_worked = True
            reader.read_update(params["update"])
            if reader.overran:
                await self._connection.send_notification("session/cancel", {"sessionId": self._session})
        elif method == "session/request_permission":
            return {"outcome": await reader.permit(params) if reader else {"outcome": "cancelled"}}
        elif method == "elicitation/create":
            return await reader.elicit(params) if reader else {"action": "cancel"}
        elif not is_notification:
            raise RequestError.method_not_found(method)
        return None

    async def _call(self, tool: str, arguments: Json) -> ToolResult:
        """Run one of our tools. The agent ends the turn itself, since a cancelled one reports no tokens."""
        if self._reader is None or self._reader.told_to_end:
            return ToolResult("The turn is over.", ok=False)
        result = await self._reader.turn.call(tool, arguments)
        return ToolResult(f"{result.text}\n{END_NOW}", result.ok) if result.ends_turn else result

    def _note_own_processes(self) -> None:
        """Record the agent's own processes until it begins work: some start the bridge only with a turn."""
        if not self._has_worked:
            self.own_processes = self._pipe.keeper.processes()


def _model_option(reply: Json) -> Json:
    return next((each for each in reply.get("configOptions") or () if each.get("category") == "model"), {})
