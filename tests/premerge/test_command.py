import pytest

from longwatch.premerge.propose import write_proposal
from longwatch.workspace.project import read_project
from tests.support.premerge import TOKEN
from tests.support.repositories import commit, git, write


def test_a_change_goes_from_a_proposal_to_a_valid_receipt(cli, shop, scanner_ready):
    cli.cwd = write(shop, {"Makefile": "test:\n\ttrue\n", "leak": f"{TOKEN}\n"})
    assert "make test" in cli("premerge", "--init").stdout
    assert "exists" in cli("premerge", "--init", status=1).stderr
    write(shop, {"longwatch.toml": '[[check]]\nname = "unit"\nrun = "true"\n'})
    assert cli.json("premerge", "--verify", status=1)["error"]["code"] == "receipt_missing"

    report = cli.json("premerge", status=1)
    assert (report["passed"], report["error"]["code"]) == (False, "premerge_failed")
    assert [(check["name"], check["passed"]) for check in report["checks"]] == [("unit", True)]
    assert [(each["path"], each["line"], each["rule"]) for each in report["findings"]] == [
        ("leak", 1, "credential:github-pat")
    ]

    write(shop, {"leak": None})
    assert cli("premerge", "--markdown").stdout.startswith("### Premerge passed")
    verified = cli("premerge", "--verify", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "valid" in verified.stdout
    assert "asyncio" not in verified.stderr and "kingfisher" not in verified.stderr


def test_as_hooks_it_spares_the_index_and_refuses_to_push_half_a_change(cli, shop, scanner_ready):
    cli.cwd = write(
        shop, {"longwatch.toml": '[[check]]\nname = "a"\nrun = "test -z $GIT_INDEX_FILE"\n', "b": ""}
    )
    cli("premerge", env={"GIT_INDEX_FILE": str(shop / ".git/index")})
    git(shop, "add", "b")
    git(shop, "commit", "-m", "Half")
    assert cli.json("premerge", "--verify", "--committed", status=1)["error"]["code"] == "uncommitted_work"
    commit(shop)
    cli("premerge", "--verify", "--committed")


def test_wrong_usage_and_a_misspelt_key_are_refused(cli, shop):
    cli("premerge", "--verify", "--proves", "true", cwd=shop, status=2)
    write(shop, {"longwatch.toml": '[[check]]\nname = "unit"\nrun = "true"\npath = ["src"]\n'})
    assert "unknown field `path`" in cli("premerge", "--dir", shop, status=1).stderr


@pytest.mark.parametrize(
    ("files", "setup", "commands"),
    [
        ({}, None, []),
        (
            {"pyproject.toml": "[tool.ruff]", "tests/test_a.py": ""},
            None,
            ["python3 -m pytest -q", "ruff check"],
        ),
        ({"mypy.ini": "[mypy]\nfiles = src\n", "poetry.lock": ""}, "poetry install", ["poetry run mypy"]),
        (
            {"package.json": '{"scripts": {"test": "jest"}}', "package-lock.json": ""},
            "npm ci",
            ["npm run test"],
        ),
        ({"go.mod": "", "Makefile": "test:\n"}, None, ["go test ./..."]),
    ],
)
def test_the_proposal_follows_what_the_repository_has(shop, files, setup, commands):
    write_proposal(write(shop, files))
    project = read_project(shop)
    assert (project.setup, [check.run for check in project.checks]) == (setup, commands)
