"""`longwatch service`, with a stand-in for systemctl: no test may start a real unit."""

import os
import plistlib
import shlex
import subprocess
from pathlib import Path

import pytest
from codex_cli_bin import bundled_codex_path

from longwatch.cli.commands.service.managers import Launchd
from longwatch.testing.model import write_codex_home

ODD = 'My Apps 100%/"bin"'


@pytest.fixture
def shell(tmp_path, monkeypatch):
    """A folder with an awkward name, first on PATH. Its systemctl notes what it is asked."""
    folder = tmp_path / ODD
    folder.mkdir(parents=True)
    (folder / "systemctl").write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/asked\n')
    (folder / "systemctl").chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    return folder


def setting(unit, name):
    lines = (line.partition("=") for line in unit.read_text().splitlines())
    return [word for key, _, value in lines if key == name for word in shlex.split(value.replace("%%", "%"))]


def test_the_unit_is_valid_and_its_service_finds_the_agent_and_key_that_the_shell_had(
    cli, chats, model, home, shell, tmp_path, monkeypatch
):
    (shell / "my-codex").write_text(f'#!/bin/sh\nexec {bundled_codex_path()} "$@"\n')
    (shell / "my-codex").chmod(0o755)
    home.config.write_text('codex.binary = "my-codex"\n')
    write_codex_home(Path(os.environ["CODEX_HOME"]), model.url, env_key="MY_KEY")

    installed = cli.json("service", "install", "--port", 0, "--env", "MY_KEY", env={"MY_KEY": "hush-hush"})

    unit = Path(installed["file"])
    verify = ["systemd-analyze", "verify", "--man=no", "--generators=no", "--recursive-errors=no", unit]
    verdict = subprocess.run(verify, capture_output=True, text=True)
    assert (verdict.returncode, verdict.stderr) == (0, "")
    assert "hush-hush" not in unit.read_text()
    assert installed["started"]
    assert "--user enable longwatch.service\n--user restart" in (tmp_path / "asked").read_text()
    variables = dict(word.split("=", 1) for word in setting(unit, "Environment"))
    assert variables["PATH"] == os.environ["PATH"]
    (tmp_path / "project").mkdir()
    turn = chats.send(chats.start(dir=str(tmp_path / "project")), "hello")
    bare = variables | {"HOME": os.environ["HOME"]}
    with subprocess.Popen(setting(unit, "ExecStart"), env=bare, cwd="/", stdout=subprocess.PIPE) as service:
        try:
            assert chats.ended(turn).text == "echo hello"
        finally:
            service.terminate()
    assert service.returncode == 0
    assert model.requests[0].headers["authorization"] == "Bearer hush-hush"


def test_uninstalling_stops_it_and_forgets_its_variables(cli, home, shell, tmp_path):
    unit = Path(cli.json("service", "install", "--no-start", env={"OPENAI_API_KEY": "hush-hush"})["file"])
    assert "hush-hush" in home.secrets.read_text()
    assert not (tmp_path / "asked").exists()

    assert cli.json("service", "uninstall")["removed"]

    assert not unit.exists()
    assert "--user disable --now longwatch.service" in (tmp_path / "asked").read_text()
    assert "hush-hush" not in home.secrets.read_text()
    assert not cli.json("service", "uninstall")["removed"]


def test_a_manager_that_refuses_is_quoted_with_the_next_step(cli, shell):
    (shell / "systemctl").write_text("#!/bin/sh\necho Failed to connect to bus >&2; exit 1\n")

    said = cli("service", "install").stdout

    assert "not started: systemctl said: Failed to connect to bus" in said
    assert "systemctl --user enable --now longwatch" in said


def test_the_launchd_agent_keeps_the_path_whole(home, shell):
    manager = Launchd()

    manager.write(home, ["--port=1"])

    agent = plistlib.loads(manager.file.read_bytes())
    assert agent["EnvironmentVariables"]["PATH"].startswith(f"{shell}:")
    assert agent["ProgramArguments"][-3:] == ["serve", "--installed", "--port=1"]


def test_an_address_that_could_never_work_is_refused_before_a_unit_is_written(cli, shell):
    for mistake in ("0.0.0.0:8080", "http://localhost", "[::1]"):
        assert "without a port" in cli("service", "install", "--listen", mistake, status=2).stderr
    assert not list(Path.home().rglob("longwatch.service"))

    unit = Path(cli.json("service", "install", "--listen", "::1")["file"])

    assert "--listen=::1" in setting(unit, "ExecStart")
