"""The options that choose an agent and its access, which goals, conversations and workspaces all take.

What a request says beats what is stored, which beats the settings.
"""

import os
from collections.abc import Iterable
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from longwatch.core.base.domains import require_domain, require_port
from longwatch.core.base.values import Access, Agent
from longwatch.errors import Code, Invalid, Misused
from longwatch.home import Home
from longwatch.settings import Program, Settings
from longwatch.text import one_line, require_text
from longwatch.texts import Phrase

S = TypeVar("S", bound=Struct)


class AgentOptions(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What is left out stays as it is. The lists add to what is stored.

    `network: false` first takes back the stored domains and ports, and `take_back` the paths and variables.
    """

    agent: str | None = None  # one that config.toml names
    host: str | None = None
    model: str | None = None
    provider: str | None = None
    effort: str | None = None
    network: bool | None = None
    allow_write: tuple[str, ...] = ()
    env: tuple[str, ...] = ()
    allow_domain: tuple[str, ...] = ()
    allow_port: tuple[int, ...] = ()
    take_back: bool = False


def with_given(base: S, **values: object) -> S:
    """A copy with the values that are not None."""
    return replace(base, **{name: value for name, value in values.items() if value is not None})


def with_defaults(settings: Settings, agent: Agent) -> Agent:
    """Fill in the model, provider and effort that config.toml names for the agent's host."""
    program = {"codex": settings.codex, "claude": settings.claude}.get(agent.host, Program())
    return replace(
        agent,
        model=agent.model or program.model,
        provider=agent.provider or program.provider,
        effort=agent.effort or program.effort,
    )


def find_agent(settings: Settings, name: str) -> Agent:
    """The agent that config.toml gives this name, or else the host of that name."""
    if named := settings.agents.get(name):
        return Agent(named.host or settings.host, named.model, named.provider, named.effort, name)
    hosts = ["codex", "claude", *(f"acp:{each}" for each in settings.acp)]
    if name in hosts:
        return Agent(name)
    names = ", ".join([*settings.agents, *hosts])
    remedy = Phrase("choose one of {}, or add a table [agents.NAME] to config.toml", names)
    raise Invalid(Code.BAD_AGENT, "no agent is named '{}'; {}", one_line(name, 64), remedy)


def as_configured(settings: Settings, stored: Agent) -> Agent:
    """A workspace's agent, as config.toml has it now. A machine that lacks its table uses the stored copy."""
    named = stored.name is not None and stored.name in settings.agents
    return with_defaults(settings, find_agent(settings, stored.label) if named else stored)


def choose_agent(settings: Settings, base: Agent, options: AgentOptions) -> Agent:
    """Apply the options to `base`. A new host starts afresh, since another's model means nothing to it.

    An empty value takes back what is stored, as when a page's field is emptied.
    """
    details = {name: getattr(options, name) for name in ("model", "provider", "effort")}
    given = {name: value for name, value in details.items() if value}
    emptied = {name: None for name, value in details.items() if value == ""}
    if options.agent:
        named = find_agent(settings, options.agent)
        if options.host and options.host != named.host:
            message = "the agent {} runs on {}; name either an agent or a host"
            raise Misused(Code.BAD_AGENT, message, named.label, named.host)
        return with_defaults(settings, _altered(named, given))
    if options.host and options.host != base.host:
        base = Agent(options.host)
    elif options.agent == "":
        base = replace(base, name=None)
    elif not (options.host or given or emptied):
        return base
    return with_defaults(settings, _altered(base, given | emptied))


def _altered(agent: Agent, details: dict[str, str | None]) -> Agent:
    """An agent that differs from its table in config.toml no longer goes by that name."""
    altered = replace(agent, **details)
    return agent if altered == agent else replace(altered, name=None)


def choose_fallback(settings: Settings, names: Iterable[str]) -> tuple[Agent, ...]:
    return tuple(dict.fromkeys(with_defaults(settings, find_agent(settings, name)) for name in names))


def choose_access(base: Access, options: AgentOptions) -> Access:
    paths = (
        os.path.realpath(os.path.expanduser(require_text("writable path", path)))
        for path in options.allow_write
    )
    if options.network is False:
        base = replace(base, allow_domain=(), allow_port=())
    if options.take_back:
        base = replace(base, allow_write=(), env=())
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
