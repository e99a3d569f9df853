"""Claude Code's binary, its command line and its environment."""

import os
import shutil
from importlib.util import find_spec
from pathlib import Path

import msgspec

from longwatch import deferred
from longwatch.hosts.claude.access import SERVER, Access
from longwatch.hosts.failures import Failure, HostError
from longwatch.hosts.protocol import Launch
from longwatch.sandbox.environment import login_environment, trusted_path
from longwatch.sandbox.instructions import project_instructions
from longwatch.settings import Settings
from longwatch.texts import Phrase

_SWITCHES = {
    "bedrock": "CLAUDE_CODE_USE_BEDROCK",
    "vertex": "CLAUDE_CODE_USE_VERTEX",
    "foundry": "CLAUDE_CODE_USE_FOUNDRY",
}
_PROVIDERS = ("anthropic", *_SWITCHES)
# How the names of the variables that choose a model and log in to it begin.
_LOGIN = (
    *("ANTHROPIC_", "AWS_", "AZURE_", "CLOUD_ML_", "GOOGLE_", "VERTEX_"),
    *("CLAUDE_CONFIG_DIR", "CLAUDE_CODE_OAUTH_TOKEN", "CLAUDE_CODE_CLIENT_", "CLAUDE_CODE_SKIP_"),
    *("CLAUDE_CODE_MAX_RETRIES", "CLAUDE_CODE_MAX_OUTPUT_TOKENS", "API_TIMEOUT_MS", *_SWITCHES.values()),
)
_FIXED = {
    "CLAUDE_CODE_ENTRYPOINT": "sdk-py",
    "CLAUDE_CODE_EAGER_FLUSH": "1",  # a turn is saved before its end is reported
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",  # one that finished would begin a turn of its own
    # These two read files and run git on their own, outside the sandbox.
    "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1",
    "CLAUDE_CODE_DISABLE_GIT_INSTRUCTIONS": "1",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
    "DISABLE_AUTOUPDATER": "1",
    "DISABLE_ERROR_REPORTING": "1",
    "DISABLE_TELEMETRY": "1",
}


def problem(name: str, settings: Settings) -> str | None:
    """What to install or configure before Claude Code can run."""
    if (to_come := deferred.is_deferred("claude")) and not settings.claude.binary:
        return None
    if not to_come and find_spec("claude_agent_sdk") is None:
        return Phrase("Claude Code is not installed; install longwatch with its `claude` extra")
    if binary(settings) is None:
        named = settings.claude.binary or "claude"
        return Phrase(
            "{} is not a program; install Claude Code, or correct `claude.binary` in config.toml", named
        )
    return None


def command(launch: Launch, settings: Settings, access: Access, private: Path) -> list[str]:
    """Build the command line but for the conversation's id, and write its files in `private`."""
    # Claude Code would read CLAUDE.md only along with the project's settings, whose hooks run unconfined.
    guidance = project_instructions(launch.confinement, ("CLAUDE.md", ".claude/CLAUDE.md", "AGENTS.md"))
    instructions = private / "instructions.md"
    instructions.write_text("\n\n".join([access.advice, launch.instructions, guidance]), encoding="utf-8")
    overrides = {
        "disableAllHooks": True,
        "sandbox": {"enabled": False},  # commands run in longwatch's
        "permissions": {"deny": access.deny_rules},
        "env": _provider_switches(launch.provider),
    }
    servers = {"mcpServers": {SERVER: {"type": "sdk", "name": SERVER}}}
    return [
        binary(settings) or "claude",
        *("--input-format=stream-json", "--output-format=stream-json", "--verbose"),
        *("--include-partial-messages", "--replay-user-messages"),
        *("--permission-mode=default", "--permission-prompt-tool=stdio"),
        *("--settings", msgspec.json.encode(overrides).decode()),
        *("--mcp-config", msgspec.json.encode(servers).decode()),
        "--setting-sources=user",  # for the login, the provider and the model
        *(() if access.extensions else ("--safe-mode", "--strict-mcp-config")),
        f"--tools={','.join(access.tools)}",
        f"--append-system-prompt-file={instructions}",
        "--system-prompt-snapshot=off",  # or a resumed conversation would keep its old instructions
        *([f"--model={launch.model}"] if launch.model else ()),
        *([f"--effort={launch.effort}"] if launch.effort else ()),
    ]


def environment(launch: Launch, access: Access, private: Path) -> dict[str, str]:
    """Make Claude Code's own environment. The agent's commands get none of it."""
    path = trusted_path(launch.confinement)
    shell = shutil.which("bash", path=path) or "/bin/bash"
    own = {"PATH": path, "TMPDIR": str(private), "CLAUDE_CODE_SHELL": shell}
    if not access.extensions:
        own["CLAUDE_CODE_DISABLE_AUTO_MEMORY"] = "1"
    login = login_environment([name for name in os.environ if name.startswith(_LOGIN)])
    return login | own | _FIXED | _provider_switches(launch.provider)


def confirm_provider(chosen: str | None, reported: str | None) -> str | None:
    """The provider in effect, by the name that a person would choose it by."""
    provider = "anthropic" if reported == "firstParty" else reported
    if chosen and provider != chosen:
        message = "Claude Code reports the provider {}, not {}; check its settings"
        raise HostError(Failure.PROVIDER, message, provider or "none", chosen)
    return provider


def _provider_switches(provider: str | None) -> dict[str, str]:
    if provider is None:
        return {}
    if provider not in _PROVIDERS:
        message = "Claude Code has no provider {!r}; choose one of {}"
        raise HostError(Failure.PROVIDER, message, provider, ", ".join(_PROVIDERS))
    return {switch: str(int(name == provider)) for name, switch in _SWITCHES.items()}


def binary(settings: Settings) -> str | None:
    if settings.claude.binary:
        return shutil.which(os.path.expanduser(settings.claude.binary))
    sdk = find_spec("claude_agent_sdk")
    bundled = sdk and sdk.origin and shutil.which(Path(sdk.origin).parent / "_bundled" / "claude")
    return str(bundled) if bundled else shutil.which("claude")
