"""How Codex is started for one launch. All of it is passed in; the user's own files are only read."""

import os
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from longwatch.hosts.codex import binary, outside
from longwatch.hosts.codex.messages import ProxyConfig, UserConfig
from longwatch.hosts.protocol import Launch
from longwatch.sandbox.bwrap import TEMP_ADVICE, sandbox_environment
from longwatch.sandbox.confinement import Confinement
from longwatch.sandbox.environment import login_environment, trusted_path
from longwatch.sandbox.instructions import project_instructions
from longwatch.sandbox.profile import PROFILE, config_flags, profile_config
from longwatch.settings import Settings

TOOL_PREFIX = "longwatch_"
_NAMESPACE = "longwatch"

_ALWAYS = {
    # longwatch alone starts turns, so that each is counted and can be stopped.
    "agents.enabled": False,
    "features.goals": False,
    "features.multi_agent": False,
    "features.multi_agent_v2": False,
    "features.unbounded_connection_retries": False,
    "features.sleep_tool": False,  # it would hold a turn for up to 12 hours, where `wait` is free
    # The user's shell profile would replace PATH and export the keys that we left out.
    "allow_login_shell": False,
    "features.shell_snapshot": False,
    "features.shell_snapshot_v2": False,
    "features.request_permissions_tool": False,
    "features.daemon_auto_start": False,
}
_EXTENSIONS = """
    apps browser_use computer_use hooks image_generation memories plugins remote_plugin
    skill_mcp_dependency_install tool_suggest
"""
_WITHOUT_EXTENSIONS = {
    **{f"features.{name}": False for name in _EXTENSIONS.split()},
    "web_search": "disabled",
    "notify": [],
    "skills.bundled.enabled": False,
    "skills.include_instructions": False,
}
_LOGIN_VARIABLES = (
    *("CODEX_HOME", "CODEX_SQLITE_HOME", "CODEX_API_KEY", "CODEX_ACCESS_TOKEN", "CODEX_CA_CERTIFICATE"),
    *("OPENAI_API_KEY", "OPENAI_BASE_URL", "OPENAI_ORGANIZATION", "OPENAI_PROJECT"),
    *("CODEX_OSS_BASE_URL", "CODEX_OSS_PORT"),
    *("CODEX_REFRESH_TOKEN_URL_OVERRIDE", "CODEX_REVOKE_TOKEN_URL_OVERRIDE"),
    *("DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR"),  # for a login kept in the keyring
)
# Codex takes the proxy for a network, and tells the model so.
_NO_NETWORK = "Commands have no network access, only a loopback interface of their own."


def command(launch: Launch, settings: Settings) -> list[str]:
    config = _ALWAYS if _has_extensions(launch, settings) else _ALWAYS | _WITHOUT_EXTENSIONS
    return [binary(settings), "app-server", *config_flags(config)]


def environment(launch: Launch) -> dict[str, str]:
    """Codex's own variables. Its commands inherit none of them."""
    home = Path(os.environ.get("CODEX_HOME") or "~/.codex").expanduser().absolute()
    env = login_environment([*_LOGIN_VARIABLES, *_named_variables(home, launch.provider)])
    env["PATH"] = trusted_path(launch.confinement)
    if launch.confinement.guest:
        env["CODEX_HOME"] = str(_guest_home(launch.confinement, home))
        env.pop("CODEX_SQLITE_HOME", None)
    elif "CODEX_HOME" in env:
        env["CODEX_HOME"] = str(home)
    return env


