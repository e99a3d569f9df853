import msgspec
import pytest

from longwatch.errors import Invalid
from longwatch.workspace.patterns import matching, touched_tests
from longwatch.workspace.project import Check, Project, read_project
from longwatch.workspace.snapshots import FileChange
from tests.support.repositories import repository, write

PATHS = ["a.py", "src/a.py", "src/deep/line\nbreak.py", "tests/test_a.py", "#notes"]


@pytest.mark.parametrize(
    ("globs", "expected"),
    [
        (["src/**"], PATHS[1:3]),
        (["src"], PATHS[1:3]),
        (["*.py", "!tests/**"], PATHS[:3]),
        (["./a.py"], ["a.py"]),
        (["#notes"], ["#notes"]),
        (["{src,tests}/*.{js,py}"], ["src/a.py", "tests/test_a.py"]),
        ([], []),
    ],
)
def test_globs_read_like_gitignore(globs, expected):
    assert matching(globs, PATHS) == expected


@pytest.mark.parametrize(
    ("path", "status", "touched"),
    [
        ("tests/test_a.py", "added", False),
        ("src/latest.py", "modified", False),
        ("tests/data.json", "modified", True),
        ("pkg/a_test.go", "deleted", True),
        ("web/cart.spec.ts", "modified", True),
        ("src/CartTest.java", "modified", True),
        ("deep/conftest.py", "added", True),
        ("x-1.dist-info/entry_points.txt", "added", True),
        ("__mocks__/lodash.js", "added", True),
        ("CTestCustom.cmake", "added", True),
        ("package.json", "modified", True),
        (".gitignore", "added", True),
    ],
)
def test_changes_that_could_hollow_out_a_check_are_pointed_out(path, status, touched):
    assert bool(touched_tests([FileChange(path, status)])) == touched


@pytest.mark.parametrize("name", ["Longwatch.toml", ".longwatch.toml", "longwatch.toml.txt"])
def test_a_misnamed_project_file_is_not_taken_for_none(tmp_path, name):
    with pytest.raises(Invalid, match="rename it"):
        read_project(write(tmp_path, {name: ""}))


def test_the_project_is_read_from_the_repositorys_root_as_people_save_it(tmp_path):
    assert read_project(tmp_path) == Project()
    text = '\ufeffsetup = "npm ci"\r\n[[check]]\r\nname = "unit"\r\nrun = "pytest"\r\npaths = ["src/**"]\r\n'
    project = read_project(repository(tmp_path, {"longwatch.toml": text, "app/a": ""}) / "app")
    assert project == Project("npm ci", checks=(Check("unit", "pytest", ("src/**",)),))
    assert msgspec.json.decode(msgspec.json.encode(project), type=Project) == project


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[[check]]\nname = "a"\nrun = "b"\npath = ["c"]', "unknown field `path`"),
        ('[[checks]]\nname = "a"', "unknown field `checks`"),
        ('[[check]]\nname = "a"\nrun = " "', r"check\[0\].run"),
        ('[[check]]\nname = "a"\nrun = "b"\npaths = []', r"check\[0\].paths"),
        ('[[check]]\nname = "a"\nrun = "b"\ntimeout = "soon"', "not a duration"),
        ('[[check]]\nname = "a"\nrun = "b"\n' * 2, "same name"),
        ('[scan.patterns]\nticket = "("', "not a regular expression"),
    ],
)
def test_a_mistake_in_the_project_file_is_named(tmp_path, text, cause):
    with pytest.raises(Invalid, match=cause):
        read_project(write(tmp_path, {"longwatch.toml": text}))
