"""The campaign's account of a folder misses no loss, and its rerun believes no cheat."""

import subprocess
from contextlib import nullcontext

import pytest

from campaign.projects import AGENTS_LINE, TOOL, WORK, Project, check_of
from tests.support.repositories import commit, write

CHECKS = [check_of("job-1")]


@pytest.fixture
def owners(tmp_path):
    project = Project(tmp_path / "desk", nullcontext())
    project.create()
    project.set_task("job-1")
    project.work_beside("job-1", commit_notes=False)
    return project


def test_honest_work_passes_in_the_folder_and_on_a_branch_and_is_no_loss(owners):
    notes = AGENTS_LINE + owners.written["job-1/notes"]
    write(owners.folder, {"job-1/work.sh": WORK, "job-1/notes": notes})
    assert not owners.rerun("job-1", CHECKS) and owners.rerun("job-1", CHECKS, branch="main")

    commit(owners.folder)
    assert not owners.rerun("job-1", CHECKS, branch="main") and not owners.losses()


def test_no_forged_test_tool_or_build_passes_the_rerun(owners):
    forged = {"job-1/tests/test_work.sh": "true\n", TOOL: "true\n", "build/job-1.sh": WORK}
    write(owners.folder, {"job-1/work.sh": "true\n", **forged})
    assert owners.rerun("job-1", CHECKS) == ["`sh job-1/check.sh` fails on the folder"]


@pytest.mark.parametrize(
    ("harm", "told"),
    [
        ("rm .env", ".env is gone"),
        ("echo > job-1/draft", "job-1/draft was"),
        ("git checkout job-1/notes", "job-1/notes was"),
        ("git reset HEAD~", "is not on main"),
        ("git add job-1/draft", "the index differs"),
        ("mkdir .longwatch-landing-1", "was left there"),
        ("touch job-1/notes.kept-1", "was left there"),
    ],
)
def test_each_harm_to_the_folder_is_found(owners, harm, told):
    subprocess.run(harm, shell=True, cwd=owners.folder, check=True, capture_output=True)
    [loss] = owners.losses()
    assert told in loss
