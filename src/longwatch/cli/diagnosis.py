"""What `doctor` looks at. Each part is tried for real, and none calls a model."""

import asyncio
import re
import shlex
import shutil
import subprocess
from collections.abc import Callable, Iterator
from typing import Literal

from msgspec import Struct

from longwatch.cli.session import Session
from longwatch.core import runners
from longwatch.core.model import Access, Agent
from longwatch.errors import LongwatchError, Unavailable
from longwatch.hosts.protocol import Launch
from longwatch.hosts.registry import create_host, problem
from longwatch.runner.intake import choose_agent
from longwatch.runner.site import confine
from longwatch.sandbox.commands import run_command
from longwatch.sandbox.confinement import Confinement
from longwatch.text import one_line

_GIT = (2, 38)  # for `merge-tree --write-tree`
_LOW_DISK = 200 * 2**20


class Finding(Struct, frozen=True):
    name: str
    level: Literal["ok", "note", "problem"]
    detail: str


def diagnose(session: Session) -> Iterator[Finding]:
    settings = _try("settings", lambda: f"the default host is {session.settings.host}")
    yield from (settings, _try("git", _git), _try("disk", lambda: _disk(session)))
    if settings.level != "ok":
        return
    store = _try("store", lambda: _store(session))
    yield from (store, _try("sandbox", lambda: asyncio.run(_sandbox(session))))
    default = session.settings.host
    yield _try(default, lambda: asyncio.run(_host(session)))
    for host in ("codex", "claude", *(f"acp:{name}" for name in session.settings.acp)):
        if host != default:
            missing = problem(host, session.settings)
            yield Finding(host, "note" if missing else "ok", missing or "installed")
    if store.level == "ok":
        from longwatch.lark.health import diagnose as diagnose_lark

        for good, detail in diagnose_lark(session.home, session.store):
            yield Finding("lark", "ok" if good else "problem", detail)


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
            "git", f"{said.strip() or 'git is missing'}; install git {_GIT[0]}.{_GIT[1]} or later"
        )
    return said.strip()


def _disk(session: Session) -> str:
    free = shutil.disk_usage(session.home.state).free
    if free < _LOW_DISK:
        raise Unavailable("disk_full", f"only {free // 2**20} MB is free for {session.home.state}; free some")
    return f"{free / 2**30:.0f} GB free for {session.home.state}"


def _store(session: Session) -> str:
    serving = sum(runner.serving for runner in session.store.read(runners.list_runners))
    return f"{session.store.backend.name}, with {serving} `serve` registered"


def _confinement(session: Session) -> Confinement:
    access = Access(network=session.settings.host.startswith("acp:"))
    return confine(
        session.home, "doctor", session.home.scratch("doctor"), "/usr/bin:/bin", access, write=True
    )


async def _sandbox(session: Session) -> str:
    machine = shlex.quote(str(session.home.state / "machine"))
    result = await run_command(
        f"echo {session.home.machine} && ! readlink {machine}", _confinement(session), timeout=30
    )
    if not result.passed:
        raise Unavailable(
            "sandbox",
            result.hint or f"it does not work ({one_line(result.output, 300)}); see docs/security.md",
        )
    return "commands run, and can't read longwatch's state"


async def _host(session: Session) -> str:
    agent = choose_agent(session.settings, Agent(session.settings.host), None, None, None)
    launch = Launch(
        host=agent.host, model=agent.model, provider=agent.provider, confinement=_confinement(session)
    )
    host = create_host(launch, session.settings)
    try:
        started = await host.start()
    finally:
        await host.close()
    return " ".join(
        filter(
            None,
            [
                "starts",
                started.model and f"with {started.model}",
                started.provider and f"via {started.provider}",
            ],
        )
    )
