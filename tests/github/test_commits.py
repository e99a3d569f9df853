"""Which commit a goal's change becomes, and what is said of it. No agent runs."""

import shutil
import subprocess

import pytest
from msgspec.structs import replace

from longwatch.core.base.actors import OWNER
from longwatch.core.base.model import GoalState
from longwatch.core.base.pull_parts import Footing, Pull
from longwatch.core.goals import spans
from longwatch.core.goals.steering import rounds
from longwatch.errors import Code
from longwatch.github.targets import named_remotes
from longwatch.operations.add_goal import GoalRequest, add_goal, prepare_goal
from longwatch.operations.pulls.belongings import ignored_roots
from longwatch.operations.pulls.composing import compose
from longwatch.settings import load_settings
from longwatch.workspace import transplants
from longwatch.workspace.layers.tool_folders import tools_among
from longwatch.workspace.repository import Repository
from longwatch.workspace.snapshots import Snapshots
from longwatch.workspace.worktrees import Worktree
from tests.github.test_publishing import changed, refusal
from tests.support.goals import FIX
from tests.support.repositories import commit, git, write
from tests.support.scratch import LONGWATCH
from tests.support.snapshots import saved


def private(name):
    return f"what I think of {name}, which nobody is to read\nand more about {name}\n"


def worked(forge, command, **options):
    """A goal in place that is done, and whose one turn ran this."""
    request = GoalRequest(objective="fix the app", dir=str(forge.shop), **options)
    prepared = prepare_goal(forge.home, forge.store, load_settings(forge.home), OWNER, request)
    goal, snapshots = forge.store.write(add_goal, OWNER, prepared), Snapshots(forge.home, forge.shop)
    before = snapshots.take()
    subprocess.run(["sh", "-ec", command], cwd=forge.shop, check=True)
    outputs = snapshots.trees.files(saved(snapshots, forge.shop, map(str.encode, goal.outputs)))
    after = snapshots.trees.write(outputs, snapshots.take())
    forge.store.write(spans.record_span, goal.id, None, goal.dir, before, after)
    forge.store.write(lambda tx: tx.update(goal, state=GoalState.DONE, outcome="verified", ended=tx.now))


def test_no_move_copy_or_conflict_carries_the_owners_text_along_unasked(forge):
    commit(forge.shop, {"committed.txt": private("work")}, "Not for others")
    names = ("moved.txt", "copied.txt", "dropped.txt", "unused.txt")
    write(forge.shop, {name: private(name[0] * 9) for name in names})
    worked(forge, "mv moved.txt a; cp copied.txt b; cp committed.txt c; echo x | tee -a a b c dropped.txt")
    write(forge.shop, {"dropped.txt": None})

    asked = refusal(forge.publish)

    assert asked.code == Code.NEEDS_YES and "mend" not in asked.message and not forge.pushes()
    assert 'copied.txt, dropped.txt, moved.txt; your unpushed commits (1) "Not for others"' in asked.message


def test_neither_a_password_from_an_env_file_nor_a_copy_of_an_ignored_file_leaves_unasked(forge):
    env = "DB_PASSWORD=correct-horse\n"
    write(forge.shop, {".env": env, ".git/info/exclude": "data/\n", "data/people.csv": private("people")})
    worked(forge, f"{FIX}; echo 'login(\"correct-horse\")' > db.py")
    assert "db.py:1 (env-DB_PASSWORD)" in refusal(forge.publish).message

    worked(forge, "cp data/people.csv fixture.csv")
    assert "your ignored files data/people.csv" in refusal(forge.publish, "g2").message


def test_hidden_files_and_those_outside_a_sparse_checkout_are_not_offered(forge):
    git(forge.shop, "sparse-checkout", "set", "--no-cone", "/*", "!/list.txt")
    write(forge.shop, {"held/t.sh": "true\n", "helper.sh": "true\n"})
    worked(forge, FIX, checks=("sh helper.sh",), hide=("held",), hidden_checks=("sh held/t.sh",))

    assert "your uncommitted files helper.sh, which" in refusal(forge.publish).message
    assert refusal(forge.publish, include=("held/t.sh",)).code == Code.NO_FILE


