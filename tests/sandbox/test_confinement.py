"""What a confinement promises, shown alike for a check and for an agent's own shell."""

import os
from pathlib import Path

import pytest

from longwatch.sandbox.commands import run_command
from longwatch.sandbox.confinement import Stack
from longwatch.testing.model import Native, Shell, write_codex_home
from tests.sandbox.shells import call, connect, git, put
from tests.support.codex import codex, configure, say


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
