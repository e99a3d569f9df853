"""A credential that the owner saves while a sandbox lives is as hidden as one that was there before."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from msgspec.structs import replace

from longwatch.sandbox.commands import run_command
from longwatch.sandbox.plan import plan
from longwatch.sandbox.start import Program, start_sandbox

REPLACED = (".git-credentials", ".docker/config.json", ".claude.json", ".cargo/credentials.toml")
NEW = (".netrc", ".aws/sso/cache/token.json", ".config/gh/hosts.yml", ".cache/huggingface/token")
ORDINARY = (".gitconfig", ".config/tool/settings", "notes/old")


def save(name, text):
    """As programs do: beside the file, and then over it."""
    (path := Path.home() / name).parent.mkdir(parents=True, exist_ok=True)
    (fresh := path.with_name("fresh")).write_text(f"{text} {name}\n")
    fresh.replace(path)


@pytest.fixture(params=["new", "no fence for sockets", "no Landlock", "home in /tmp", "homes not listed"])
def machine(request, monkeypatch, tmp_path):
    """Gives the folder for a project on it."""
    if request.param in ("no fence for sockets", "no Landlock"):
        fence = "fences_sockets" if "sockets" in request.param else "_version"
        monkeypatch.setattr(f"longwatch.sandbox.linux.fence_main.{fence}", lambda: False)
    with TemporaryDirectory(dir="/tmp" if request.param == "home in /tmp" else tmp_path) as homes:
        if "home" in request.param:
            Path(homes, "mine").mkdir()
            monkeypatch.setenv("HOME", f"{homes}/mine")
        if request.param == "homes not listed":
            os.chmod(homes, 0o311)
            access = os.access  # root can list it, but only outside the sandbox
            monkeypatch.setattr(os, "access", lambda at, *how: str(at) != homes and access(at, *how))
        yield Path.home() / "project"
        os.chmod(homes, 0o700)


async def test_a_credential_saved_or_replaced_during_a_turn_stays_hidden(confined, machine):
    for name in (*REPLACED, *ORDINARY, ".cache/pip/wheel"):
        save(name, "before")
    own = "mkdir ~/.cache/own && echo own > ~/.cache/own/file && cat ~/.cache/own/file"
    (Path.home() / "link").symlink_to("notes")
    script = f'read go; cd; cat "$@"; touch new 2>/dev/null && echo wrote; {own}'
    program = Program(command=["sh", "-c", script, "sh", *REPLACED, *NEW, *ORDINARY, "link/new"])

    async with await start_sandbox(program, confined(machine)) as keeper:
        for name in (*REPLACED, *NEW, "notes/new"):
            save(name, "later")
        keeper.stdin.write(b"\n")
        read = (await keeper.stdout.read()).decode().splitlines()

    assert read == [*(f"before {name}" for name in ORDINARY), "later notes/new", "own"]


async def test_a_crowded_home_without_landlock_shows_its_tools_and_no_later_credential(confined, monkeypatch):
    monkeypatch.setattr("longwatch.sandbox.linux.fence_main._version", lambda: 0)
    monkeypatch.setattr("longwatch.sandbox.plan._MOST_ENTRIES", 20)
    for name in (".gitconfig", "tools/bin/note", *(f"{n}/photo" for n in range(30)), "0.txt"):
        save(name, "before")
    confinement = replace(confined(), path=f"{Path.home()}/tools/bin:/usr/bin:/bin")
    program = Program(command=["sh", "-c", "read go; cd; cat .netrc .gitconfig tools/bin/note"])

    async with await start_sandbox(program, confinement) as keeper:
        save(".netrc", "later")
        keeper.stdin.write(b"\n")
        assert await keeper.stdout.read() == b"before .gitconfig\nbefore tools/bin/note\n"


async def test_a_credential_saved_as_the_sandbox_starts_is_hidden_unless_it_was_granted(
    confined, monkeypatch
):
    def plan_and_save(*arguments, **options):
        layout = plan(*arguments, **options)
        save(".netrc", "later")
        return layout

    monkeypatch.setattr("longwatch.sandbox.start.plan", plan_and_save)
    save(".pgpass", "before")
    confinement = confined(allow_write=(Path.home() / ".pgpass",))

    result = await run_command("cat ~/.netrc ~/.pgpass 2>/dev/null", confinement, timeout=60)

    assert result.output == "before .pgpass\n"


async def test_a_cache_that_the_owner_makes_between_turns_is_lent_without_its_credential(confined):
    save(".cache/pip/wheel", "before")
    assert (await run_command("ls ~/.cache", confined(), timeout=60)).output == "pip\n"
    save(".cache/huggingface/token", "later")
    save(".cache/huggingface/model", "later")

    assert (await run_command("ls ~/.cache/huggingface", confined(), timeout=60)).output == "model\n"