def test_no_output_is_pushed_and_the_body_admits_its_need_and_takes_no_old_failure_for_a_proof(forge):
    checks = ("sh check.sh", "test -f .env")
    worked(forge, f"{FIX}; echo true | tee test_a.sh .env", checks=checks, outputs=(".env",))

    forge.publish()

    body = forge.repo.pulls[0].body
    assert "failed without ignored files" in body and "Regression proof" not in body
    assert changed(forge) == ["app.txt", "test_a.sh"]


def test_a_pass_that_needs_an_empty_folder_of_the_owners_says_so(forge):
    (forge.shop / "logs").mkdir()
    worked(forge, FIX, checks=("test -d logs",))

    assert forge.publish().pull.pushed.lent


def test_a_virtual_environment_that_ignores_itself_is_a_tool(home, project):
    write(
        project, {"env/pyvenv.cfg": "", "env/.gitignore": "*\n", "env/bin/x": "", ".git/info/exclude": "key"}
    )
    snapshots = Snapshots(home, write(project, {"key": ""}))
    snapshots.take()

    assert tools_among(project, snapshots.ignored_roots()) == [b"env"]
    assert ignored_roots(Repository.require(project)) == [b"key"]


def test_work_in_place_whose_snapshots_are_gone_is_refused_for_that(forge):
    worked(forge, FIX)
    shutil.rmtree(forge.home.snapshots)

    assert "were pruned" in refusal(forge.publish).message


def test_the_checks_see_the_line_endings_of_a_fresh_checkout(forge):
    command = r"echo '* text=auto eol=lf' > .gitattributes; printf 'a\r\n' > dos.txt"
    worked(forge, command, checks=("test $(wc -c < dos.txt) = 3",))

    assert refusal(forge.publish).code == Code.CHECK_FAILED


@pytest.mark.parametrize("rules", ["committed", "new"])
def test_the_checks_see_nothing_of_how_the_commit_was_put_together(forge, rules):
    files = {"gone/file.txt": "", "old.dos": "a\n"}
    forge.repo.push(
        "ann", "main", files | ({".gitattributes": "*.dos eol=crlf\n"} if rules == "committed" else {})
    )
    git(forge.shop, "pull")
    command = "echo a > new.dos; rm -r gone; echo '*.dos eol=crlf' > .gitattributes"
    worked(forge, command, checks=("test ! -e gone && test $(cat *.dos | wc -c) = 6",))

    assert forge.publish().pull.pushed.checks


def test_a_partial_clone_of_anothers_project_pushes_to_the_fork_and_to_no_mirror(forge, hub, tmp_path):
    theirs = hub.add_repo("acme/shop", forge.shop)
    fork, mirror = hub.add_fork(theirs, "ann"), hub.add_repo("owner/mirror", forge.shop)
    fork.grant("owner", "write")
    for key in ("allowFilter", "allowAnySHA1InWant"):
        theirs.bare.git("config", f"uploadpack.{key}", "true")
    git(tmp_path, "clone", "--filter=blob:none", "--origin=upstream", theirs.clone_url, "partial")
    forge.shop = tmp_path / "partial"
    git(forge.shop, "remote", "add", "mirror", mirror.clone_url)
    git(forge.shop, "remote", "add", "mine", fork.clone_url)
    git(forge.shop, "remote", "set-url", "--add", "mine", mirror.clone_url)
    theirs.push("acme", "main", {"new.txt": "new\n"})
    worked(forge, FIX)

    pull = forge.publish().pull

    assert (pull.repo, pull.head_repo) == ("acme/shop", "ann/shop")
    assert [(push.repo, push.sha) for push in forge.pushes()] == [("ann/shop", theirs.pulls[0].head_sha)]


def test_a_branch_with_a_commit_that_the_owner_amended_is_theirs(home, project):
    worktree, owner = Worktree(home, project, "g1"), Repository.require(project)
    start, branch = owner.tip(), worktree.create("longwatch/g1")
    write(worktree.folder, {"answer.txt": "42\n"})
    worktree.commit("Answer\n\nAssisted-by: codex (longwatch)")
    worktree.remove()
    assert transplants.owners_commits(owner, branch, start) == []

    git(project, "switch", branch)
    write(project, {"answer.txt": "43\n"})
    git(project, "commit", "--all", "--amend", "--no-edit")

    assert transplants.owners_commits(owner, branch, start) == ["Answer"]
    assert transplants.branching_point(owner, branch) == start
    git(project, "switch", "main")
    assert not transplants.drop_branch(owner, branch, owner.tip(branch))


