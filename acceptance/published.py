"""A real project, as its makers published it."""

import os
import subprocess
import sys
import tarfile
from pathlib import Path


def install_source(folder: Path, name: str, version: str) -> Path:
    """Unpack its source into the folder, with a venv of its own that has pytest."""
    project = folder / f"{name}-{version}"
    pip = ["-m", "pip", "--quiet", "--disable-pip-version-check"]
    download = ["download", "--no-deps", "--no-binary", name, "--dest", folder, f"{name}=={version}"]
    subprocess.run([sys.executable, *pip, *download], check=True)
    with tarfile.open(folder / f"{project.name}.tar.gz") as sdist:
        sdist.extractall(folder, filter="data")
    subprocess.run([os.path.realpath(sys.executable), "-m", "venv", project / ".venv"], check=True)
    subprocess.run([project / ".venv/bin/python", *pip, "install", "pytest", "-e", project], check=True)
    (project / ".gitignore").write_text(".venv\n__pycache__\n*.egg-info\n")
    return project
