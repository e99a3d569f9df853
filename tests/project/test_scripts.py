"""The launcher, in a checkout whose installer and command only report how they were called."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.support.scratch import CHECKOUT

INSTALLER = """
import pathlib, sys
checkout = pathlib.Path(__file__).parents[2]
print("installing", sys.stdin.read())
(checkout / ".venv/checkout").unlink(missing_ok=True)
(checkout / ".venv/checkout").symlink_to(checkout)
(checkout / ".venv/installed-product").touch()
"""
COMMAND = """
import json, os, sys
print(json.dumps([sys.argv[1:], sys.stdin.read(), os.getcwd(), os.environ["PATH"], sys.dont_write_bytecode]))
"""


@pytest.fixture
def checkout(tmp_path):
    folder = tmp_path / "my clone"
    shutil.copytree(CHECKOUT / "scripts", folder / "scripts")
    (folder / "scripts/lib/install.py").write_text(INSTALLER)
    (folder / ".venv/bin").mkdir(parents=True)
    (folder / ".venv/bin/python").symlink_to(sys.executable)
    (folder / ".venv/bin/longwatch").write_text(COMMAND)
    for name in ("constraints.txt", "pyproject.toml"):
        (folder / name).touch()
        os.utime(folder / name, (0, 0))
    return folder


def installs(checkout):
    result = subprocess.run(checkout / "scripts/longwatch", input=b"", capture_output=True, check=True)
    return b"installing" in result.stderr


def test_the_first_run_through_a_link_keeps_the_callers_words_streams_folder_and_path(checkout, tmp_path):
    (tmp_path / "link").symlink_to("my clone/scripts/longwatch")
    words = ["run", "two  words", "", "*", "$HOME"]
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    printed = subprocess.check_output(["./link", *words], input=b"typed", cwd=tmp_path, env=env)
    assert json.loads(printed) == [words, "typed", str(tmp_path), os.environ["PATH"], False]


@pytest.mark.parametrize("name", ["constraints.txt", "pyproject.toml"])
def test_it_installs_once_and_again_when_the_pins_change(checkout, name):
    assert [installs(checkout), installs(checkout)] == [True, False]
    (checkout / name).write_text("changed")
    assert installs(checkout)


def test_a_copied_checkout_does_not_run_the_originals_code(checkout, tmp_path):
    installs(checkout)
    assert installs(shutil.copytree(checkout, tmp_path / "copy", symlinks=True))


def test_a_failed_installation_runs_no_command(checkout):
    (checkout / "scripts/lib/install.py").write_text("raise SystemExit('no network')")
    result = subprocess.run(checkout / "scripts/longwatch", input=b"", capture_output=True)
    assert (result.returncode, result.stdout, result.stderr) == (1, b"", b"no network\n")