def thread_params(launch: Launch, settings: Settings, user: UserConfig) -> dict[str, Any]:
    """For start, resume and fork alike: a resumed thread forgets its settings."""
    confinement = launch.confinement
    variables = sandbox_environment(confinement, confinement.path)
    folder = confinement.folder.resolve()
    config = {
        **profile_config(confinement),
        # Otherwise Codex loads the repository's .codex folder, and records in the user's settings that
        # the repository is trusted.
        "projects": {str(path): {"trust_level": "untrusted"} for path in (folder, *folder.parents)},
        "shell_environment_policy": {"inherit": "none", "set": variables, "include_only": list(variables)},
        "features.default_mode_request_user_input": launch.interactive,
        "tools.experimental_request_user_input.enabled": launch.interactive,
        "features.code_mode": _code_mode(user),
    }
    if user.features and isinstance(proxy := user.features.network_proxy, ProxyConfig):
        # Tables are merged, so each way out that the user opened must be closed by name.
        config["features.network_proxy"] |= {
            "domains": dict.fromkeys(proxy.domains or (), "deny"),
            "unix_sockets": dict.fromkeys(proxy.unix_sockets or (), "deny"),
            "dangerously_allow_all_unix_sockets": False,
        }
    if not _has_extensions(launch, settings):
        config["mcp_servers"] = {name: {"enabled": False} for name in user.mcp_servers or ()}
    instructions = (
        launch.instructions,
        TEMP_ADVICE,
        "" if confinement.network else _NO_NETWORK,
        project_instructions(confinement, ("AGENTS.override.md", "AGENTS.md", "CLAUDE.md")),
    )
    chosen = {"model": launch.model, "modelProvider": launch.provider}
    return {
        **{name: value for name, value in chosen.items() if value},
        "cwd": str(folder),
        "permissions": PROFILE,
        "approvalPolicy": "never",
        "runtimeWorkspaceRoots": [str(folder)],
        "developerInstructions": "\n\n".join(filter(None, instructions)),
        "config": config,
    }


def dynamic_tools(launch: Launch, *, codex_model: bool) -> list[dict[str, Any]]:
    """Our tools, for a new thread. It keeps them for good.

    Codex's own models would call a plain function from a script, which goes back to the model after 30
    seconds, whether the check is done or not. A namespace can be exempt from that, but other makers'
    servers need not know namespaces.
    """
    tools = (*launch.tools, outside.TOOL) if outside.may_ask(launch) else launch.tools
    functions = [
        {
            "type": "function",
            "name": TOOL_PREFIX + t.name,
            "description": t.description,
            "inputSchema": t.schema,
        }
        for t in tools
    ]
    if not (codex_model and functions):
        return functions
    about = "The service that runs this conversation."
    return [{"type": "namespace", "name": _NAMESPACE, "description": about, "tools": functions}]


def _code_mode(user: UserConfig) -> dict[str, Any]:
    """The user's own setting, which may be a switch or a table, with our tools as direct calls."""
    theirs = user.features.code_mode if user.features else None
    table: dict[str, Any] = {"enabled": theirs} if isinstance(theirs, bool) else theirs or {}
    direct = [*(table.get("direct_only_tool_namespaces") or ()), _NAMESPACE]
    return table | {"direct_only_tool_namespaces": direct}


def _has_extensions(launch: Launch, settings: Settings) -> bool:
    return settings.extensions and not launch.confinement.guest


def _named_variables(home: Path, provider: str | None) -> Iterator[str]:
    """The variables that the user's providers and MCP servers take their keys from."""
    for path in (Path("/etc/codex/config.toml"), home / "config.toml"):
        # Codex itself reports a file that it can't use, and says it better.
        with suppress(OSError, ValueError, AttributeError, TypeError):
            config = tomllib.loads(path.read_text(encoding="utf-8-sig"))
            for section in (
                *config.get("model_providers", {}).values(),
                *config.get("mcp_servers", {}).values(),
            ):
                names = [section.get("env_key"), section.get("bearer_token_env_var")]
                names += [*section.get("env_http_headers", {}).values(), *section.get("env_vars", ())]
                yield from (name for name in names if isinstance(name, str))
            if "bedrock" in (provider or config.get("model_provider", "")):
                yield from (name for name in os.environ if name.startswith("AWS_"))


def _guest_home(confinement: Confinement, home: Path) -> Path:
    """The owner's settings and login without the owner's own AGENTS.md, which no setting turns off."""
    guest_home = confinement.state / "codex-guests"
    guest_home.mkdir(parents=True, exist_ok=True)
    for name in ("config.toml", "auth.json", ".env"):
        link = guest_home / name
        if not link.is_symlink() or link.readlink() != home / name:
            fresh = link.with_name(f"{name}.{os.getpid()}")
            fresh.symlink_to(home / name)
            fresh.replace(link)
    return guest_home