@pytest.mark.parametrize("how", ["reverted and merged by another", "rewound"])
def test_a_round_that_merged_the_base_brings_back_nothing_that_was_since_taken_out(forge, how):
    shop, start = forge.shop, git(forge.shop, "rev-parse", "HEAD")
    worked(forge, "true")
    merged = commit(shop, {"oops.txt": "oops\n"})
    base = start if how == "rewound" else commit(shop, {"oops.txt": None})
    git(shop, "switch", "--create", "round", start)
    head = onto = commit(shop, {"app.txt": "fixed\n"}, "Fix (longwatch)")
    if how != "rewound":
        git(shop, "merge", base)
        head = git(shop, "rev-parse", "HEAD")
        git(shop, "switch", "--force-create", "round", onto)
    git(shop, "merge", "--no-commit", merged)
    commit(shop, {"app.txt": "fixed well\n"}, "Mend (longwatch)")
    git(shop, "switch", "main")
    git(shop, "reflog", "expire", "--expire=all", "--all")  # or these commits would be the owner's
    footing = Footing(start=None, onto=onto, fork=merged, merged=(merged,))
    goal = forge.store.write(rounds.continue_goal, OWNER, "g1", "mend", footing=footing)

    draft = compose(forge.home, forge.store, replace(goal, branch="round"), base, head)

    assert (git(shop, "diff", "--name-only", head, draft.tree), draft.merged) == ("app.txt", ())


def test_an_ssh_alias_stands_for_github(project):
    for name in ("work", "github.com-work", "work.github.com"):
        git(project, "remote", "add", name, f"git@{name}:acme/shop.git")

    assert [each.host for each in named_remotes(Repository.require(project)).values()] == ["github.com"] * 3


def test_a_yes_to_a_workflow_is_for_that_content_alone(forge):
    for id, event in (("g1", "push"), ("g2", "issues")):
        worked(forge, f"mkdir -p .github/workflows; echo 'on: {event}' > .github/workflows/ci.yml")
        assert refusal(forge.publish, id).code == Code.NEEDS_YES
        shutil.rmtree(forge.shop / ".github")

    assert forge.goal("g1").pull.hold.asks != forge.goal("g2").pull.hold.asks


def test_what_the_owner_added_to_a_goals_branch_waits_for_a_yes(forge):
    worked(forge, "true")
    base = git(forge.shop, "rev-parse", "HEAD")
    git(forge.shop, "switch", "--create", "theirs")
    commit(forge.shop, {"mine.txt": private("work")}, "Not for others")
    git(forge.shop, "switch", "main")
    goal = replace(forge.goal(), branch="theirs", pull=Pull())

    assert "Not for others" in refusal(compose, forge.home, forge.store, goal, base, None).message


def test_a_repository_inside_the_project_is_not_taken_for_the_way_to_github(forge):
    git(forge.shop, "clone", "--bare", ".", "inner.git")
    git(forge.shop, "remote", "set-url", "origin", "inner.git")
    worked(forge, FIX)

    forge.publish(repo="owner/shop")

    assert len(forge.pushes()) == 1 and git(forge.shop / "inner.git", "branch", "--list", "longwatch/*") == ""


def test_a_terminal_is_asked_there_and_then_and_only_a_yes_publishes(forge, terminal):
    worked(forge, f"{FIX}; mkdir -p .github/workflows; echo 'on: push' > .github/workflows/ci.yml")
    for count, (reply, status, pushes) in enumerate([("", 1, 0), ("y", 0, 1)], 1):
        terminal.run(LONGWATCH, "goal", "pr", "g1")
        terminal.wait_for("Allow that now?", count)
        terminal.enter(reply)
        terminal.wait_for(f"status {status}")
        assert len(forge.pushes()) == pushes
