import pytest

from tests.support.repositories import repository


@pytest.fixture
def project(tmp_path):
    return repository(tmp_path / "project", {"answer.txt": "41\n"})
