"""A first `longwatch.toml`, from what a repository has."""

import re
from collections.abc import Iterator
from pathlib import Path

import msgspec

from longwatch.errors import Code, Conflict
from longwatch.workspace.project import PROJECT_FILE, Check
from longwatch.workspace.repository import Repository

_HEADER = """\
# Checks for `longwatch premerge`. One with `paths` runs when a matching file changed; one without, always.
# They run side by side, unless `parallel = false`.
"""
_BLANK = '\n# [[check]]\n# name = "unit"\n# run = "make test"\n# paths = ["src/**", "tests/**"]\n'
_NODE_INSTALLS = {
    "pnpm-lock.yaml": "pnpm install --frozen-lockfile",
    "yarn.lock": "yarn install",
    "package-lock.json": "npm ci",
    "package.json": "npm install --no-package-lock",
}
_PYTHON_MANAGERS = {"uv.lock": ("uv sync", "uv run "), "poetry.lock": ("poetry install", "poetry run ")}


class _Package(msgspec.Struct):
    scripts: dict[str, str] = {}


def write_proposal(folder: Path) -> Path:
    root = Repository.require(folder).root
    setup = [command for file, command in _NODE_INSTALLS.items() if (root / file).exists()][:1]
    checks = [*_python(root), *_node(root, setup[0].split()[0] if setup else "npm"), *_compiled(root)]
    setup += [command for file, (command, _) in _PYTHON_MANAGERS.items() if (root / file).exists()][:1]
    if not checks:
        targets = re.findall(r"(?m)^(test|check|lint) *:(?!=)", _read(root / "Makefile"))
        checks = [Check(target, f"make {target}", parallel=False) for target in dict.fromkeys(targets)]
    text = _HEADER + (f"\nsetup = {_toml(' && '.join(setup))}\n" if setup else "")
    for check in checks:
        text += f"\n[[check]]\nname = {_toml(check.name)}\nrun = {_toml(check.run)}\n"
        text += f"paths = [{', '.join(map(_toml, check.paths))}]\n" if check.paths else ""
        text += "" if check.parallel else "parallel = false\n"
    try:
        with (root / PROJECT_FILE).open("x") as file:
            file.write(text if checks else text + _BLANK)
    except FileExistsError:
        message = "{} exists; edit it, or move it away"
        raise Conflict(Code.ALREADY_EXISTS, message, root / PROJECT_FILE) from None
    return root / PROJECT_FILE


def _python(root: Path) -> Iterator[Check]:
    files = ("pyproject.toml", "setup.cfg", "tox.ini", "pytest.ini", "ruff.toml", "mypy.ini")
    settings = "".join(f"{name}\n{_read(root / name)}\n" for name in files if (root / name).exists())
    prefix = next((run for file, (_, run) in _PYTHON_MANAGERS.items() if (root / file).exists()), "")
    if "pytest" in settings or any(root.glob("test*/**/test_*.py")) or any(root.glob("test_*.py")):
        # `-m` finds modules at the root without an install. No paths: a test may read any file.
        yield Check("pytest", f"{prefix}python3 -m pytest -q")
    mypy = "mypy" if re.search(r"(?m)^\[(?:tool\.)?mypy\]\n(?:(?!\[).*\n)*files *=", settings) else "mypy ."
    for name, command in (("ruff", "ruff check"), ("mypy", mypy)):
        if name in settings:
            yield Check(name, prefix + command, ("*.py", "*.pyi", "*.toml", "*.ini", "*.cfg"))


def _node(root: Path, manager: str) -> Iterator[Check]:
    try:
        scripts = msgspec.json.decode(_read(root / "package.json"), type=_Package).scripts
    except msgspec.DecodeError:
        return
    for name in ("test", "lint", "typecheck"):
        if name in scripts and "no test specified" not in scripts[name]:
            yield Check(f"{manager} {name}", f"{manager} run {name}")


def _compiled(root: Path) -> Iterator[Check]:
    tools = {
        "Cargo.toml": Check("cargo", "cargo test", ("*.rs", "Cargo.*", "tests/")),
        "go.mod": Check("go", "go test ./...", ("*.go", "go.*", "testdata/")),
        "pom.xml": Check("maven", "mvn -q test", ("src/", "pom.xml")),
        "gradlew": Check("gradle", "./gradlew test", ("src/", "*.gradle*", "gradle*")),
    }
    return (check for file, check in tools.items() if (root / file).exists())


def _read(file: Path) -> str:
    return file.read_text(encoding="utf-8-sig", errors="replace") if file.is_file() else ""


def _toml(text: str) -> str:
    return msgspec.json.encode(text).decode()
