"""The owner may move a branch that longwatch is working on, and loses nothing by it."""

import pytest

from longwatch.errors import Conflict
from longwatch.workspace.commits import Message
from longwatch.workspace.repository import Repository
from longwatch.workspace.worktrees import Worktree
from tests.support.repositories import commit, git, read, repository, write

BRANCH = "longwatch/g1"


@pytest.fixture
def shop(tmp_path):
    return repository(tmp_path / "shop", {"a": "1\n", "b": "1\n"})


@pytest.fixture
def ours(home, shop):
    worktree = Worktree(home, shop, "g1")
    worktree.create(BRANCH)
    return worktree


@pytest.fixture
def second(shop, ours, tmp_path):
    git(shop, "worktree", "add", "--force", str(tmp_path / "second"), BRANCH)
    return tmp_path / "second"


def test_a_commit_from_a_second_checkout_is_built_on(shop, ours, second):
    write(ours.folder, {"work": "new"})
    mine = commit(second, {"a": "mine\n", "b": None, "c": "mine\n"})

    ours.commit("Work")

    assert git(shop, "diff", "--name-only", mine, BRANCH) == "work"
    assert read(ours.folder) == {"a": "mine\n", "c": "mine\n", "work": "new"}


def test_what_the_owner_has_taken_off_the_branch_stays_off(shop, ours):
    start = commit(ours.folder, {"a": "2\n"})
    write(ours.folder, {"bad": ""})
    ours.commit(Message("Work", topic="t1"))
    git(shop, "update-ref", f"refs/heads/{BRANCH}", start)
    write(ours.folder, {"good": ""})
    ours.commit(Message("Work", topic="t1"))
    assert git(shop, "diff", "--name-only", start, BRANCH) == "good"


def test_uncommitted_work_that_conflicts_with_their_commit_is_kept_beside_it(shop, ours, second):
    write(ours.folder, {"a": "work\n"})
    mine = commit(second, {"a": "mine\n"})

    with pytest.raises(Conflict, match="markers"):
        ours.commit("Work")

    assert git(shop, "rev-parse", BRANCH) == mine
    assert {"mine", "work"} < set(read(ours.folder)["a"].split())


def test_what_is_done_with_git_in_the_worktree_itself_changes_none_of_its_files(shop, ours):
    commit(ours.folder, {"a": "2\n"})
    write(ours.folder, {"a": "3\n"})
    git(ours.folder, "add", "a")
    ours.commit("Work")
    git(ours.folder, "reset", "--soft", "main")
    ours.commit("Work")
    assert git(shop, "show", f"{BRANCH}:a") == "3"


@pytest.mark.parametrize("step", ["commit", "merge"])
def test_a_commit_that_is_made_at_the_last_moment_is_kept(shop, ours, second, monkeypatch, step):
    move, mine = Repository.move_own_branch, []

    def overtaken(*arguments):
        if not mine:
            mine.append(commit(second, {"c": "mine\n"}))
        return move(*arguments)

    monkeypatch.setattr(Repository, "move_own_branch", overtaken)
    if step == "merge":
        commit(shop, {"work": "new"})
        ours.merge("main")
    else:
        write(ours.folder, {"work": "new"})
    ours.commit("Work")

    assert git(shop, "rev-parse", f"{BRANCH}^") == mine[0]
    assert git(shop, "diff", "--name-only", mine[0], BRANCH) == "work"
