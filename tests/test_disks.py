"""A full disk is known from what git says of it, since the room may be back by the time that we look."""

import pytest

from longwatch.disks import tells_of_full_disk


@pytest.mark.parametrize(
    ("said", "is_full"),
    [
        ("fatal: unable to write loose object file: No space left on device", True),
        ("fatal: sha1 file '.git/index.lock' write error. Out of diskspace", True),
        ("fatal: Unable to write new index file", True),
        ("error: Unable to write index.", True),
        ("fatal: cannot update ref 'refs/heads/a': couldn't write '.git/refs/heads/a.lock'", True),
        ("fatal: unable to write loose object file: Permission denied", False),
    ],
)
def test_git_tells_of_it_in_several_ways(said, is_full):
    assert tells_of_full_disk(said) == is_full
