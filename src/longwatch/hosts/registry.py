"""Finds a host by its name. Each is imported only when it is asked for."""

from longwatch import deferred
from longwatch.hosts.failures import Failure, HostError
from longwatch.hosts.protocol import Host, Launch
from longwatch.settings import Settings
from longwatch.texts import Phrase


def create_host(launch: Launch, settings: Settings) -> Host:
    """Make a host, without starting it. Raises `HostError` if it is not installed or not configured."""
    if reason := problem(launch.host, settings):
        raise HostError(Failure.MISSING, reason)
    if launch.host == "codex":
        from longwatch.hosts.codex.host import CodexHost

        return CodexHost(launch, settings)
    if launch.host == "claude":
        from longwatch.hosts.claude import ClaudeHost

        return ClaudeHost(launch, settings)
    from longwatch.hosts.acp import AcpHost

    return AcpHost(launch, settings)


def problem(host: str, settings: Settings) -> str | None:
    """What to install or configure before this host can run, if anything."""
    if host == "codex":
        from longwatch.hosts import codex

        return codex.problem(settings)
    if host == "claude":
        from longwatch.hosts import claude

        return claude.problem(host, settings)
    if host.startswith("acp:"):
        from longwatch.hosts import acp

        return acp.problem(host, settings)
    return Phrase("{!r} is not a host; choose codex, claude or acp:NAME", host)


def login_command(host: str, settings: Settings) -> list[str]:
    """The host's own way to log in."""
    if reason := problem(host, settings):
        raise HostError(Failure.MISSING, reason)
    if host == "codex":
        from longwatch.hosts import codex

        return [codex.binary(settings), "login"]
    if host == "claude":
        from longwatch.hosts.claude import program

        deferred.add("claude")
        return [program.binary(settings) or "claude", "auth", "login"]
    raise HostError(Failure.LOGIN, "longwatch can't log {} in; run the agent's own program once", host)


def host_names(settings: Settings) -> list[str]:
    return ["codex", "claude", *(f"acp:{name}" for name in settings.acp)]


def available_hosts(settings: Settings) -> list[str]:
    return [name for name in host_names(settings) if problem(name, settings) is None]
