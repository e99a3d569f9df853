"""Points a real host at a scripted model, with its telemetry and updates off.

with ScriptedModel([Say("Hello.")]) as model:
    setup = scripted_host("claude", model.url, folder)
    home.config.write_text(setup.config)
    subprocess.run(["longwatch", "run", "Say hello", *setup.flags], env=os.environ | setup.env)
"""

import json
import shutil
from pathlib import Path

from msgspec import Struct

from longwatch.errors import Code, Invalid
from longwatch.testing.model import write_codex_home

HOSTS = ("codex", "claude", "acp:opencode")
MODEL_KEY = "scripted-model-key"
CODEX_MODEL = "gpt-6.2-sol"  # what the Codex that comes with longwatch picks when no model is named


class HostSetup(Struct, frozen=True, kw_only=True):
    env: dict[str, str]  # for the longwatch process
    config: str  # config.toml, with this host as the default
    model: str  # the host's name for its default model
    other_model: str  # and for a second one, which reaches the server as `scripted-other`
    network: bool = False  # whether its turns need `--network`

    @property
    def flags(self) -> list[str]:
        return ["--network"] if self.network else []


def scripted_host(host: str, url: str, folder: Path) -> HostSetup:
    """Set one of `HOSTS` up on the scripted model, with its settings and history in `folder`."""
    if host not in HOSTS:
        raise Invalid(Code.UNKNOWN_HOST, f"{host!r} can't be scripted; choose one of {', '.join(HOSTS)}")
    folder.mkdir(parents=True, exist_ok=True)
    return {"codex": _codex, "claude": _claude, "acp:opencode": _opencode}[host](url, folder.resolve())


def _codex(url: str, folder: Path) -> HostSetup:
    write_codex_home(folder, url, env_key="SCRIPTED_KEY")
    env = {"CODEX_HOME": str(folder), "SCRIPTED_KEY": MODEL_KEY}
    return HostSetup(env=env, config='host = "codex"\n', model=CODEX_MODEL, other_model="scripted-other")


def _claude(url: str, folder: Path) -> HostSetup:
    env = {
        "CLAUDE_CONFIG_DIR": str(folder),
        "CLAUDE_CODE_MAX_RETRIES": "0",
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": MODEL_KEY,
        "ANTHROPIC_MODEL": "scripted-model",
    }
    return HostSetup(
        env=env, config='host = "claude"\n', model="scripted-model", other_model="scripted-other"
    )


def _opencode(url: str, folder: Path) -> HostSetup:
    model = {
        "limit": {"context": 1_000_000, "output": 4000},
        "modalities": {"input": ["text", "image"], "output": ["text"]},
    }
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{url}/v1", "apiKey": "{env:SCRIPTED_KEY}"},
        "models": {"scripted-model": model, "scripted-other": model},
    }
    settings = {
        "model": "scripted/scripted-model",
        "provider": {"scripted": provider},
        "enabled_providers": ["scripted"],
        "agent": {"title": {"disable": True}},
        "share": "disabled",
        **dict.fromkeys(("autoupdate", "formatter", "lsp", "snapshot"), False),
    }
    switches = ("AUTOUPDATE", "CLAUDE_CODE", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "MODELS_FETCH", "SHARE")
    env = {
        **{f"OPENCODE_DISABLE_{switch}": "1" for switch in switches},
        **{f"XDG_{kind}_HOME": str(folder / kind.lower()) for kind in ("CACHE", "CONFIG", "DATA", "STATE")},
        "OPENCODE_CONFIG_CONTENT": json.dumps(settings),
        "OPENCODE_PURE": "1",
        "npm_config_offline": "true",
    }
    lines = [
        'host = "acp:opencode"',
        "[acp.opencode]",
        f"command = {_toml([_opencode_binary(), 'acp'])}",
        f"allow_write = {_toml([str(folder)])}",
        'pass_env = ["SCRIPTED_KEY"]',
        *(f"env.{name} = {_toml(value)}" for name, value in env.items()),
    ]
    return HostSetup(
        env={"SCRIPTED_KEY": MODEL_KEY},
        config="\n".join(lines) + "\n",
        model="scripted/scripted-model",
        other_model="scripted/scripted-other",
        network=True,
    )


def _opencode_binary() -> str:
    """Find OpenCode's program. With `--ignore-scripts` it is in a sibling of the command's package."""
    found = shutil.which("opencode")
    packages = Path(found).resolve().parent.parent.parent.glob("opencode-*-*/bin/opencode") if found else ()
    return min(map(str, packages), key=len, default="opencode")


def _toml(value: str | list[str]) -> str:
    return json.dumps(value, ensure_ascii=False)
