"""What `doctor` looks at. Each part is tried for real, and only the `live` ones call a model."""

import asyncio
import re
import shlex
import shutil
import subprocess
from collections.abc import Callable, Iterator
from functools import partial
from typing import Literal

from msgspec import Struct

from longwatch import deferred
from longwatch.channels.adapters import secrets_of
from longwatch.cli.commands.doctor import channels, github
from longwatch.cli.session import Session
from longwatch.core.base.values import Access, Agent
from longwatch.core.channels import grants
from longwatch.core.dispatch import runners
from longwatch.errors import Code, LongwatchError, Unavailable
from longwatch.hosts.protocol import Launch
from longwatch.hosts.registry import create_host, host_names, problem
from longwatch.operations.agent_options import with_defaults
from longwatch.operations.confining import confine
from longwatch.sandbox.commands import run_command
from longwatch.sandbox.confinement import Confinement
from longwatch.text import one_line

_GIT = (2, 38)  # for `merge-tree --write-tree`
_LOW_DISK = 200 * 2**20


class Finding(Struct, frozen=True):
    name: str
    level: Literal["ok", "note", "problem"]
    detail: str


def diagnose(session: Session, host: str | None = None, live: bool = False) -> Iterator[Finding]:
    settings = _try("settings", lambda: f"the default host is {session.settings.host}")
    yield from (settings, _try("git", _git), _try("disk", lambda: _disk(session)))
    if settings.level != "ok":
        return
    chosen = host or session.settings.host
    yield (store := _try("store", lambda: _store(session)))
    yield (sandbox := _try("sandbox", lambda: asyncio.run(_sandbox(session, chosen))))
    yield (started := _try(chosen, lambda: asyncio.run(_host(session, chosen))))
    for other in host_names(session.settings):
        if other != chosen:
            missing = problem(other, session.settings)
            yield Finding(other, "note" if missing else "ok", missing or _readiness(other))
    if store.level != "ok":
        return
    for name, good, detail in channels.diagnose(session.home, session.store):
        yield Finding(name, "ok" if good else "problem", detail)
    yield from (Finding("github", *each) for each in github.diagnose(session))
    if live:
        if sandbox.level == started.level == "ok":
            yield from _live_host(session, chosen)
        yield from _live_channels(session)


def _readiness(host: str) -> str:
    to_come = host == "claude" and deferred.is_deferred("claude")
    return "will be installed at its first use" if to_come else "installed"


def _live_host(session: Session, host: str) -> Iterator[Finding]:
    from longwatch.cli.commands.doctor.live_check import try_goal, try_stop

    network = _needs_network(host)
    yield (goal := _try("live goal", lambda: asyncio.run(try_goal(session, host, network))))
    if goal.level == "ok":
        yield _try("live stop", lambda: asyncio.run(try_stop(session, host, network)))


def _live_channels(session: Session) -> Iterator[Finding]:
    for app in session.store.read(grants.list_apps):
        if secrets := secrets_of(session.home, app):  # the lack of them is reported already
            yield _try(f"live {app.kind.name}", partial(channels.try_sending, app, secrets))


def _try(name: str, look: Callable[[], str]) -> Finding:
    try:
        return Finding(name, "ok", look())
    except LongwatchError as error:
        return Finding(name, "problem", error.message)


def _git() -> str:
    said = (
        subprocess.run(["git", "version"], capture_output=True, text=True).stdout
        if shutil.which("git")
        else ""
    )
    if tuple(map(int, re.findall(r"\d+", said)[:2])) < _GIT:
        raise Unavailable(
            Code.GIT, f"{said.strip() or 'git is missing'}; install git {_GIT[0]}.{_GIT[1]} or later"
        )
    return said.strip()


def _disk(session: Session) -> str:
    free = shutil.disk_usage(session.home.state).free
    if free < _LOW_DISK:
        raise Unavailable(
            Code.DISK_FULL, f"only {free // 2**20} MB is free for {session.home.state}; free some"
        )
    return f"{free / 2**30:.0f} GB free for {session.home.state}"


def _store(session: Session) -> str:
    serving = sum(runner.serving for runner in session.store.read(runners.list_runners))
    return f"{session.store.backend.name}, with {serving or 'no'} `serve` on it"


def _needs_network(host: str) -> bool:
    return host.startswith("acp:")


def _confinement(session: Session, host: str) -> Confinement:
    access = Access(network=_needs_network(host))
    return confine(
        session.home, "doctor", session.home.scratch("doctor"), "/usr/bin:/bin", access, write=True
    )


async def _sandbox(session: Session, host: str) -> str:
    machine = shlex.quote(str(session.home.state / "machine"))
    result = await run_command(
        f"echo {session.home.machine} && ! readlink {machine}", _confinement(session, host), timeout=30
    )
    if not result.passed:
        raise Unavailable(
            Code.SANDBOX,
            result.hint
            or f"it does not work ({one_line(result.output, 300)}); see docs/reference/sandbox-support.md",
        )
    return "commands run, and can't read longwatch's state"


async def _host(session: Session, name: str) -> str:
    agent = with_defaults(session.settings, Agent(name))
    launch = Launch(
        host=name, model=agent.model, provider=agent.provider, confinement=_confinement(session, name)
    )
    host = create_host(launch, session.settings)
    try:
        started = await host.start()
    finally:
        await host.close()
    if started.login_problem:
        raise started.login_problem
    model = f" with {started.model}" if started.model else ""
    provider = f" via {started.provider}" if started.provider else ""
    return f"starts{model}{provider}"
