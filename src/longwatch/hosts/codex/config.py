"""How Codex is started for one launch. All of it is passed in; the user's own files are only read."""

import os
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct

from longwatch.hosts.codex import binary, outside
from longwatch.hosts.codex.messages import UserConfig
from longwatch.hosts.protocol import Launch
from longwatch.hosts.sandboxed import sandbox_advice
from longwatch.sandbox.codex_flags import config_flags
from longwatch.sandbox.confinement import Confinement
from longwatch.sandbox.environment import child_environment, login_environment, trusted_path
from longwatch.sandbox.instructions import project_instructions
from longwatch.sandbox.keeper_main import MARK_VARIABLE
from longwatch.settings import Settings

TOOL_PREFIX = "longwatch_"
_NAMESPACE = "longwatch"
_USER_FILES = ("config.toml", "auth.json", ".env")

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
    # The sandbox is ours, so what Codex would say of it is untrue, and its own proxy has no place.
    "include_permissions_instructions": False,
    "features.network_proxy": False,
    "thread_unload_delay_secs": 0,  # no other process can resume a thread that this one has loaded
    "project_doc_max_bytes": 0,  # we pass on AGENTS.md ourselves, as on every host
}
_EXTENSIONS = """
    apps browser_use computer_use hooks image_generation memories plugins remote_plugin
    skill_mcp_dependency_install skill_search tool_suggest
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


class Start(Struct, frozen=True):
    """All that a Codex process is given, or reads only once."""

    command: list[str]
    env: dict[str, str]
    files: list[tuple[int, int] | None]  # the time and size of each of the user's own


def start(launch: Launch, settings: Settings) -> Start:
    files = [_time_and_size(user_home() / name) for name in _USER_FILES]
    return Start(command(launch, settings), environment(launch, settings), files)


def _time_and_size(path: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        found = path.stat()
        return found.st_mtime_ns, found.st_size
    return None


def command(launch: Launch, settings: Settings) -> list[str]:
    config = _ALWAYS if has_extensions(launch, settings) else _ALWAYS | _WITHOUT_EXTENSIONS
    return [binary(settings), "app-server", *config_flags(config)]


def user_home() -> Path:
    return Path(os.environ.get("CODEX_HOME") or "~/.codex").expanduser().absolute()


def environment(launch: Launch, settings: Settings) -> dict[str, str]:
    """Codex's own variables. Its commands inherit none of them."""
    home = user_home()
    env = login_environment([*_LOGIN_VARIABLES, *_named_variables(home, launch.provider)])
    env["PATH"] = trusted_path(launch.confinement)
    if not has_extensions(launch, settings):  # the owner's MCP servers need to run here
        env["CODEX_EXEC_SERVER_URL"] = "none"  # so even a turn that named no sandbox could run nothing
    if launch.confinement.for_others:
        env["CODEX_HOME"] = str(_guest_home(launch.confinement, home))
        env.pop("CODEX_SQLITE_HOME", None)
    elif "CODEX_HOME" in env:
        env["CODEX_HOME"] = str(home)
    return env


def thread_params(launch: Launch, settings: Settings, user: UserConfig) -> dict[str, Any]:
    """Give a thread's settings, for start, resume and fork alike, since a resumed thread forgets them."""
    confinement = launch.confinement
    config = {
        "shell_environment_policy": _command_variables(confinement, user),
        "features.default_mode_request_user_input": launch.interactive,
        "tools.experimental_request_user_input.enabled": launch.interactive,
        "features.code_mode": _code_mode(user),
    }
    if launch.effort:
        config["model_reasoning_effort"] = launch.effort
    if not has_extensions(launch, settings):
        config["mcp_servers"] = {name: {"enabled": False} for name in user.mcp_servers or ()}
    else:
        local = (
            name
            for name, its in (user.mcp_servers or {}).items()
            if its.get("command") and not its.get("cwd")
        )
        config["mcp_servers"] = {name: {"cwd": str(confinement.folder)} for name in local}
    instructions = (
        launch.instructions,
        sandbox_advice(confinement),
        project_instructions(confinement, ("AGENTS.override.md", "AGENTS.md", "CLAUDE.md")),
    )
    chosen = {"model": launch.model, "modelProvider": launch.provider}
    return {
        **{name: value for name, value in chosen.items() if value},
        # Codex reads settings and runs git in this folder, outside the sandbox. Each turn names the real one.
        "cwd": "/",
        "sandbox": "read-only",
        "approvalPolicy": "never",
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


def _command_variables(confinement: Confinement, user: UserConfig) -> dict[str, Any]:
    """Give commands the sandbox's variables. Codex merges tables, so the user's are set back by name."""
    variables = child_environment(confinement)
    theirs = (user.shell_environment_policy or {}).get("set") or {}
    return {
        "inherit": "all",
        "ignore_default_excludes": True,
        "exclude": [],
        "set": {name: value for name, value in variables.items() if name in theirs},
        "include_only": [*variables, MARK_VARIABLE],  # on macOS, a stop finds commands by the mark
    }


def has_extensions(launch: Launch, settings: Settings) -> bool:
    return settings.extensions and not launch.confinement.for_others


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
    for name in _USER_FILES:
        link = guest_home / name
        if not link.is_symlink() or link.readlink() != home / name:
            fresh = link.with_name(f"{name}.{os.getpid()}")
            fresh.symlink_to(home / name)
            fresh.replace(link)
    return guest_home
