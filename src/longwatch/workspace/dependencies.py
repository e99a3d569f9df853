"""Whether a change touches a project's dependencies, and the command that installs them."""

import json
import posixpath
import re
import shlex
from collections.abc import Callable, Iterable
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

Read = Callable[[str], bytes | None]  # a file's content in one version of the project, if it has the file

_NODE = {
    "pnpm-lock.yaml": "pnpm install",
    "yarn.lock": "yarn install",
    "bun.lock": "bun install",
    "bun.lockb": "bun install",
    "npm-shrinkwrap.json": "npm install",
    "package-lock.json": "npm install",
}
_PYTHON = {"uv.lock": "uv sync --inexact", "poetry.lock": "poetry install", "pdm.lock": "pdm sync"}
_PIP = "python -m pip install"
_PYTHON_MANIFESTS = ("pyproject.toml", "setup.cfg", "setup.py")
# For each manifest: the lock files that may go with it, and what installs it where there is none.
_MANIFESTS = {
    "package.json": (_NODE, "npm install"),
    **dict.fromkeys(_PYTHON_MANIFESTS, (_PYTHON, "{pip} -e .")),
    "Pipfile": ({"Pipfile.lock": "pipenv sync --dev"}, "pipenv install --dev"),
    "Cargo.toml": ({"Cargo.lock": "cargo fetch"}, "cargo fetch"),
    "go.mod": ({"go.sum": "go mod download"}, "go mod download"),
    "Gemfile": ({"Gemfile.lock": "bundle install"}, "bundle install"),
    "composer.json": ({"composer.lock": "composer install"}, "composer install"),
}
_LOCKS = {name: command for locks, _ in _MANIFESTS.values() for name, command in locks.items()}


def is_manifest(path: str) -> bool:
    """Whether it says what to install, as a lock file does too."""
    return (name := posixpath.basename(path)) in _LOCKS or name in _MANIFESTS or _is_list(path)


def _is_list(path: str) -> bool:
    name = posixpath.basename(path)
    return fnmatchcase(name, "*requirements*.txt") or fnmatchcase(f"/{path}", "*/requirements/*.txt")


def pip_of(project: Path) -> str:
    """The command that installs into its `.venv`. One that uv made has no pip."""
    settings = project / ".venv/pyvenv.cfg"
    with suppress(OSError):
        by_uv = settings.is_file() and re.search(rb"(?m)^uv *=", settings.read_bytes())
        if by_uv and not (project / ".venv/bin/pip").exists():
            return "uv pip install"
    return _PIP


def install_command(changed: Iterable[str], before: Read, after: Read, pip: str = _PIP) -> str | None:
    """What to run in the project's folder after this change. None if it leaves the dependencies alone."""
    steps = dict.fromkeys(filter(None, (_step(path, before, after, pip) for path in sorted(changed))))
    commands = [f"(cd {shlex.quote('./' + folder)} && {run})" if folder else run for folder, run in steps]
    return " && ".join(commands) or None


def _step(path: str, before: Read, after: Read, pip: str) -> tuple[str, str] | None:
    folder, name = posixpath.split(path)
    if not is_manifest(path) or (content := after(path)) is None:
        return None
    if _is_list(path):
        return "", f"{pip} -r {shlex.quote(path)}"
    if name in _LOCKS:
        return folder, _LOCKS[name]
    (old, had), (new, has) = _declared(name, before(path) or b""), _declared(name, content)
    if (old, had) == (new, has):
        return None
    locks, plain = _MANIFESTS[name]
    above = folder.split("/") if folder else []
    # A workspace's members share the lock file at its root.
    for root in ("/".join(above[:depth]) for depth in range(len(above), -1, -1)):
        for lock, command in locks.items():
            if after(posixpath.join(root, lock)) is not None:
                if lock == "uv.lock" and (options := {f"--{kind}={group}" for kind, group, _ in has - had}):
                    return folder, f"{command} {shlex.join(sorted(options))}"
                return root, command
    plain = plain.format(pip=pip)
    if added := {package for *_, package in has - had}:  # installing the project would leave these out
        return folder, f"{pip if old == new else plain} {shlex.join(sorted(added))}"
    return folder, plain


def _declared(name: str, content: bytes) -> tuple[object, set[tuple[str, str, str]]]:
    """The part of a manifest that is about dependencies, since the rest changes far more often.

    Python's extras and groups come apart from the others.
    """
    import tomllib  # 10 ms that most commands never need

    from longwatch.workspace.requirements import as_pyproject, take_optional

    with suppress(ValueError, RecursionError):
        if name in _PYTHON_MANIFESTS:
            optional = take_optional(pyproject := as_pyproject(name, content))
            return _about_dependencies(pyproject), optional
        if name.endswith(".json"):
            return _about_dependencies(json.loads(content or b"{}")), set()
        if name.endswith(".toml"):
            return _about_dependencies(tomllib.loads(content.decode())), set()
    return content, set()


def _about_dependencies(table: object) -> dict[str, object]:
    found: dict[str, object] = {}
    for key, value in table.items() if isinstance(table, dict) else ():
        wanted = "dependenc" in key.lower() or key in ("require", "require-dev", "overrides", "resolutions")
        if value := value if wanted else _about_dependencies(value):
            found[key] = value
    return found
