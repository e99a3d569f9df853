"""The real installer and pip, on a checkout whose dependencies are a few tiny wheels in a folder."""

import asyncio
import fcntl
import os
import runpy
import shutil
import subprocess
import sys
import tomllib
import typing
import zipfile
from contextlib import contextmanager

import psutil
import pytest
from packaging.requirements import Requirement

from longwatch import deferred
from longwatch.errors import Code, Unavailable
from longwatch.hosts.failures import Failure
from longwatch.hosts.registry import available_hosts
from longwatch.settings import Settings
from longwatch.tasks import on_thread
from tests.support.hosts import failure_of
from tests.support.repositories import write
from tests.support.scratch import CHECKOUT

INSTALLERS = runpy.run_path(str(CHECKOUT / "scripts/lib/installers.py"))
PYPROJECT = """
[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]
[project]
name = "tiny"
version = "1"
dependencies = ["light", "heavy>=1"]
optional-dependencies.more = ["extra"]
[dependency-groups]
build = []
dev = []
[tool.longwatch.deferred]
scanner = ["heavy"]
claude = ["extra"]
"""
BACKEND = """
import os, shutil
def build_editable(folder, *_, **__):
    return os.path.basename(shutil.copy("wheels/tiny-1-py3-none-any.whl", folder))
"""
WITHOUT_THE_PARTS = """
import importlib, pkgutil, sys, longwatch
hidden = "acp claude_agent_sdk cryptography jinja2 kingfisher_sdk litestar mcp psycopg uvicorn"
sys.modules.update(dict.fromkeys(hidden.split()))
for module in pkgutil.walk_packages(longwatch.__path__, "longwatch.", onerror=lambda name: None):
    try:
        if not module.name.endswith(("_main", "__main__")):
            importlib.import_module(module.name)
    except ModuleNotFoundError:
        print(module.name)
"""
LATE = (  # each is imported only after `deferred.add`
    *("cli.commands.demo.web", "mcp.", "store.postgres", "testing.chatgpt", "web."),
    *(
        "hosts.acp.client",
        "hosts.acp.reader",
        "hosts.acp.tools",
        "hosts.claude.client",
        "hosts.claude.reader",
    ),
)


