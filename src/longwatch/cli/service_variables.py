"""The shell's variables that the service needs. They stay out of its unit, which agents can read."""

import os
from collections.abc import Sequence

import msgspec

from longwatch.errors import Code, Invalid
from longwatch.home import Home
from longwatch.sandbox.environment import login_environment
from longwatch.secrets import read_secrets, write_secret
from longwatch.settings import Settings
from longwatch.text import one_line

_SECRET = "service_variables"
_PREFIXES = ("LONGWATCH_", "CODEX_", "OPENAI_", "CLAUDE_", "ANTHROPIC_", "GH_", "GITHUB_")
_FOR_DEFERRED_PARTS = ("PIP_", "UV_INDEX", "UV_DEFAULT_INDEX", "CURL_CA_BUNDLE")
_OF_THE_SESSION = ("HOME", "USER", "LOGNAME", "SHELL", "TMPDIR", "LONGWATCH_HOME")


def collect(settings: Settings, names: Sequence[str]) -> dict[str, str]:
    for name in names:
        if name not in os.environ:
            raise Invalid(Code.UNSET, f"{one_line(name)} is not set in this shell; export it and try again")
    for_hosts = [name for name in os.environ if name.startswith(_PREFIXES + _FOR_DEFERRED_PARTS)]
    for_acp = [name for agent in settings.acp.values() for name in agent.pass_env]
    found = login_environment([*for_hosts, *for_acp, *names])
    return {name: found[name] for name in sorted(found) if name in names or name not in _OF_THE_SESSION}


def keep(home: Home, variables: dict[str, str]) -> None:
    write_secret(home, _SECRET, msgspec.json.encode(variables).decode() if variables else None)


def restore(home: Home) -> None:
    os.environ.update(msgspec.json.decode(read_secrets(home).get(_SECRET, "{}"), type=dict[str, str]))
