"""The way that macOS takes. `codex sandbox` reads the same rules on Linux, which is as far as a test gets."""

import os
from pathlib import Path

from longwatch.sandbox import macos
from longwatch.sandbox.commands import run_command
from longwatch.sandbox.layout import Hidden
from longwatch.sandbox.plan import plan


async def test_codex_takes_a_layouts_rules(confined, home, tmp_path, monkeypatch):
    monkeypatch.setattr("longwatch.sandbox.start.ways", macos.ways)
    home.secrets.write_text("private")

    result = await run_command(f"touch new ../outside; cat {home.secrets}; echo ran", confined(), timeout=60)

    assert "ran" in result.output and "private" not in result.output
    assert os.listdir(confined().folder) == ["new"] and not (tmp_path / "outside").exists()


def test_the_rules_deny_a_credential_that_is_not_saved_yet(confined):
    way = macos.Seatbelt(confined())
    layout = plan(confined(), way.means(()), keep_caches=False)

    assert Hidden(Path.home() / ".netrc") in layout.mounts and not (Path.home() / ".netrc").exists()
