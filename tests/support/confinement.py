"""A project folder, and confinements for it."""

import os
import resource
from contextlib import contextmanager

import pytest

from longwatch.sandbox.confinement import Confinement
from longwatch.sandbox.environment import search_path


@pytest.fixture
def confined(home, tmp_path):
    """Makes the confinement of an owner's goal in `tmp_path / "project"`, with any fields replaced."""

    def make(folder=tmp_path / "project", **fields):
        folder.mkdir(parents=True, exist_ok=True)
        path = search_path(folder, os.environ["PATH"])
        defaults = {"scratch": home.scratch("mine"), "path": path, "write": True}
        return Confinement(folder=folder, state=home.state, work=home.work, **defaults | fields)

    return make


@contextmanager
def no_files_left():
    """This process can open nothing more."""
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
