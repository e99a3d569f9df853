"""A machine where no sandbox starts is told why before any model call, with the commands that mend it."""

import shlex
import shutil
import subprocess

import pytest

from longwatch.sandbox.commands import run_command
from longwatch.sandbox.linux.obstacles import explain
from tests.support.scratch import LONGWATCH

# Each acts only inside the test's own namespaces.
TURNED_OFF = "echo 0 >/proc/sys/user/max_user_namespaces"
CONTAINER = "mount --bind /dev/null /proc/uptime && mount -t tmpfs none /run && touch /run/.containerenv"


def longwatch_where(obstacle, folder, *words):
    script = f"{obstacle} && exec {shlex.join([str(LONGWATCH), *words])}"
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script]
    done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    return done.returncode, " ".join((done.stdout + done.stderr).split())


@pytest.mark.parametrize(
    ("obstacle", "words", "cure"),
    [
        (TURNED_OFF, ["run", "Fix it", "--check", "false"], "user.max_user_namespaces=15000"),
        (TURNED_OFF, ["run", "Fix it"], "user.max_user_namespaces=15000"),
        (TURNED_OFF, ["chat", "Hello"], "user.max_user_namespaces=15000"),
        (TURNED_OFF, ["doctor"], "user.max_user_namespaces=15000"),
        (CONTAINER, ["chat", "Hello"], "podman run --security-opt unmask=ALL"),
    ],
    ids=["run", "run with no check", "chat", "doctor", "container"],
)
def test_the_cure_is_named_before_any_model_call(model, shop, obstacle, words, cure):
    status, said = longwatch_where(obstacle, shop, *words)

    assert status != 0 and cure in said and "goal edit" not in said, said
    assert model.requests == []


APPARMOR = {"proc/sys/kernel/apparmor_restrict_unprivileged_userns": "1\n"}


@pytest.mark.parametrize(
    ("files", "cures"),
    [
        (APPARMOR, ["apt install bubblewrap apparmor-profiles", "apparmor_parser -r"]),
        ({"proc/sys/kernel/osrelease": "4.4.0-19041-Microsoft\n"}, ["wsl --set-version"]),
        ({"proc/sys/kernel/unprivileged_userns_clone": "0\n"}, ["kernel.unprivileged_userns_clone=1"]),
        ({".dockerenv": ""}, ["docker run --security-opt seccomp=unconfined"]),
        ({".dockerenv": ""} | APPARMOR, ["docker run", "on the host", "unprivileged_userns=0"]),
        ({"proc/sys/kernel/osrelease": "6.6.87.2-microsoft-standard-WSL2\n"}, ["chroot"]),
    ],
    ids=["Ubuntu", "WSL 1", "Debian", "Docker", "Docker on Ubuntu", "unknown"],
)
def test_machines_that_a_test_cannot_make_are_told_apart_by_their_files(tmp_path, files, cures):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    advice = explain("bwrap: setting up uid map: Permission denied\n", tmp_path)

    assert all(cure in advice for cure in cures), advice
    assert "Can't find source path" in explain("bwrap: Can't find source path /gone\n", tmp_path)


async def test_a_bubblewrap_with_no_overlays_will_do_where_it_alone_is_allowed(
    confined, tmp_path, monkeypatch
):
    """As on Ubuntu 24.04, once it is mended."""
    scripts = {
        "bin/bwrap": 'case "$*" in *--overlay-src*) echo "bwrap: Unknown option" >&2; exit 1;; esac\n'
        f'exec {shutil.which("bwrap")} "$@"',
        "codex-resources/bwrap": 'echo "bwrap: setting up uid map: Permission denied" >&2; exit 1',
    }
    for name, script in scripts.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setattr("longwatch.sandbox.linux.bwrap.bundled_package_dir", lambda: tmp_path)

    result = await run_command("touch /tmp/new new", confined(path=f"{tmp_path}/bin:/bin"), timeout=60)

    assert result.passed, result.output