def make_wheel(folder, name, version):
    info = f"{name}-{version}.dist-info"
    files = {
        f"{name}.py": f"print('{name} {version}')\n",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,{len(text)}\n" for path, text in files.items())
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """It stands in for this process's own, with both parts still to come."""
    folder = tmp_path / "my clone"
    shutil.copytree(CHECKOUT / "scripts", folder / "scripts")
    pins = "light==1\nheavy==1\nextra==1\n"
    write(
        folder, {"pyproject.toml": PYPROJECT, "backend.py": BACKEND, "constraints.txt": pins, "src/a.py": ""}
    )
    write(folder, {".venv/deferred/scanner": "", ".venv/deferred/claude": ""})
    (folder / "wheels").mkdir()
    for name, version in (("tiny", 1), ("light", 1), ("heavy", 1), ("heavy", 2), ("extra", 1)):
        make_wheel(folder / "wheels", name, version)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", (folder / "wheels").as_uri())
    monkeypatch.setattr(deferred, "_VENV", folder / ".venv")
    return folder


@pytest.fixture
def host_name():
    return "claude"


def imported(checkout, name):
    return subprocess.run([checkout / ".venv/bin/python", "-c", f"import {name}"], capture_output=True).stdout


@contextmanager
def another_installer_at_work(checkout):
    lock = os.open(checkout, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    try:
        yield
    finally:
        os.close(lock)


def installers():
    return [child for child in psutil.Process().children() if "install.py" in " ".join(child.cmdline())]


async def an_installer_has_started():
    while not installers():
        await asyncio.sleep(0.01)


async def test_a_part_is_added_at_its_pin_after_a_failure_and_a_kill_for_two_who_ask_at_once(checkout):
    subprocess.run(
        ["sh", "-c", ". scripts/lib/install.sh; checkout=$PWD; run_installer product"],
        cwd=checkout,
        check=True,
    )
    assert [imported(checkout, name) for name in ("tiny", "light", "heavy")] == [
        b"tiny 1\n",
        b"light 1\n",
        b"",
    ]
    (site,) = checkout.glob(".venv/lib/*/site-packages")
    assert list(site.glob("__pycache__/light.*.pyc"))

    wheels = (checkout / "wheels").rename(checkout / "away")
    with pytest.raises(Unavailable, match=r"`scanner` at first use, and that failed \(pip did not find"):
        deferred.add("scanner")
    assert (checkout / ".venv/installed-product").exists()  # so other commands neither wait nor fail
    wheels.rename(checkout / "wheels")

    with zipfile.ZipFile(checkout / "wheels/heavy-1-py3-none-any.whl") as wheel:
        wheel.extractall(site)
    (site / "heavy.py").write_text("pri")  # as a killed installer leaves it
    await asyncio.gather(deferred.aadd("scanner"), on_thread(deferred.add, "scanner"))
    assert [imported(checkout, name) for name in ("heavy", "extra")] == [b"heavy 1\n", b""]
    assert (deferred.is_deferred("scanner"), deferred.is_deferred("claude")) == (False, True)


@pytest.mark.parametrize("wait", [deferred.aadd, lambda part: on_thread(deferred.add, part)])
async def test_a_stop_ends_the_wait_and_the_installer(checkout, wait):
    with another_installer_at_work(checkout):
        task = asyncio.create_task(wait("scanner"))
        await an_installer_has_started()
        task.cancel()
        await asyncio.wait([task])
        assert (task.cancelled(), installers(), deferred.is_deferred("scanner")) == (True, [], True)


def test_nothing_is_installed_from_inside_a_sandbox(checkout, monkeypatch):
    monkeypatch.setenv("LONGWATCH_PATH", os.defpath)
    with pytest.raises(Unavailable, match="outside the sandbox") as refusal:
        deferred.add("scanner")
    assert (refusal.value.code, os.listdir(checkout / ".venv")) == (Code.NOT_ADDED, ["deferred"])


async def test_a_host_that_is_to_come_takes_turns_and_a_failed_download_is_an_outage(checkout, rig):
    assert "claude" in available_hosts(Settings())
    installer = checkout / "scripts/lib/install.py"
    installer.write_text("raise SystemExit('WARNING: Retrying after connection broken\\nERROR: conflict')")
    error = await failure_of(rig.start())
    assert (error.failure, "can't reach its package index" in error.message) == (Failure.UNAVAILABLE, True)

    installer.write_text(f"import os; os.unlink({str(checkout / '.venv/deferred/claude')!r})")
    await rig.start()
    assert not deferred.is_deferred("claude")


def test_every_deferred_part_is_known_to_the_product_and_is_one_of_its_dependencies():
    pyproject = tomllib.loads((CHECKOUT / "pyproject.toml").read_text(encoding="utf-8"))
    project, parts = pyproject["project"], pyproject["tool"]["longwatch"]["deferred"]
    groups = [project["dependencies"], *project["optional-dependencies"].values()]
    assert set(parts) == set(typing.get_args(deferred.Part))
    assert set().union(*parts.values()) <= {Requirement(line).name for group in groups for line in group}


def test_only_the_modules_that_wait_for_a_part_import_it():
    """The suite's venv has every part, so nothing else would notice an import that comes too early."""
    listing = subprocess.check_output([sys.executable, "-c", WITHOUT_THE_PARTS], text=True)
    assert "longwatch.store.postgres" in listing
    assert [name for name in listing.split() if not name.removeprefix("longwatch.").startswith(LATE)] == []


def test_uv_is_given_the_index_proxy_and_certificates_that_pip_would_use():
    listing = """\
:env:.index-url='https://me:secret@near.test/simple'
download.no-binary=':all:'
global.index-url='https://far.test/simple'
global.find-links='\\n/a\\n/b'
global.cert='/global.pem'
global.constraint='/caps.txt'
global.progress-bar='off'
install.cert='/our certificates.pem'
install.proxy='http://proxy.test'
"""
    env = {"REQUESTS_CA_BUNDLE": "/other.pem", "https_proxy": "http://other.test"}
    options, variables = INSTALLERS["for_uv"](INSTALLERS["pip_settings"](listing), env)
    assert options == ["--constraint=/caps.txt"]
    assert (
        variables.items()
        >= {
            "UV_INDEX_URL": "https://me:secret@near.test/simple",
            "UV_FIND_LINKS": "/a,/b",
            "SSL_CERT_FILE": "/our certificates.pem",
            "HTTPS_PROXY": "http://proxy.test",
            "https_proxy": "http://proxy.test",
        }.items()
    )


@pytest.mark.parametrize("setting", ["no-index", "require-hashes", "keyring-provider", "one-of-next-year"])
def test_a_setting_that_uv_would_not_follow_leaves_the_work_to_pip(setting):
    assert INSTALLERS["for_uv"]({setting: "1"}, {}) is None
