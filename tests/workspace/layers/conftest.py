import pytest

from tests.support.repositories import repository, write
from tests.workspace.layers.bench import IGNORED, TRACKED, Bench


@pytest.fixture
def owner(tmp_path):
    return write(repository(tmp_path / "owner", TRACKED), IGNORED)


@pytest.fixture
def in_place(home, confined, owner, screens):
    return Bench(home, confined, owner)


@pytest.fixture
def on_branch(home, confined, owner, screens):
    return Bench(home, confined, owner, branch=True)
