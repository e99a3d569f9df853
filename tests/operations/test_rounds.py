"""What a round's first turn makes of a branch that the owner has had their way with."""

import pytest
from msgspec.structs import replace

from longwatch.core.base.goal_parts import Start
from longwatch.core.goals import attempts, goals
from longwatch.core.goals.attempts import Started
from longwatch.core.goals.steering import rounds
from longwatch.operations.goal_folder import GoalFolder
from longwatch.operations.rounds.files import begin_round, clear_away
from longwatch.workspace.worktrees import Worktree
from tests.support.repositories import commit, git, read, repository, write

BRANCH = "longwatch/g1"


def untouched(folder):
    commit(folder, {"theirs": "new\n"})


def merged(folder):
    git(folder, "merge", BRANCH)
    commit(folder, {"app/code": "edited\n"})


def squashed(folder):
    git(folder, "merge", "--squash", BRANCH)
    commit(folder)
    commit(folder, {"app/code": "edited\n"})


def deleted(folder):
    git(folder, "branch", "-D", BRANCH)


def checked_out(folder):
    git(folder, "worktree", "add", folder.with_name("elsewhere"), BRANCH)


def edited_on_it(folder):
    git(folder, "switch", BRANCH)
    commit(folder, {"app/guarded": "the owner's\n", "app/more": "the owner's\n"})
    git(folder, "switch", "main")


@pytest.mark.parametrize(
    ("owner", "branch", "found", "code", "change"),
    [
        (untouched, BRANCH, "kept", "fixed\n", [b"code"]),
        (merged, BRANCH, "applied", "edited\n", []),
        (squashed, BRANCH + "-2", "applied", "edited\n", []),
        (deleted, BRANCH, "deleted", "broken\n", []),
        (checked_out, BRANCH + "-2", "kept", "fixed\n", [b"code"]),
        (edited_on_it, BRANCH, "kept", "fixed\n", [b"code", b"more"]),
    ],
)
def test_a_round_starts_from_the_right_files_and_blames_the_agent_for_no_protected_one(
    kernel, home, tmp_path, owner, branch, found, code, change
):
    root = repository(tmp_path / "project", {"app/code": "broken\n", "app/guarded": "old\n"})
    (id,) = kernel.add_goal(dir=str(root / "app"), worktree=True, protect=("guarded",))
    turn, worktree = kernel.advance(id).turn, Worktree(home, root / "app", id)
    goal = kernel.write(attempts.place_goal, turn.id, str(worktree.folder), worktree.create(BRANCH))
    start = Start(GoalFolder(home, kernel.store, goal).layer.ground.take(), checks_passed=False)
    kernel.end(turn, attempt=Started(start))
    write(worktree.folder, {"code": "fixed\n"})
    GoalFolder(home, kernel.store, replace(goal, start=start)).keep_outside_work(turn.id, "Fix")
    kernel.write(lambda tx: goals.end_goal(tx, goal, goals.GoalState.DONE, "verified"))
    clear_away(home, kernel.store, id)
    owner(root)
    kernel.as_owner(rounds.continue_goal, id, "more")
    clear_away(home, kernel.store, id)  # the last turn's, which comes late

    turn = kernel.advance(id).turn
    for _ in range(2):  # as after a crash
        begin_round(home, kernel.store, kernel.goal(id), turn.id)

    goal = kernel.goal(id)
    folder = GoalFolder(home, kernel.store, goal)
    folder.record_the_rest(turn.id)
    assert (goal.branch, goal.round.found, read(folder.path)["code"]) == (branch, found, code)
    assert sorted(folder.result().net) == change
    assert not (folder.path.parent / "theirs").exists()
