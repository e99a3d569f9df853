import pytest

from tests.support.repositories import git, repository


@pytest.fixture
def shop(tmp_path):
    """On a branch that has not yet left main."""
    folder = repository(
        tmp_path / "shop", {"src/a.py": "one\n", "docs/a.md": "one\n", ".gitignore": "*.log\n"}
    )
    git(folder, "checkout", "-b", "work")
    return folder
