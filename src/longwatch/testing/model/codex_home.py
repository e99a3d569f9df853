"""A Codex home that reaches the scripted model and nothing else."""

from pathlib import Path

_CONFIG = """\
model_provider = "scripted"
check_for_update_on_startup = false
web_search = "disabled"
analytics.enabled = false
feedback.enabled = false
otel = { exporter = "none", trace_exporter = "none", metrics_exporter = "none" }

[features]
api_key_model_discovery = false
apps = false
daemon_auto_start = false
daemon_updates = false
enable_request_compression = false
in_app_updates = false
plugins = false
remote_plugin = false
skill_mcp_dependency_install = false
tool_suggest = false
"""

_PROVIDER = """
[model_providers.{name}]
name = "{name}"
base_url = "{url}/{name}/v1"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
"""


def write_codex_home(path: Path, url: str, *, env_key: str | None = None) -> Path:
    """Write a Codex home for the scripted model. It names no model, so Codex picks as it would for a user.

    The providers are `scripted`, the default, and `second`. `Request.path` starts with the one used.
    """
    key = f'env_key = "{env_key}"\n' if env_key else ""
    providers = "".join(_PROVIDER.format(name=name, url=url) + key for name in ("scripted", "second"))
    path.mkdir(parents=True, exist_ok=True)
    (path / "config.toml").write_text(_CONFIG + providers)
    return path
