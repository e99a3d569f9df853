"""Puts packages into a venv: with uv where that can be had, and otherwise with pip.

uv reads none of pip's settings, so they are translated for it. pip has the last word: it does the work if
one of them has no translation, or if uv fails.
"""

import ast
import csv
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path

UV = "uv==0.14.0"
PIP_INSTALL = ("install", "--quiet", "--disable-pip-version-check", "--no-user", "--no-warn-conflicts")

_UV_VARIABLES = {  # by the setting of pip's that they stand for
    "index-url": ("UV_INDEX_URL",),
    "extra-index-url": ("UV_EXTRA_INDEX_URL",),
    "find-links": ("UV_FIND_LINKS",),
    "trusted-host": ("UV_INSECURE_HOST",),
    "cert": ("SSL_CERT_FILE",),
    "client-cert": ("SSL_CLIENT_CERT",),
    "proxy": ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy"),
    "timeout": ("UV_HTTP_TIMEOUT",),
    "default-timeout": ("UV_HTTP_TIMEOUT",),
    "retries": ("UV_HTTP_RETRIES",),
}
_WITHOUT_BEARING = {  # on what is installed, and on where it comes from
    *("break-system-packages", "cache-dir", "config-file", "disable-pip-version-check", "no-cache-dir"),
    *("no-color", "no-input", "no-python-version-warning", "no-warn-script-location", "progress-bar"),
    *("quiet", "require-virtualenv", "root-user-action", "user", "verbose"),
}


class Failed(Exception):
    """pip has shown why."""


def pip_settings(listing: str) -> dict[str, str]:
    """What holds for `pip install`, from the lines of `pip config list`."""
    found = dict(line.partition("=")[::2] for line in listing.splitlines())
    return {
        name.removeprefix(section): value
        for section in ("global.", "install.", ":env:.")  # the later overrides the earlier
        for name, quoted in found.items()
        if name.startswith(section) and (value := ast.literal_eval(quoted))
    }


def for_uv(settings: Mapping[str, str], env: Mapping[str, str]) -> tuple[list[str], dict[str, str]] | None:
    """The options and variables that make uv follow pip's settings, if it can.

    An address may hold a password, so none goes on the command line.
    """
    options: list[str] = []
    # As in pip, all the indexes count alike, and the system's certificates are trusted.
    variables = {"UV_INDEX_STRATEGY": "unsafe-best-match", "UV_SYSTEM_CERTS": "true", **env}
    if bundle := env.get("REQUESTS_CA_BUNDLE") or env.get("CURL_CA_BUNDLE"):
        variables["SSL_CERT_FILE"] = bundle
    for name, value in settings.items():
        if name in _UV_VARIABLES:
            separator = "," if name == "find-links" else " "  # pip's lists may also have a line for each item
            variables |= dict.fromkeys(_UV_VARIABLES[name], separator.join(value.split()))
        elif name == "constraint":
            options += [f"--constraint={file}" for file in value.split()]
        elif name not in _WITHOUT_BEARING:
            return None
    return options, variables


def forget_half_written(venv: Path) -> None:
    """Both installers take a package that a killed one left unfinished for an installed one."""
    for info in venv.glob("lib/*/site-packages/*.dist-info"):
        try:
            rows = list(csv.reader((info / "RECORD").read_text(encoding="utf-8").splitlines()))
            files = [(info.parent / name, int(size)) for name, _, size in rows if size]
            whole = bool(files) and all(file.stat().st_size == size for file, size in files)
        except (OSError, ValueError):
            whole = False
        if not whole:
            shutil.rmtree(info)


def lends_pip() -> bool:
    """Whether this Python's own pip can work on a venv, which then needs none."""
    try:
        return tuple(map(int, metadata.version("pip").split(".")[:2])) >= (22, 3)
    except (metadata.PackageNotFoundError, ValueError):
        return False


def has_pip(venv: Path) -> bool:
    return any(venv.glob("lib/*/site-packages/pip-*.dist-info"))


class Installer:
    def __init__(self, venv: Path, scratch: Path) -> None:
        self._venv, self._python, self._scratch = venv, venv / "bin/python", scratch
        # The PYTHON* variables are meant for the caller's project.
        self._env = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
        self._env["TMPDIR"] = str(scratch)
        own = (self._python, "-Im", "pip")
        self._pip = own if has_pip(venv) else (sys.executable, "-Im", "pip", "--python", self._python)
        self._uv = self._find_uv()

    def install(self, *words: str | Path) -> None:
        """The words are those that pip and uv have in common. It compiles no bytecode."""
        if self._uv:
            command, variables = self._uv
            if self._run(*command, *words, env=variables, capture_output=True).returncode == 0:
                return
            self._uv = None
            forget_half_written(self._venv)
        if self._run(*self._pip, *PIP_INSTALL, "--no-compile", *words).returncode:
            raise Failed

    def _find_uv(self) -> tuple[list[str | Path], dict[str, str]] | None:
        listed = self._run(*self._pip, "config", "list", capture_output=True, text=True)
        translated = None if listed.returncode else for_uv(pip_settings(listed.stdout), self._env)
        if not translated or not (program := shutil.which("uv") or self._fetch_uv()):
            return None
        options, variables = translated
        # The cache goes with the scratch folder, and the venv's hard links keep what is needed of it.
        place = ["--python", self._python, "--cache-dir", self._scratch / "cache", "--link-mode=hardlink"]
        return [program, "pip", "install", *place, *options], variables

    def _fetch_uv(self) -> str | None:
        target = self._scratch / "uv"
        briefly = ("--only-binary=:all:", "--retries=0", "--no-cache-dir", "--no-compile")
        self._run(*self._pip, *PIP_INSTALL, *briefly, "--target", target, UV, capture_output=True)
        return shutil.which(target / "bin/uv")

    def _run(self, *words: str | Path, **options: object) -> subprocess.CompletedProcess[str]:
        # The child inherits the caller's lock, so that it still keeps others out if this process is killed.
        return subprocess.run(words, close_fds=False, **{"env": self._env, **options})


@contextmanager
def open_installer(venv: Path) -> Iterator[Installer]:
    """Nothing of it is kept: uv and its downloads would take more room than most parts do."""
    scratch = venv / "installing"
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(exist_ok=True)
    try:
        yield Installer(venv, scratch)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
