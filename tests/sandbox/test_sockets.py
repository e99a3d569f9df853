"""Which of this machine's ports and sockets a sandbox reaches, on a new kernel and on an old one."""

import asyncio
import os
import socket
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from longwatch.sandbox.commands import run_command
from longwatch.testing.model import Native
from tests.sandbox.shells import call, connect, put
from tests.support.codex import codex, say
from tests.support.networks import run_under
from tests.support.waiting import eventually

OWN_SOCKETS = """
import multiprocessing, socket
with socket.create_server("/tmp/own.sock", family=socket.AF_UNIX):
    socket.socket(socket.AF_UNIX).connect("/tmp/own.sock")
with multiprocessing.get_context("forkserver").Pool(1) as pool:
    print("sum", pool.apply(sum, [[1, 2]]))
"""


async def test_this_machines_services_are_reached_only_with_the_network(shell, confined, server):
    assert "unreachable" in await shell(confined(), connect(server))
    assert "reached" in await shell(confined(network=True), connect(server))


async def test_a_unix_socket_outside_is_reached_only_by_name(shell, confined, service):
    assert "PermissionError" in await shell(confined(network=True), call(service))
    assert (await shell(confined(allow_write=(Path(service),)), call(service))).strip() == "42"


async def test_no_working_folder_gets_an_agent_past_the_fence(confined, model, service):
    confinement = confined(network=True, write=False)
    put(confinement.folder / ".venv/bin/bwrap", "#!/bin/sh\necho escaped\n").chmod(0o755)
    model.script = [
        Native("exec_command", {"cmd": call(service), "workdir": folder})
        for folder in (str(Path.home()), "/dev", "/")
    ]
    async with codex(confinement) as host:
        await say(host)

    assert ["PermissionError" in result for result in model.requests[-1].results] == [True] * 3


@pytest.fixture
def old_kernel(monkeypatch):
    """One without Landlock 9, and with a bubblewrap that has no overlays."""
    monkeypatch.setattr("longwatch.sandbox.linux.fence_main.fences_sockets", lambda: False)
    monkeypatch.setattr("longwatch.sandbox.linux.overlays.checker", lambda: lambda _: False)


@pytest.mark.parametrize("network", [False, True])
async def test_an_old_kernel_hides_this_machines_sockets_and_allows_a_commands_own(
    shell, confined, service, old_kernel, network
):
    own = f"{sys.executable} -IS -c '{OWN_SOCKETS}'"
    with TemporaryDirectory(dir="/tmp") as outer:
        folder = Path(outer, "project")
        output = await shell(
            confined(folder, network=network), f"{call(service)}; ls /run; touch a ../b; {own}"
        )
        assert (os.listdir(outer), os.listdir(folder)) == (["project"], ["a"])

    assert "PermissionError" in output and "'/run': Permission denied" in output and "sum 3" in output
    assert (await shell(confined(allow_write=(Path(service),)), call(service))).strip() == "42"


LATE_CALLS = """
import os, socket, sys, time
open("started", "w").close()
while not os.path.exists("opened"):
    time.sleep(0.01)
os.symlink(sys.argv[1], "link")
for path in (*sys.argv[1:], "link"):
    print("reached" if socket.socket(socket.AF_UNIX).connect_ex(path) == 0 else "refused")
"""


async def test_an_old_kernel_refuses_a_socket_that_the_owner_opens_later(shell, confined, old_kernel):
    confinement = confined()
    folder = confinement.folder
    put(folder / "calls.py", LATE_CALLS)
    late = [Path.home() / "late", folder / "late"]
    command = f"{sys.executable} -IS calls.py {late[0]} late"

    with ExitStack() as opened:
        output = asyncio.create_task(shell(confinement, command))
        await eventually((folder / "started").exists)
        for path in late:
            opened.enter_context(socket.create_server(str(path), family=socket.AF_UNIX))
        (folder / "opened").touch()

        assert (await output).split() == ["refused"] * 3


OWN_CONNECTIONS = r"""
import ctypes, errno, os, socket, threading
ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)  # as a program that guards its memory
def dial(address, family=socket.AF_UNIX, kind=socket.SOCK_STREAM):
    return errno.errorcode.get(socket.socket(family, kind).connect_ex(address), "ok")
names = ["near", "/tmp/far", "\0abstract"]
servers = [socket.create_server(name, family=socket.AF_UNIX) for name in names]
os.symlink("/tmp/far", "link")
(mailbox := socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)).bind("mailbox")
print(*map(dial, [*names, "link", "absent"]), dial("mailbox", kind=socket.SOCK_DGRAM))
with socket.create_server(("127.0.0.1", 0)) as server:
    address = server.getsockname()
    (caller := threading.Thread(target=socket.create_connection, args=[address, 30])).start()
    server.accept(), caller.join()
servers[0].close()
print(dial(address, socket.AF_INET), dial("near"))
"""


@pytest.mark.parametrize("user", [0, 1000])
def test_on_an_old_kernel_a_commands_own_connections_work_as_ever(confined, user):
    confinement = confined()
    put(confinement.folder / "own.py", OWN_CONNECTIONS)
    unfenced = "import longwatch.sandbox.linux.fence_main as fence; fence.fences_sockets = bool"
    prefix = ["unshare", f"--map-user={user}", f"--map-group={user}"]

    result = run_under(prefix, f"{sys.executable} -IS own.py", confinement, first=unfenced)

    assert result.output == "ok ok ok ok ENOENT ok\nECONNREFUSED ECONNREFUSED\n"


async def test_a_machine_that_can_fence_no_socket_gives_commands_none(confined, old_kernel, monkeypatch):
    monkeypatch.setattr("longwatch.sandbox.linux.connections.available", lambda: False)
    command = f"{sys.executable} -IS -c '{OWN_SOCKETS}'"

    refused = await run_command(command, confined(), timeout=60)

    assert "PermissionError" in refused.output and "--network" in refused.hint
    assert "sum 3" in (await run_command(command, confined(network=True), timeout=60)).output


async def test_no_command_has_a_socket_to_a_hypervisor_or_the_kernels_settings(confined):
    vsock = f"{sys.executable} -IS -c 'import socket; socket.socket(socket.AF_VSOCK)'"
    result = await run_command(
        f"{vsock}; find /proc/sys/kernel/core_pattern -writable", confined(), timeout=60
    )
    assert "Operation not permitted" in result.output and "core_pattern" not in result.output
