"""Settings as options on Codex's command line, for the Codex host and for `codex sandbox`."""

import json
from collections.abc import Mapping
from typing import Any


def config_flags(config: Mapping[str, Any]) -> list[str]:
    return [flag for key, value in config.items() for flag in ("-c", f"{key}={_toml(value)}")]


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_toml(key)}={_toml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
