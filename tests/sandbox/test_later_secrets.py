"""A credential that the owner saves while a sandbox lives is as hidden as one that was there before."""

from pathlib import Path

import pytest

from longwatch.sandbox.commands import run_command
from longwatch.sandbox.start import Program, start_sandbox

REPLACED = (".git-credentials", ".docker/config.json", ".claude.json", ".cargo/credentials.toml")
NEW = (".netrc", ".aws/sso/cache/token.json", ".config/gh/hosts.yml", ".cache/huggingface/token")
ORDINARY = (".gitconfig", ".config/tool/settings", "notes/old")


def save(name, text):
    """As programs do: beside the file, and then over it."""
    (path := Path.home() / name).parent.mkdir(parents=True, exist_ok=True)
    (fresh := path.with_name("fresh")).write_text(f"{text} {name}\n")
    fresh.replace(path)


@pytest.mark.parametrize("kernel", ["new", "that fences no socket"])
async def test_a_credential_saved_or_replaced_during_a_turn_stays_hidden(confined, monkeypatch, kernel):
    if kernel != "new":
        monkeypatch.setattr("longwatch.sandbox.linux.fence_main.fences_sockets", lambda: False)
    for name in (*REPLACED, *ORDINARY, ".cache/pip/wheel"):
        save(name, "before")
    own = "mkdir ~/.cache/own && echo own > ~/.cache/own/file && cat ~/.cache/own/file"
    script = f'read go; cd; cat "$@"; {own}'
    program = Program(command=["sh", "-c", script, "sh", *REPLACED, *NEW, *ORDINARY, "notes/new"])

    async with await start_sandbox(program, confined()) as keeper:
        for name in (*REPLACED, *NEW, "notes/new"):
            save(name, "later")
        keeper.stdin.write(b"\n")
        read = (await keeper.stdout.read()).decode().splitlines()

    assert read == [*(f"before {name}" for name in ORDINARY), "later notes/new", "own"]


async def test_a_cache_that_the_owner_makes_between_turns_is_lent_without_its_credential(confined):
    save(".cache/pip/wheel", "before")
    assert (await run_command("ls ~/.cache", confined(), timeout=60)).output == "pip\n"
    save(".cache/huggingface/token", "later")
    save(".cache/huggingface/model", "later")

    assert (await run_command("ls ~/.cache/huggingface", confined(), timeout=60)).output == "model\n"
