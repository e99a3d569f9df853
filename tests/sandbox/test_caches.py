"""The owner's caches can be read, seem writable, and never change."""

import asyncio
import shutil
from pathlib import Path

import pytest

from longwatch.sandbox.commands import run_command
from tests.support.waiting import eventually

BROWSER = '"${XDG_CACHE_HOME:-$HOME/.cache}/ms-playwright/chromium"'
CACHED = (".cache/ms-playwright/chromium", ".npm/package", ".cargo/registry/crate", ".m2/repository/jar")
SECRETS = (
    ".cache/huggingface/token",
    ".cargo/credentials.toml",
    ".m2/settings.xml",
    ".gradle/gradle.properties",
)


@pytest.fixture(autouse=True)
def owners_files():
    files = dict.fromkeys(CACHED, "cached\n") | dict.fromkeys(SECRETS, "private\n")
    for name, text in files.items():
        (Path.home() / name).parent.mkdir(parents=True, exist_ok=True)
        (Path.home() / name).write_text(text)
    return files


async def output(command, confinement, **options):
    return (await run_command(command, confinement, timeout=60, **options)).output


async def test_caches_are_lent_without_their_credentials_and_stay_unchanged(confined, owners_files):
    cached, secrets = " ".join(CACHED), " ".join(SECRETS)
    read = f'cd; cat {BROWSER} "$npm_config_cache/package" {cached}; cat {secrets}'
    write = f"for file in {cached} {secrets}; do echo changed >$file; done; cat {cached}; rm -r .cache/*"

    said = await output(f"{read}; {write}", confined(), keep_caches=True)

    assert (said.count("cached\n"), said.count("No such file"), said.count("changed\n")) == (6, 4, 4)
    assert {name: (Path.home() / name).read_text() for name in owners_files} == owners_files
    assert "private" not in said + await output(f"cd; rm {secrets}; cat {secrets}", confined())


async def test_a_guest_is_lent_nothing(confined):
    said = await output(f"cat {BROWSER}; cd {Path.home()}; cat {' '.join(CACHED)}", confined(guest=True))
    assert "cached" not in said and said.count("No such file") == 5


async def test_a_check_sees_what_its_turn_cached_and_adds_nothing(confined, home, tmp_path):
    folder = confined().folder
    wait = "touch began; until test -e go; do sleep 0.02; done"
    script = f"echo early >~/.cache/early; {wait}; echo late >~/.cache/late"
    turn = asyncio.create_task(output(script, confined(), keep_caches=True))
    await eventually((folder / "began").exists)

    for keep in (False, True):  # a second writer must not spoil the first one's layer
        assert (
            await output("cat ~/.cache/early; touch ~/.cache/new", confined(), keep_caches=keep) == "early\n"
        )
    (folder / "go").touch()

    assert await turn == ""
    assert (await output("ls ~/.cache", confined())).split() == [
        "early",
        "huggingface",
        "late",
        "ms-playwright",
    ]
    for other in (confined(scratch=home.scratch("theirs")), confined(tmp_path / "other")):
        assert "early" not in await output("ls ~/.cache", other)
    shutil.rmtree(confined().scratch)


async def test_no_command_can_turn_a_layer_on_the_owners_files(confined, home):
    layers = confined().scratch / "layers"
    await output(f"rm -r {layers}; mv {layers} $TMPDIR; ln -sfT ~ {layers}", confined(), keep_caches=True)
    assert not layers.is_symlink() and list(layers.iterdir())

    old = confined(scratch=home.scratch("old"))
    (old.scratch / "layers").symlink_to(Path.home())
    assert "holds a link" in await output("true", old)


async def test_without_overlays_the_hint_names_a_flag_that_works(confined, monkeypatch):
    monkeypatch.setattr("longwatch.sandbox.linux.overlays.checker", lambda: lambda _: False)
    cache = Path.home() / ".cache"

    result = await run_command(f'touch "$XDG_CACHE_HOME/new" && cat {BROWSER}', confined(), timeout=60)

    assert f"--allow-write {cache}" in result.hint and not (cache / "new").exists()
    said = await output(f"cat {BROWSER} ~/{SECRETS[0]}", confined(allow_write=(cache,)))
    assert "cached" in said and "private" not in said


async def test_a_link_left_in_a_lent_cache_sends_no_later_mount_elsewhere(confined, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (granted := Path.home() / ".cache/tool/out").mkdir(parents=True)
    leaving = f"rm -r ~/.cache/tool && ln -s /oldroot{outside} ~/.cache/tool"
    assert (await run_command(leaving, confined(), timeout=60, keep_caches=True)).passed

    assert (await run_command("true", confined(allow_write=(granted,)), timeout=60)).passed
    assert not any(outside.iterdir())
