"""Opens a launch's thread in Codex: a new one, the one that it resumes, or a fork for another provider."""

import asyncio
import re
from typing import Any

from msgspec import Struct

from longwatch.hosts.codex import config, history, messages
from longwatch.hosts.codex.connection import Connection, Refused
from longwatch.hosts.codex.failures import logged_out
from longwatch.hosts.codex.messages import ThreadReply
from longwatch.hosts.failures import Failure, HostError, effort_not_taken
from longwatch.hosts.protocol import Launch, Session
from longwatch.hosts.sandboxed import sandbox_advice
from longwatch.settings import Settings
from longwatch.texts import Phrase

_HISTORY_GONE = (
    r"no rollout found|invalid (session|thread) id|thread not found|is archived|rollout.* is empty"
    r"|session metadata .*did not contain valid UTF-8"  # a full disk tore it in mid-character
)


class Thread(Struct, frozen=True):
    session: Session
    rollout: str | None  # the file that holds its history


async def open_thread(connection: Connection, launch: Launch, settings: Settings) -> Thread:
    user = (await connection.request("config/read", {}, messages.ConfigReply)).config
    subscribed = False
    if launch.provider in (None, user.model_provider or "openai"):
        read = await connection.request("account/read", {}, messages.AccountReply)
        if read.requires_openai_auth and not read.account:
            raise logged_out(config.user_home(), launch.confinement.for_others)
        subscribed = read.requires_openai_auth and (read.account or {}).get("type") == "chatgpt"

    params = config.thread_params(launch, settings, user)
    resumed = await _resume(connection, launch, params) if launch.resume else None
    reply = resumed or await _begin(connection, launch, params, launch.model or user.model)
    _verify(launch, reply, params)
    if launch.effort:
        await _verify_effort(connection, launch, reply)
    id, rollout = reply.thread.id, reply.thread.path
    if resumed:
        advice = sandbox_advice(launch.confinement)
        if item := await asyncio.to_thread(history.sandbox_correction, rollout, advice):
            await inject(connection, id, item)
    lost = bool(launch.resume) and not resumed
    session = Session(id, reply.model, reply.model_provider, history_lost=lost, subscribed=subscribed)
    return Thread(session, rollout)


async def inject(connection: Connection, thread: str, item: dict[str, Any]) -> None:
    """Add to a thread's history, without asking the model."""
    await connection.request("thread/inject_items", {"threadId": thread, "items": [item]}, dict)


async def _begin(
    connection: Connection, launch: Launch, params: dict[str, Any], model: str | None
) -> ThreadReply:
    codex_model = model is None
    if model:
        listed = await connection.request("model/list", {"includeHidden": True}, messages.ModelsReply)
        codex_model = model.startswith(tuple(each.id for each in listed.data))  # a date may follow
    tools = config.dynamic_tools(launch, codex_model=codex_model)
    return await connection.request("thread/start", params | {"dynamicTools": tools}, ThreadReply)


async def _resume(connection: Connection, launch: Launch, params: dict[str, Any]) -> ThreadReply | None:
    params = {**params, "threadId": launch.resume, "excludeTurns": True}
    try:
        return await connection.request("thread/resume", params, ThreadReply)
    except Refused as refusal:
        if "Cannot change this thread's model provider" in str(refusal):
            return await _fork(connection, params)
        if re.search(_HISTORY_GONE, str(refusal)):
            return None
        raise


async def _fork(connection: Connection, params: dict[str, Any]) -> ThreadReply:
    """Fork a thread. A fork takes the default model, and replays its totals only with its turns."""
    source = await connection.request("thread/read", {"threadId": params["threadId"]}, ThreadReply)
    params = {"model": source.thread.model, **params, "excludeTurns": False}
    return await connection.request("thread/fork", params, ThreadReply)


def _verify(launch: Launch, reply: ThreadReply, params: dict[str, Any]) -> None:
    provider = launch.provider
    if provider and reply.model_provider != provider:
        found = Phrase("Codex reports the provider {}, not {}", reply.model_provider or "(none)", provider)
        raise HostError(Failure.PROVIDER, "{}; check its config.toml", found)
    if reply.approval_policy != params["approvalPolicy"]:
        advice = Phrase("check its managed requirements and its version")
        raise HostError(Failure.SANDBOX, "Codex did not accept longwatch's sandbox; {}", advice)


async def _verify_effort(connection: Connection, launch: Launch, reply: ThreadReply) -> None:
    """Codex sends any word on. It knows its own models' levels, and leaves others' to their server."""
    effort, model = launch.effort, reply.model or ""
    listed = await connection.request("model/list", {"includeHidden": True}, messages.ModelsReply)
    fitting = [each for each in listed.data if model.startswith(each.id)]
    own = max(fitting, key=lambda each: len(each.id), default=None)
    levels = [each.reasoning_effort for each in own.supported_reasoning_efforts] if own else []
    if levels and effort not in levels:
        message = "{} has no effort '{}'; choose one of {}"
        raise HostError(Failure.MODEL, message, model, effort, ", ".join(levels))
    if reply.reasoning_effort != effort:
        raise effort_not_taken("Codex", model, effort)
