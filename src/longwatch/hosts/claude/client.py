"""A conversation with Claude Code, through claude-agent-sdk."""

import asyncio
import json
import uuid
from collections.abc import AsyncIterator, Coroutine
from functools import partial
from pathlib import Path
from typing import Any

import claude_agent_sdk as sdk

from longwatch.hosts.claude.access import SERVER, Access, Refused
from longwatch.hosts.claude.reader import LOG_IN, Meter, Reader
from longwatch.hosts.failures import Failure, HostError, model_error
from longwatch.hosts.images import read_image
from longwatch.hosts.pipe import Json, Pipe
from longwatch.hosts.piped import Turn
from longwatch.hosts.protocol import Prompt, Tool
from longwatch.texts import Phrase


class ClaudeClient:
    def __init__(self, pipe: Pipe, tools: tuple[Tool, ...], access: Access, *, resumed: bool) -> None:
        self._pipe = pipe
        self._access = access
        self._meter = Meter(resumed=resumed)
        self._reader: Reader | None = None
        self._prompted = asyncio.Event()
        served = [
            sdk.SdkMcpTool(f"longwatch_{t.name}", t.description, t.schema, partial(self._call, t.name))
            for t in tools
        ]
        if files := access.files:
            served += [
                sdk.SdkMcpTool(t.name, t.description, t.schema, partial(files.call, t.name))
                for t in files.tools
            ]
        # The SDK's types lack this event. It alone also follows a call that failed.
        after_tools: Any = {"PostToolBatch": [sdk.HookMatcher(hooks=[self._after_tools])]}
        options = sdk.ClaudeAgentOptions(
            verbatim_prompts=True,  # no slash command, and no @file
            mcp_servers={SERVER: sdk.create_sdk_mcp_server(SERVER, tools=served)},
            hooks={
                "PreToolUse": [sdk.HookMatcher(hooks=[_always_ask], on_failure="block")],
                "PostToolUse": [sdk.HookMatcher(matcher="Bash", hooks=[self._after_command])],
                **after_tools,
            },
            can_use_tool=self._decide,
        )
        self._sdk = sdk.ClaudeSDKClient(options, _Transport(pipe, access.aliases))

    async def connect(self) -> Json:
        """Connect, and give the `model`, `apiProvider` and `effort` that Claude Code says it will use."""
        await self._sdk.connect()
        # The SDK's public ways to learn the model need a prompt, or a dozen calls to the model's API.
        query: Any = self._sdk._query
        applied: Json = (await query._send_control_request({"subtype": "get_settings"}))["applied"]
        return applied

    async def is_subscribed(self) -> bool:
        """Whether it works on a Claude account's plan, and not on a key that pays by the token."""
        account = await self._account()
        return bool(
            account.get("subscriptionType") or account.get("tokenSource") == "CLAUDE_CODE_OAUTH_TOKEN"
        )

    async def login_problem(self) -> HostError | None:
        if await self._account() != {"tokenSource": "none", "apiProvider": "firstParty"}:
            return None
        return model_error("Claude Code", Failure.LOGIN, Phrase("not logged in"), LOG_IN)

    async def _account(self) -> Json:
        """As Claude Code described it on connecting."""
        return (await self._sdk.get_server_info() or {}).get("account") or {}

    def run(self, prompt: Prompt, turn: Turn) -> Coroutine[Any, Any, str]:
        """Give the turn's coroutine. It takes corrections from this call on, even before it first runs."""
        self._reader = Reader(turn, self._meter)
        self._prompted.clear()
        return self._converse(prompt, self._reader)

    async def steer(self, key: str, text: str) -> bool:
        if reader := self._reader:
            await self._prompted.wait()
        if reader is None or reader is not self._reader:
            return False
        message_id = str(uuid.uuid4())
        reader.corrections[message_id] = key
        await self._send([{"type": "text", "text": text}], message_id)
        return True

    async def close(self) -> None:
        self._end_turn()
        await self._sdk.disconnect()

    async def _converse(self, prompt: Prompt, reader: Reader) -> str:
        try:
            images = [await _image_block(path) for path in prompt.images]
            await self._send([*images, {"type": "text", "text": prompt.text}], str(uuid.uuid4()))
            self._prompted.set()
            async for message in self._sdk.receive_messages():
                if reader.read(message):
                    return reader.turn.last_message
        finally:
            self._end_turn()
            self._meter.estimate_unfinished(reader.turn.listener)
        raise ConnectionError("its output ended")

    def _end_turn(self) -> None:
        self._reader = None
        self._prompted.set()

    async def _send(self, content: list[Json], message_id: str) -> None:
        async def messages() -> AsyncIterator[Json]:
            yield {"type": "user", "uuid": message_id, "message": {"role": "user", "content": content}}

        await self._sdk.query(messages())

    def _turn(self) -> Turn:
        if self._reader is None:
            raise Refused("The turn is over.")
        return self._reader.turn

    async def _decide(self, tool: str, arguments: Json, _: object) -> sdk.PermissionResult:
        try:
            admitted = await self._access.admit(tool, arguments, self._turn())
        except Refused as refusal:
            return sdk.PermissionResultDeny(message=str(refusal))
        return sdk.PermissionResultAllow(updated_input=admitted)

    async def _after_command(self, event: Any, *_: object) -> sdk.HookJSONOutput:
        if not (saved := event["tool_response"].get("persistedOutputPath")):
            return {}
        note = await asyncio.to_thread(self._access.share_output, saved)
        return {"hookSpecificOutput": {"hookEventName": "PostToolUse", "additionalContext": note}}

    async def _after_tools(self, *_: object) -> sdk.HookJSONOutput:
        """End the turn if a tool asked for that, just before the next request would be made."""
        if not (reader := self._reader):
            return {}
        ending, reader.turn.ending = reader.turn.ending, False
        if not ending or reader.corrections:
            return {}
        return {"continue_": False, "stopReason": "longwatch ended the turn here, as that result calls for."}

    async def _call(self, tool: str, arguments: Json) -> Json:
        result = await self._turn().call(tool, arguments)
        return {"content": [{"type": "text", "text": result.text}], "is_error": not result.ok}


async def _image_block(path: Path) -> Json:
    kind, data = await asyncio.to_thread(read_image, path)
    return {"type": "image", "source": {"type": "base64", "media_type": kind, "data": data}}


async def _always_ask(*_: object) -> sdk.HookJSONOutput:
    """Send every tool call to `_decide`, even one that Claude Code or the owner's settings would allow."""
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "ask"}}


class _Transport(sdk.Transport):
    """Joins the SDK to our pipe. Its own would start Claude Code with our whole environment and no keeper."""

    def __init__(self, pipe: Pipe, aliases: dict[str, str]) -> None:
        self._pipe, self._aliases = pipe, aliases

    async def write(self, data: str) -> None:
        if self._aliases and (message := json.loads(data)).get("request", {}).get("subtype") == "initialize":
            message["request"]["toolAliases"], self._aliases = (
                self._aliases,
                {},
            )  # only the SDK for Node has it
            data = json.dumps(message) + "\n"
        await self._pipe.write(data.encode())

    async def read_messages(self) -> AsyncIterator[Json]:
        while (message := await self._pipe.receive()) is not None:
            yield message
        raise ConnectionError(self._pipe.failure)  # so that the SDK stops waiting for replies

    def is_ready(self) -> bool:
        return self._pipe.failure is None

    async def connect(self) -> None:
        """The host has opened the pipe."""

    async def end_input(self) -> None:
        """Input stays open between turns."""

    async def close(self) -> None:
        """The host closes the pipe."""
