"""longwatch works when installed far from its checkout. Dependencies are borrowed, so pip is offline."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.scratch import CHECKOUT

PROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text(encoding="utf-8"))


def run(*words, **options):
    result = subprocess.run(words, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def pip(*words):
    run(sys.executable, "-m", "pip", *words, "--no-index", "--no-deps", "--no-build-isolation")


def needed_by(requirements):
    """The installed distributions that these requirements bring, directly or not."""
    seen, waiting = set(), [Requirement(line) for line in requirements]
    while waiting:
        requirement = waiting.pop()
        for extra in ("", *requirement.extras):
            if (key := (canonicalize_name(requirement.name), extra)) not in seen:
                seen.add(key)
                below = map(Requirement, metadata.requires(requirement.name) or [])
                waiting += [r for r in below if not r.marker or r.marker.evaluate({"extra": extra})]
    return {name for name, _ in seen}


def venv_with_declared_dependencies(folder):
    """No extra and no development tool is in it, so an undeclared import fails as it would for a user."""
    venv.create(folder, symlinks=True)
    site = Path(sysconfig.get_path("purelib", vars={"base": folder}))
    distributions = map(metadata.distribution, needed_by(PROJECT["project"]["dependencies"]))
    for name in {file.parts[0] for each in distributions for file in each.files} - {"..", "__pycache__"}:
        (site / name).symlink_to(Path(sysconfig.get_path("purelib"), name))
    return folder / "bin"


@pytest.fixture
def repository(tmp_path):
    """What a commit of the checkout's present files would hold."""
    folder = tmp_path / "repository"
    names = run("git", "-c", "safe.directory=*", "ls-files", "-zco", "--exclude-standard", cwd=CHECKOUT)
    for name in names.split("\0"):
        if (CHECKOUT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, folder / name)
    run("sh", "-c", "git init && git add . && git commit -m Release", cwd=folder)
    return folder


def wheel(repository):
    pip("wheel", repository, "--wheel-dir", repository / "dist")
    return next((repository / "dist").glob("*.whl"))


def git_url(repository):
    return f"git+{repository.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_demo_runs_when_installed_outside_the_checkout(source, repository, tmp_path):
    programs = venv_with_declared_dependencies(tmp_path / "venv")
    pip("install", source(repository), "--ignore-installed", "--prefix", programs.parent)
    shutil.rmtree(repository)

    # The command's first line names the Python that ran pip, so this venv's is named instead.
    options = {"cwd": tmp_path, "env": os.environ | {"PATH": os.defpath}}
    origin = run(programs / "python", "-c", "import longwatch; print(longwatch.__file__)", **options)
    assert origin.startswith(str(programs.parent))
    goal = json.loads(run(programs / "python", programs / "longwatch", "demo", "--json", **options))
    assert (goal["state"], goal["outcome"]) == ("done", "verified")


def test_every_dependency_is_pinned_and_no_index_is_named():
    lines = (CHECKOUT / "constraints.txt").read_text(encoding="utf-8").splitlines()
    pins = [Requirement(line) for line in lines if not line.startswith("#")]  # an option does not parse
    groups = [*PROJECT["project"]["optional-dependencies"].values(), *PROJECT["dependency-groups"].values()]
    needed = needed_by(PROJECT["project"]["dependencies"] + [line for group in groups for line in group])
    pinned = {canonicalize_name(pin.name) for pin in pins if str(pin.specifier).startswith("==")}
    assert needed - pinned == set()
