"""`--protect` protects what its owner meant, or says why not."""

import pytest

from longwatch.errors import Invalid
from longwatch.workspace.patterns import matching
from longwatch.workspace.protecting import as_meant
from tests.support.repositories import write

FILES = ("app.py", "cases/add.json", "shared/a b.json", "shared/code.py", "tests/test_a.py", "want.txt")
LINKS = {"linked": "shared", "tests/want": "../want.txt", "tests/top": "..", "tests/out": "/etc"}


@pytest.fixture
def folder(tmp_path):
    folder = write(tmp_path / "shop[1]", dict.fromkeys(FILES, ""))
    for link, target in LINKS.items():
        (folder / link).symlink_to(target)
    (tmp_path / "alias").symlink_to(folder)
    return folder


def protected(folder, *typed):
    patterns = as_meant(folder, typed).patterns
    assert as_meant(folder, patterns) == (patterns, ())
    return set(matching(patterns, (*FILES, *LINKS)))


@pytest.mark.parametrize(
    "typed",
    [
        *("{}/cases", "{}/cases/*.json", "{}/../alias/cases/", "../alias/cases"),
        *("/cases", "./cases", " cases/ ", "cases/.", "tests/../cases//add.json"),
    ],
)
def test_a_path_is_protected_however_it_is_spelt(folder, typed):
    assert protected(folder, typed.format(folder)) == {"cases/add.json"}


def test_links_are_protected_with_what_they_lead_to_and_no_more(folder):
    assert protected(folder, "linked/") == {"linked", "shared/a b.json", "shared/code.py"}
    assert protected(folder, "linked/*.json") == {"linked", "shared/a b.json"}
    assert protected(folder, "linked", "!shared/code.py") == {"linked", "shared/a b.json"}
    assert protected(folder, "*.json") == {"cases/add.json", "shared/a b.json"}
    assert protected(folder, "tests/") == {"tests/test_a.py", "want.txt", *LINKS} - {"linked"}


@pytest.mark.parametrize("typed", ["../cases", "{}/../other", "/usr/bin/env", " "])
def test_what_is_not_in_the_folder_is_refused(folder, typed):
    with pytest.raises(Invalid):
        as_meant(folder, [typed.format(folder)])


def test_a_pattern_that_matches_nothing_is_pointed_out(folder):
    assert as_meant(folder, ["case/", "*.py", "*.lock", "!nothing"]).unmatched == ("case/", "*.lock")
