"""The options that choose an agent and its access, which goals, conversations and workspaces all take.

What a request says beats what is stored, which beats the settings.
"""

import os
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from longwatch.core.base.domains import require_domain, require_port
from longwatch.core.base.model import Access, Agent
from longwatch.home import Home
from longwatch.settings import Program, Settings
from longwatch.text import require_text

S = TypeVar("S", bound=Struct)


class AgentOptions(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What is left out stays as it is. The lists add to what is stored.

    `network: false` first takes back the stored domains and ports.
    """

    host: str | None = None
    model: str | None = None
    provider: str | None = None
    network: bool | None = None
    allow_write: tuple[str, ...] = ()
    env: tuple[str, ...] = ()
    allow_domain: tuple[str, ...] = ()
    allow_port: tuple[int, ...] = ()


def with_given(base: S, **values: object) -> S:
    """A copy with the values that are not None."""
    return replace(base, **{name: value for name, value in values.items() if value is not None})


def with_defaults(settings: Settings, agent: Agent) -> Agent:
    """Fill in the model and provider that config.toml names for the agent's host."""
    program = {"codex": settings.codex, "claude": settings.claude}.get(agent.host, Program())
    return Agent(agent.host, agent.model or program.model, agent.provider or program.provider)


def choose_agent(settings: Settings, base: Agent, options: AgentOptions) -> Agent:
    """Apply the options to `base`. A new host starts afresh, since another's model means nothing to it."""
    host, model, provider = options.host or base.host, options.model, options.provider
    if not (options.host or model or provider):
        return base
    base = base if host == base.host else Agent(host)
    return with_defaults(settings, Agent(host, model or base.model, provider or base.provider))


def choose_access(base: Access, options: AgentOptions) -> Access:
    paths = (
        os.path.realpath(os.path.expanduser(require_text("writable path", path)))
        for path in options.allow_write
    )
    if options.network is False:
        base = replace(base, allow_domain=(), allow_port=())
    return with_given(
        base,
        network=options.network,
        allow_write=tuple(dict.fromkeys((*base.allow_write, *paths))),
        env=tuple(dict.fromkeys((*base.env, *options.env))),
        allow_domain=tuple(dict.fromkeys((*base.allow_domain, *map(require_domain, options.allow_domain)))),
        allow_port=tuple(dict.fromkeys((*base.allow_port, *map(_grantable, options.allow_port)))),
    )


def _grantable(port: int) -> int:
    from longwatch.sandbox.network.ports import require_grantable  # few commands name a port

    require_grantable(Home.open(), require_port(port))
    return port
