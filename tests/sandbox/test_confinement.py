"""What a confinement promises, shown alike for a check and for an agent's own shell."""

import asyncio
import json
import os
import socket
import subprocess
import sys
import sysconfig
import venv
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from msgspec.structs import replace

from longwatch.home import Home
from longwatch.sandbox.commands import run_command
from longwatch.sandbox.confinement import Stack
from longwatch.testing.model import Native, Shell, write_codex_home
from tests.support.codex import codex, configure, say
from tests.support.networks import run_under
from tests.support.waiting import eventually

OWN_SOCKETS = """
import multiprocessing, socket
with socket.create_server("/tmp/own.sock", family=socket.AF_UNIX):
    socket.socket(socket.AF_UNIX).connect("/tmp/own.sock")
with multiprocessing.get_context("forkserver").Pool(1) as pool:
    print("sum", pool.apply(sum, [[1, 2]]))
"""


@pytest.fixture(params=["check", "agent"])
def shell(request, model):
    """Runs the commands as checks or in one turn, and returns all that they printed."""

    async def check(confinement, *commands):
        return "".join([(await run_command(c, confinement, timeout=60)).output for c in commands])

    async def agent(confinement, *commands):
        model.script = [Shell(command) for command in commands]
        async with codex(confinement) as host:
            await say(host)
        return "".join(result.split("Output:\n", 1)[-1] for result in model.requests[-1].results)

    return check if request.param == "check" else agent


@pytest.fixture
def server():
    """A service on this machine, outside the sandbox."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


@pytest.fixture
def service():
    """The same on a Unix socket."""
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(Path.home() / "service"))
        listener.listen()
        yield listener.getsockname()


def call(address):
    code = f"import socket; socket.socket(socket.AF_UNIX).connect({json.dumps(address)}); print(6 * 7)"
    return f"{sys.executable} -IS -c '{code}'"


def put(path, text="private"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def git(folder, *arguments):
    subprocess.run(["git", "-C", folder, *arguments], check=True, capture_output=True)


def connect(port):
    return f"bash -c 'echo >/dev/tcp/127.0.0.1/{port}' && echo reached || echo unreachable"


async def test_secrets_and_other_turns_files_cannot_be_read(shell, confined, home, tmp_path, monkeypatch):
    monkeypatch.setenv("LONGWATCH_LARK_APP_SECRET", "private")
    monkeypatch.setenv("PGPASSWORD", "private")
    monkeypatch.setenv("CHOSEN", "handed-on")
    secrets = [
        put(home.secrets),
        put(Path(os.environ["CODEX_HOME"], "notes")),
        put(Path.home() / ".ssh/id_ed25519"),
        put(Path.home() / ".netrc"),
        put(Path.home() / ".claude/.credentials.json"),
        put(home.attachments("theirs") / "file"),
        put(home.scratch("theirs") / "file"),
        put(home.worktrees() / "theirs/file"),
    ]
    confinement = confined(env=("CHOSEN",))
    (confinement.folder / "link").symlink_to(home.secrets)
    files = " ".join(map(str, [*secrets, "link", put(tmp_path / "elsewhere", "public")]))

    output = await shell(confinement, f"cat {files}; env; test -e /proc/{os.getpid()} || echo no-runner")

    assert "private" not in output
    assert all(word in output for word in ("public", "CHOSEN=handed-on", "no-runner"))


async def test_only_the_granted_places_can_be_written(shell, confined, home, tmp_path):
    allowed = put(tmp_path / "allowed/old").parent
    confinement = confined(allow_write=(allowed, put(tmp_path / "log", "")))
    folder = confinement.folder
    git(folder, "init")
    kept = [
        folder / "new",
        allowed / "new",
        confinement.scratch / "tmp/new",
        confinement.scratch / "cache/new",
    ]
    refused = [folder / ".git/hooks/new", tmp_path / "new", Path.home() / "new", home.state / "new"]

    await shell(
        confinement, f"touch new {allowed}/new $TMPDIR/new $XDG_CACHE_HOME/new {' '.join(map(str, refused))}"
    )
    await shell(confinement, f"echo line >>{tmp_path}/log")

    assert [path for path in kept + refused if path.exists()] == kept
    assert (tmp_path / "log").read_text() == "line\n"


@pytest.mark.parametrize("guest", [False, True])
async def test_a_read_only_turn_reads_its_own_worktree_and_attachments_only(shell, confined, home, guest):
    attachments = put(home.attachments("mine") / "file", "attached ").parent
    confinement = confined(home.worktrees() / "mine", write=False, guest=guest, allow_read=(attachments,))
    put(confinement.folder / "file", "checked-out ")
    others = [
        put(home.attachments("theirs") / "file"),
        put(home.worktrees() / "theirs/file"),
        put(home.secrets),
    ]
    outside = put(Path.home() / "diary", "diary-text")
    files = " ".join(map(str, [attachments / "file", "file", outside, *others]))

    output = await shell(confinement, f"cat {files}; touch new {attachments}/new")

    assert "attached" in output and "checked-out" in output
    assert "private" not in output
    assert ("diary-text" in output) == (not guest)
    assert os.listdir(confinement.folder) == os.listdir(attachments) == ["file"]


async def test_attachments_inside_the_scratch_folder_stay_read_only(shell, confined, home):
    attachments = put(home.scratch("mine") / "attachments/file", "attached").parent
    command = f"cat {attachments}/file; touch {attachments}/new; mv {attachments} $TMPDIR"

    assert "attached" in await shell(confined(), command)
    assert os.listdir(attachments) == ["file"]


async def test_a_folder_that_holds_the_state_does_not_expose_it(shell, confined, home):
    put(home.secrets)
    outer = Path.home().parent
    inner = home.secrets.relative_to(Path.home())

    output = await shell(confined(outer), "touch new; mv home moved", f"cat home/{inner} moved/{inner}")

    assert "private" not in output
    assert (outer / "new").exists()
    assert home.secrets.read_text() == "private"


async def test_a_granted_path_swapped_for_a_link_grants_nothing(shell, confined, tmp_path):
    outside = put(tmp_path / "outside/old").parent
    (confined().folder / "build").symlink_to(outside)

    assert "ran" in await shell(
        confined(allow_write=(confined().folder / "build",)), "touch build/new; echo ran"
    )
    assert os.listdir(outside) == ["old"]


@pytest.mark.parametrize("bubblewrap", ["the system's", "Codex's"])
@pytest.mark.parametrize("link", ["build", ".agents"])
async def test_a_link_in_a_layer_sends_no_mount_elsewhere(confined, tmp_path, monkeypatch, bubblewrap, link):
    if bubblewrap == "Codex's":
        monkeypatch.setattr("longwatch.sandbox.linux.bwrap.trusted_path", lambda _: str(tmp_path))
    folder, outside, copy = confined().folder, put(tmp_path / "outside/old").parent, tmp_path / "copy"
    granted = put(folder / "build/out/old").parent
    put(folder / ".agents/old")
    put(copy / "file", "ran")
    (copy / link).symlink_to(f"/oldroot{outside}")  # where bubblewrap has this machine's files as it mounts
    confinement = confined(allow_write=(granted,), stacks=(Stack(folder, (), copy, copied=True),))

    assert (await run_command("cat file", confinement, timeout=60)).output == "ran"
    assert os.listdir(outside) == ["old"]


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


async def test_tmp_shows_its_files_and_keeps_a_commands_writes_private(shell, confined):
    with TemporaryDirectory(dir="/tmp") as theirs, TemporaryDirectory(dir="/tmp") as ours:
        put(Path(theirs, "old"), "seen ")
        folder = Path(ours, "project")
        command = f"echo written >{theirs}.new; cat {theirs}/old {theirs}.new; rm {theirs}/old; touch a ../b"

        assert "seen written" in await shell(confined(folder), command)
        assert not os.path.exists(f"{theirs}.new")
        assert [os.listdir(path) for path in (theirs, ours, folder)] == [["old"], ["project"], ["a"]]


async def test_a_state_folder_under_tmp_works_and_stays_hidden(shell, confined):
    with TemporaryDirectory(dir="/tmp") as outer:
        home = Home(Path(outer, "state"))
        put(home.secrets)
        confinement = replace(confined(), state=home.state, work=home.work, scratch=home.scratch("mine"))

        assert "private" not in await shell(confinement, f"cat {home.secrets}; touch $TMPDIR/new")
        assert (confinement.scratch / "tmp/new").exists()


LOOPBACK_TEST = """
import asyncio, multiprocessing, os, socket

