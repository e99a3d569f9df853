"""Four published projects, each installed or built as its owner would have it, and a bug to put in."""

import os
import shutil
import subprocess
import sys
import tarfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tests.support.repositories import git, repository

REGISTRY, REGISTRY_PORT = "registry.test", 4873


@dataclass(frozen=True)
class Project:
    """`published` is in `source` once. The bug, the wrong fix and the right fix each stand in for it."""

    make: Callable[[Path, Path], None]  # given a folder for downloads, and the project's own
    check: str
    failure: str  # what the check prints when the tests ran and failed
    source: str
    published: str
    bug: str
    wrong: str
    right: str
    comment: str  # a line of `source` that changes nothing
    built: str  # the ignored folder that holds its environment or build
    access: tuple[str, ...] = ()
    install: str = ""  # part of the right fix
    manifests: tuple[str, ...] = ()  # what that changes


def _run(*words: str | Path, cwd: Path) -> str:
    done = subprocess.run(words, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"`{' '.join(map(str, words))}` failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def _unpack(downloads: Path, pattern: str, project: Path, *ignored: str) -> None:
    (archive,) = downloads.glob(pattern)
    with tarfile.open(archive) as files:
        files.extractall(unpacked := downloads / "unpacked", filter="data")
    (top,) = unpacked.iterdir()
    top.rename(project)
    with (project / ".gitignore").open("a") as rules:
        rules.write("\n".join(["", ".env", "*.sqlite", *ignored, ""]))


def _debian_source(downloads: Path, name: str) -> None:
    """From this machine's own mirrors, with lists of our own, since few machines keep those of sources."""
    own = downloads.parent / "apt"
    settings = {"Etc::SourceList": "sources.list", "Etc::SourceParts": "parts", "State::Lists": "lists"}
    apt = ["apt-get", "-qq", f"-oDir::Cache={own}", *(f"-oDir::{k}={own / v}" for k, v in settings.items())]
    if not own.exists():
        for folder in ("parts", "lists/partial"):
            (own / folder).mkdir(parents=True)
        line = "--format=deb-src $(REPO_URI) $(RELEASE) $(COMPONENT)"
        targets = _run("apt-get", "indextargets", "--no-release-info", line, "Created-By: Packages", cwd=own)
        (own / "sources.list").write_text("\n".join(sorted(set(targets.splitlines()))))
        # A third party's repository may have no sources. If ours are missing, the next command says so.
        subprocess.run([*apt, "update"], capture_output=True)
    _run(*apt, "source", "--download-only", name, cwd=downloads)


def _python(downloads: Path, project: Path) -> None:
    pip = ("-m", "pip", "--disable-pip-version-check")
    _run(sys.executable, *pip, "download", "--no-deps", "--no-binary=pg8000", "pg8000==1.31.5", cwd=downloads)
    _unpack(downloads, "pg8000-*.tar.gz", project, ".venv")
    _run(os.path.realpath(sys.executable), "-m", "venv", "--without-pip", ".venv", cwd=project)
    _run(sys.executable, *pip, "--python", ".venv", "install", "pytest", "pytz", "-e", ".", cwd=project)


def _npm(downloads: Path, project: Path) -> None:
    _run("npm", "pack", "concat-map@0.0.1", cwd=downloads)
    _unpack(downloads, "concat-map-*.tgz", project, "node_modules")
    _run("npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", cwd=project)
    (project / ".npmrc").write_text(f"registry=http://{REGISTRY}:{REGISTRY_PORT}\naudit=false\n")


def _cmake(downloads: Path, project: Path) -> None:
    """Its copy of the Unity test framework becomes a submodule, whose origin is then out of reach."""
    _debian_source(downloads, "cjson")
    _unpack(downloads, "cjson_*.orig.tar.*", project, "/build")
    origin = repository((project / "tests/unity").rename(downloads / "unity"), {})
    git(project, "init", "--template=", "-b", "main")
    git(project, "submodule", "add", str(origin), "tests/unity")
    shutil.rmtree(origin)
    _run("cmake", "-B", "build", cwd=project)
    _run("cmake", "--build", "build", "--target", "parse_hex4", cwd=project)


def _cargo(downloads: Path, project: Path) -> None:
    _debian_source(downloads, "rust-fnv")
    _unpack(downloads, "rust-fnv_*.orig.tar.*", project)
    _run("cargo", "test", "--offline", "--lib", cwd=project)


PROJECTS = {
    "python": Project(
        _python,
        check="PGPORT={database} pytest -q test/native/test_typeconversion.py -k test_bool_array_out",
        failure="AssertionError",
        source="src/pg8000/converters.py",
        published='return data == "t"',
        bug='return data == "true"',
        wrong='return data != "t"',
        right='return data.startswith("t")',
        comment="# mine",
        built=".venv",
        access=("--allow-port", "{database}"),
    ),
    "npm": Project(
        _npm,
        check="npm test",
        failure="not ok",
        source="index.js",
        published="else res.push(x);",
        bug="else res.unshift(x);",
        wrong="else res.push([x]);",
        right='else if (require("greeting")) res.push(x);',
        comment="// mine",
        built="node_modules",
        access=("--allow-domain", REGISTRY),
        install="npm install greeting",
        manifests=("package.json", "package-lock.json"),
    ),
    "cmake": Project(
        _cmake,
        check="cmake --build build --target parse_hex4 && ctest --test-dir build -V -R parse_hex4",
        failure=":FAIL:",
        source="cJSON.c",
        published="h = h << 4;",
        bug="h = h << 3;",
        wrong="h = h << 5;",
        right="h = h * 16;",
        comment="/* mine */",
        built="build",
    ),
    "cargo": Project(
        _cargo,
        check="cargo test --lib",
        failure="test result: FAILED",
        source="lib.rs",
        published="wrapping_mul(0x100000001b3)",
        bug="wrapping_mul(0x100000001b5)",
        wrong="wrapping_add(0x100000001b3)",
        right="wrapping_mul(1099511628211)",
        comment="// mine",
        built="target",
    ),
}


def place_of(folder: Path, name: str) -> Path:
    """Where each cell has the project. Environments and builds hold this path, so it never changes."""
    return folder / "work" / name


def original_of(folder: Path, name: str) -> Path:
    return folder / "originals" / name


def prepare_project(folder: Path, name: str) -> None:
    downloads, place, original = (
        folder / "downloads" / name,
        place_of(folder, name),
        original_of(folder, name),
    )
    for needed in (downloads, place.parent, original.parent):
        needed.mkdir(parents=True, exist_ok=True)
    project = PROJECTS[name]
    project.make(downloads, place)
    if (place / project.source).read_text().count(project.published) != 1:
        sys.exit(f"{project.source} of the {name} project no longer has `{project.published}` once")
    repository(place, {}).rename(original)
