"""An allowed port appears on the sandbox's loopback, unless it is longwatch's or the store's."""

import asyncio
import os
import socket

import psutil
import pytest

from longwatch.errors import Forbidden
from longwatch.hosts.acp.tools import ToolServer
from longwatch.hosts.codex.bridge import Bridge
from longwatch.sandbox.commands import run_command
from longwatch.sandbox.network.ports import program_on, require_grantable, reserve
from longwatch.sandbox.start import Program, start_sandbox
from longwatch.secrets import write_secret
from tests.support.networks import Site
from tests.support.postgres import free_port


@pytest.fixture
def site():
    # The default queue of 128 overflows under the 200 connections that are carried at once.
    with Site(socket.create_server(("127.0.0.1", 0), backlog=socket.SOMAXCONN)) as site:
        yield site


async def test_only_the_allowed_port_is_reached_and_nothing_is_left_open(confined, postgres, site):
    confinement = confined(ports=(postgres.port,))
    await run_command("true", confinement, timeout=60)
    before = len(os.listdir("/proc/self/fd")), asyncio.all_tasks()
    ask = f"psql {postgres.url()} -Atc \"select length(repeat('x', 7))\""
    by_name = ask.replace("127.0.0.1", "localhost")
    script = f"{ask}; {by_name}; env | grep -ci proxy; curl -sS localhost:{site.port}"

    result = await run_command(script, confinement, timeout=60)

    assert result.output.startswith("7\n7\n0\n") and site.heard == []
    assert f"--allow-port {site.port} " in result.hint
    assert (len(os.listdir("/proc/self/fd")), asyncio.all_tasks()) == before


async def test_more_connections_than_are_carried_at_once_all_get_their_answer(confined, site):
    at_once = "-Z --parallel-immediate --parallel-max 250 -H Connection:close"
    script = f"curl -s {at_once} 'localhost:{site.port}/[1-300]'"
    result = await run_command(script, confined(ports=(site.port,)), timeout=60)
    assert result.output.count("you asked for") == 300


async def test_a_sandbox_ends_with_its_connections_open(confined, site):
    hold = f"exec 3<>/dev/tcp/127.0.0.1/{site.port}; printf 'GET / HTTP/1.1\\r\\n\\r\\n' >&3; cat <&3"
    before = asyncio.all_tasks()
    async with await start_sandbox(
        Program(command=["bash", "-c", hold]), confined(ports=(site.port,))
    ) as keeper:
        assert b"200" in await keeper.stdout.readline()
    assert asyncio.all_tasks() == before


def test_a_port_below_1024_is_reached_too(world, confined):
    world.site(world.near, 80)
    assert world.run("curl -sS localhost/low", confined(ports=(80,))).output == "you asked for /low\n"


@pytest.mark.parametrize("taker", ["longwatch", "store"])
async def test_a_port_is_shut_once_longwatch_or_its_store_has_it(confined, home, site, taker):
    fetch = f"while read line; do curl -s localhost:{site.port}/$line || echo shut; done"
    async with await start_sandbox(
        Program(command=["sh", "-c", fetch]), confined(ports=(site.port,))
    ) as keeper:
        keeper.stdin.write(b"early\n")
        assert await keeper.stdout.readline() == b"you asked for /early\n"
        if taker == "store":
            write_secret(home, "database_url", f"postgresql://localhost:{site.port}/longwatch")
        with reserve(site.port if taker == "longwatch" else free_port()):
            keeper.stdin.write(b"late\n")
            assert await keeper.stdout.readline() == b"shut\n"
    assert len(site.heard) == 1


async def test_the_hosts_bridges_are_longwatchs_own_while_they_listen(confined, home):
    bridge, tools = await Bridge.open(confined()), ToolServer((), None, None)
    ports = [
        int(bridge.registration["execServerUrl"].rpartition(":")[2]),
        int((await tools.start())["args"][-1]),
    ]
    for port, server in zip(ports, (bridge, tools), strict=True):
        with pytest.raises(Forbidden, match="longwatch's own"):
            require_grantable(home, port)
        await server.close()
        require_grantable(home, port)


@pytest.mark.parametrize(
    ("url", "variables", "refused"),
    [
        ("postgresql:///longwatch", {}, [5432]),
        ("postgresql:///longwatch?host=/run/postgresql", {"PGPORT": "6000"}, [6000]),
        ("postgresql://127.0.0.1:6000,localhost:6001/longwatch", {}, [6000, 6001]),
    ],
)
def test_the_stores_port_is_known_however_it_is_named(home, url, variables, refused):
    os.environ.update(variables, LONGWATCH_DATABASE_URL=url)
    for port in {5432, 6000, 6001} - set(refused):
        require_grantable(home, port)
    for port in refused:
        with pytest.raises(Forbidden, match="store"):
            require_grantable(home, port)


def test_the_program_on_a_port_is_named(site):
    assert program_on(site.port) == f"{psutil.Process().name()} (pid {os.getpid()})"
    assert program_on(free_port()) is None