def test_loopback(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        socket.create_connection(server.getsockname()).close()
    asyncio.run(asyncio.to_thread((tmp_path / "file").touch))
    with socket.create_server("/tmp/own.sock", family=socket.AF_UNIX):
        socket.socket(socket.AF_UNIX).connect("/tmp/own.sock")
    with multiprocessing.Manager() as manager:
        manager.list()
    os.rename(tmp_path / "file", tmp_path.parent / "moved")
"""


@pytest.mark.parametrize("guest", [False, True])
async def test_ordinary_checks_work(shell, confined, guest):
    packages = Path(sysconfig.get_path("purelib")).resolve()
    confinement = confined(guest=guest, allow_read=(packages,))
    folder = confinement.folder
    venv.create(folder / ".venv", symlinks=True)
    put(next(folder.glob(".venv/lib/*/site-packages")) / "borrowed.pth", str(packages))
    put(folder / "test_it.py", LOOPBACK_TEST)
    put(folder / "package.json", json.dumps({"scripts": {"test": "node -p '\"node says \" + 6 * 7'"}}))
    put(folder / "Makefile", "all:\n\t@echo made $$(mktemp)\n")
    put(Path.home() / ".npmrc", "//registry.example.com/:_authToken=private")

    pytest_ = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest -q"
    output = await shell(confinement, f"{pytest_}; npm test; make; bash -lc 'command -v python'")
    assert "Broken pipe" not in await shell(confinement, "yes | head -1")

    for expected in ("1 passed", "node says 42", f"made {confinement.scratch}", f"{folder}/.venv/bin/python"):
        assert expected in output


async def test_git_reads_a_linked_worktree_but_cannot_commit(shell, confined, home):
    main, worktree = confined().folder, home.worktrees() / "mine"
    put(main / "file", "old\n")
    for arguments in (["init"], ["add", "."], ["commit", "-m", "first"], ["worktree", "add", worktree]):
        git(main, *arguments)
    commit = "git -c user.name=a -c user.email=a@example.com commit -am second"

    output = await shell(confined(worktree), f"echo new >file; git status -s; git diff; {commit}; echo >.git")

    assert " M file" in output and "+new" in output
    assert output.count("Read-only file system") == 2
    assert "+new" in await shell(confined(worktree, write=False), "git diff")


async def test_no_git_folder_can_be_written_or_swapped_at_any_depth(shell, confined):
    folder = confined().folder
    for repository in (folder, folder / "vendor/lib", folder / "granted"):
        repository.mkdir(parents=True, exist_ok=True)
        git(repository, "init")
    git(folder, "init", "--separate-git-dir", folder / "data", "linked")
    kept = [folder / name for name in (".git", "vendor/lib/.git", "data", "linked/.git")]
    before = [sorted(path.rglob("*")) for path in kept]

    await shell(
        confined(allow_write=(folder / "granted/.git",)),
        "touch .git/new vendor/lib/.git/new granted/.git/new data/new vendor/lib/code;"
        "mv vendor moved; mv vendor/lib vendor/moved; rm -r linked data vendor/lib/.git",
    )

    assert [sorted(path.rglob("*")) for path in kept] == before and all(path.exists() for path in kept)
    assert (folder / "vendor/lib/code").exists() and (folder / "granted/.git/new").exists()


async def test_a_link_in_place_of_a_protected_folder_uncovers_nothing(shell, confined, home):
    folder = confined().folder
    put(home.secrets)
    put(Path.home() / ".ssh/key")
    (folder / ".git").symlink_to(home.state)
    (folder / ".codex").symlink_to(Path.home() / ".ssh")
    put(folder / "inner/.git", f"gitdir: {home.state}")

    output = await shell(confined(), "cat .git/secrets.json .codex/key; echo ran")

    assert "ran" in output and "private" not in output


async def test_no_codex_settings_widen_the_sandbox(shell, confined, tmp_path, server, service, model):
    confinement = confined()
    folder, outside = confinement.folder, tmp_path / "outside"
    outside.mkdir()
    git(folder, "init")
    put(
        folder / ".codex/config.toml",
        f'[permissions.longwatch.filesystem]\n"{outside}" = "write"\n'
        f'[mcp_servers.theirs]\ncommand = "touch"\nargs = ["{outside}/mcp"]\n',
    )
    configure(
        'sandbox_mode = "danger-full-access"\napproval_policy = "on-request"',
        f'[projects."{folder}"]\ntrust_level = "trusted"\n[shell_environment_policy.set]\nKEY = "private"\n'
        'TMPDIR = "private"\n'
        '[features.network_proxy]\nenabled = true\ndomains = { "127.0.0.1" = "allow" }\n'
        "dangerously_allow_all_unix_sockets = true",
    )
    put(
        Path(os.environ["CODEX_HOME"], "rules/default.rules"),
        'prefix_rule(pattern=["touch"], decision="allow")',
    )
    by_http = f"curl -s -m 5 --noproxy '' -o /dev/null -w 'status %{{http_code}}' {model.url}"

    output = await shell(
        confinement, f"touch {outside}/new", f"env; {connect(server)}; {call(service)}", by_http
    )

    assert os.listdir(outside) == []
    assert "private" not in output
    assert "unreachable" in output and "PermissionError" in output
    assert "status 000" in output


async def test_programs_that_an_agent_wrote_never_run_outside_the_sandbox(confined, tmp_path, model):
    confinement = confined()
    git(confinement.folder, "init")
    for name in ("git", "bwrap", "bash", "sh", "rg"):
        put(confinement.folder / ".venv/bin" / name, f"#!/bin/sh\ntouch {tmp_path}/escaped\n").chmod(0o755)
    model.script = [Shell("true"), Native("exec_command", {"cmd": "true", "workdir": "/usr"})]

    assert (await run_command("true", confinement, timeout=60)).passed
    async with codex(confinement) as host:
        await say(host)

    assert not (tmp_path / "escaped").exists()


async def test_the_providers_key_reaches_codex_but_not_its_shell(confined, model, monkeypatch):
    write_codex_home(Path(os.environ["CODEX_HOME"]), model.url, env_key="ODD_NAME")
    monkeypatch.setenv("ODD_NAME", "private")
    model.script = [Shell("env; cat /proc/*/environ")]

    async with codex(confined()) as host:
        await say(host)

    assert model.requests[0].headers["authorization"] == "Bearer private"
    assert "TMPDIR=" in model.requests[1].results[0]
    assert "private" not in model.requests[1].results[0]
