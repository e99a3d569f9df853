import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from longwatch.errors import Conflict, Invalid, NotFound
from longwatch.workspace.commits import Message
from longwatch.workspace.git import Git
from longwatch.workspace.guests import GuestCheckout
from longwatch.workspace.repository import Repository
from longwatch.workspace.worktrees import Worktree, current_branch
from tests.support.repositories import apply_branch, booby_trap, commit, git, read, repository, write

FILES = {"a.txt": "1\n", "app/b": "1\n", ".gitignore": "*.log\n"}


@pytest.fixture
def shop(tmp_path):
    return repository(tmp_path / "shop", FILES)


def worktree(home, workspace, name, files=None, start=None):
    tree = Worktree(home, workspace, name)
    tree.create(f"longwatch/{name}", start)
    if files:
        write(tree.folder, files)
        tree.commit(f"Work of {name}")
    return tree


def test_the_current_branch_is_known_in_subfolders_and_worktrees(home, shop, tmp_path):
    assert current_branch(shop / "app") == "main"
    assert current_branch(worktree(home, shop, "g").folder) == "longwatch/g"
    git(shop, "checkout", "--detach")
    assert current_branch(shop) is None
    assert current_branch(tmp_path) is None


def test_work_lands_on_an_unused_branch_and_not_in_the_owners_checkout(home, shop):
    git(shop, "branch", "longwatch/g")
    write(shop, {"app/b": "uncommitted"})
    tree = worktree(home, shop / "app", "g")
    assert (tree.branch, read(tree.folder)) == ("longwatch/g-2", {"b": "1\n"})
    assert tree.commit("Nothing") is None
    write(tree.folder, {"b": None, "c": "new", "x.log": "", "__pycache__/c.pyc": ""})
    assert tree.create("longwatch/g") == "longwatch/g-2"
    assert tree.commit("Work") == git(shop, "rev-parse", "longwatch/g-2")
    assert git(shop, "diff", "--name-status", "main", tree.branch).split() == ["D", "app/b", "A", "app/c"]
    assert git(tree.folder, "status", "--short", "--untracked-files=no") == ""
    assert read(shop) == FILES | {"app/b": "uncommitted"}


def test_worktrees_made_at_once_get_a_branch_each(home, shop):
    with ThreadPoolExecutor() as pool:
        branches = set(pool.map(lambda name: Worktree(home, shop, name).create("work"), "abcd"))
    assert branches == {"work", "work-2", "work-3", "work-4"}


@pytest.mark.parametrize("step", ["update-ref", "read-tree"])
def test_a_creation_cut_short_is_finished_by_the_next_call(home, shop, monkeypatch, step):
    def start(self, *args, real=Git.start):
        if args[0] == step:
            write(shop / ".git", {"refs/heads/work.lock": "", "worktrees/longwatch-g/index.lock": ""})
            raise SystemExit
        return real(self, *args)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Git, "start", start)
        Worktree(home, shop, "g").create("work")
    tree = Worktree(home, shop, "g")
    assert tree.create("work") == "work"
    assert read(tree.folder) == FILES


def test_a_deleted_worktree_comes_back_with_its_commits(home, shop):
    shutil.rmtree(worktree(home, shop, "g", {"c": "kept"}).root)
    git(shop, "worktree", "prune")
    assert read(worktree(home, shop, "g").folder)["c"] == "kept"


def test_bad_input_names_its_cause(home, shop, tmp_path):
    with pytest.raises(Invalid, match="not in a git repository"):
        Worktree(home, tmp_path, "g")
    with pytest.raises(NotFound, match="no branch 'nope'"):
        worktree(home, shop, "g", start="nope")
    with pytest.raises(Invalid, match="can't name a branch"):
        Worktree(home, shop, "g").create("two words")
    git(tmp_path, "init")
    with pytest.raises(Invalid, match="no commits"):
        worktree(home, tmp_path, "g")


def test_a_conflict_goes_to_a_worker_and_markers_are_never_committed(home, shop):
    goal = worktree(home, shop, "goal")
    one, two = (
        worktree(home, shop, name, {"a.txt": f"{name}\n", name: ""}, goal.branch) for name in ("one", "two")
    )
    assert goal.merge(one.branch) == []
    assert not goal.fast_forward(two.branch)
    assert two.merge(goal.branch) == two.merge(goal.branch) == ["a.txt"]
    with pytest.raises(Conflict, match=r"markers are left in a\.txt"):
        two.commit("Too early")
    write(two.folder, {"a.txt": "both\n"})
    two.commit("Resolve")
    assert goal.fast_forward(two.branch)
    assert read(goal.folder) == FILES | {"a.txt": "both\n", "one": "", "two": ""}


def test_uncommitted_or_unmerged_work_is_never_removed(home, shop):
    tree = worktree(home, shop, "g")
    write(tree.folder, {"c": "work"})
    assert not tree.remove()
    tree.commit("Work")
    assert not tree.remove(merged_into="main")
    apply_branch(home, shop, tree.branch)
    assert tree.remove(merged_into="main") and tree.remove()
    assert not tree.root.exists()
    assert git(shop, "branch") == "* main"
    assert len(git(shop, "worktree", "list").splitlines()) == 1


def test_applying_merges_and_keeps_other_uncommitted_work(home, shop):
    branch = worktree(home, shop, "g", {"a.txt": "2\n"}).branch
    commit(shop, {"later": ""})
    git(write(shop, {"app/b": "staged", "notes": "mine"}), "add", "app/b")
    assert apply_branch(home, shop, branch).paths == ["a.txt"]
    assert apply_branch(home, shop, branch).paths == []
    assert git(shop, "status", "--short").splitlines() == ["M  app/b", "?? notes"]
    assert read(shop)["a.txt"] == "2\n"


@pytest.mark.parametrize("mine", [{"a.txt": "mine"}, {"new/c": "mine"}, {"new": "mine"}, {"x.log": "mine"}])
def test_applying_never_overwrites_uncommitted_or_ignored_work(home, shop, mine):
    branch = worktree(home, shop, "g", {"a.txt": "2\n", "new/c": "", ".gitignore": "", "x.log": ""}).branch
    write(shop, mine)
    with pytest.raises(Conflict, match=f"uncommitted work in {next(iter(mine))};"):
        apply_branch(home, shop, branch)
    assert read(shop) == FILES | mine


def test_applying_never_deletes_the_work_in_a_submodule(home, shop):
    repository(shop / "lib", {"l": "1"})
    commit(shop)
    tree = worktree(home, shop, "g")
    shutil.rmtree(tree.folder / "lib")
    write(tree.folder, {"lib": "a file"})
    tree.commit("Replace the submodule")
    write(shop, {"lib/l": "mine"})
    with pytest.raises(Conflict, match="removes the submodule lib"):
        apply_branch(home, shop, tree.branch)
    assert read(shop)["lib/l"] == "mine"


def test_applying_refuses_a_conflict_and_leaves_no_markers(home, shop):
    branch = worktree(home, shop, "g", {"a.txt": "2\n"}).branch
    commit(shop, {"a.txt": "3\n"})
    with pytest.raises(Conflict, match=r"conflicts with your commits in a\.txt"):
        apply_branch(home, shop, branch)
    assert git(shop, "status", "--short") == ""


def test_no_hook_filter_or_driver_runs(home, shop, tmp_path):
    proof = tmp_path / "ran"
    inner = repository(shop / "inner", {"i.txt": "1"})
    commit(shop)
    one, two = (worktree(home, shop, name, {"a.txt": name}) for name in ("one", "two"))
    booby_trap(shop, proof)
    booby_trap(write(inner, {"i.txt": "2"}), proof)
    assert worktree(home, shop, "late", start=one.branch).merge(two.branch) == ["a.txt"]
    with pytest.raises(Conflict, match="need the git filter 'x=y'"):
        worktree(home, shop, "filtered", {"a.txt": "raw"})
    with pytest.raises(Conflict, match="need the git filter 'x=y'"):
        apply_branch(home, shop, two.branch)
    three = worktree(home, shop, "three")
    write(three.folder, {".git": f"gitdir: {inner}/.git", "c": ""})
    three.commit("Work")
    assert apply_branch(home, shop, three.branch).paths == ["c"]
    guest = GuestCheckout(home, shop, "topic")
    guest.refresh()
    booby_trap(write(guest.folder, {"app/b": "guest"}), proof)
    assert guest.publish("topic", Message("Work")) == "topic"
    assert not proof.exists()


def test_a_guest_gets_one_branchs_committed_files_and_nothing_else(home, shop):
    git(shop, "remote", "add", "origin", "https://owner:password@example.com/shop")
    git(shop, "checkout", "-b", "private")
    private = commit(shop, {"plans": "private"})
    git(shop, "checkout", "main")
    write(shop, {"a.txt": "uncommitted", "x.log": "ignored"})
    guest = GuestCheckout(home, shop, "topic")
    guest.refresh("main")
    assert read(guest.folder) == FILES
    assert git(guest.folder, "log", "--all", "--format=%s") == "Start"
    assert (
        git(guest.folder, "status", "--short")
        == git(guest.folder, "cat-file", "-t", private, check=False)
        == ""
    )
    own = b"".join(path.read_bytes() for path in (guest.folder / ".git").rglob("*") if path.is_file())
    assert bytes(shop) not in own and b"password" not in own


def test_a_guests_writes_are_published_and_survive_a_refresh(home, shop):
    guest, other = GuestCheckout(home, shop, "topic"), GuestCheckout(home, shop, "other")
    guest.refresh()
    other.refresh()
    assert guest.publish("topic", Message("Nothing")) is None
    write(guest.folder, {"c": "guest"})
    commit(shop, {"d": "owner"})
    guest.refresh()
    assert not guest.remove()
    assert guest.publish("topic", Message("Work")) == "topic"
    guest.refresh()
    other.refresh()
    assert read(guest.folder) == FILES | {"c": "guest", "d": "owner"}
    assert read(other.folder) == read(shop) == FILES | {"d": "owner"}
    assert guest.remove()
    assert git(shop, "show", "topic:c") == "guest"


def test_a_published_branch_that_the_owner_took_over_is_left_alone(home, shop):
    guest = GuestCheckout(home, shop, "topic")
    guest.refresh()
    write(guest.folder, {"c": "1"})
    git(shop, "checkout", guest.publish("topic", Message("First")))
    theirs = commit(shop, {"d": "owner"})
    write(guest.folder, {"c": "2"})
    assert guest.publish("topic", Message("Second")) == "topic-2"
    assert git(shop, "rev-parse", "topic") == theirs


@pytest.mark.parametrize("command", [["checkout"], ["worktree", "add", "../other"]])
def test_a_published_branch_that_is_checked_out_anywhere_is_left_alone(home, shop, command):
    guest = GuestCheckout(home, shop, "topic")
    guest.refresh()
    write(guest.folder, {"c": "1"})
    git(shop, *command, guest.publish("topic", Message("First")))
    write(guest.folder, {"c": "2"})
    assert guest.publish("topic", Message("Second")) == "topic-2"


def test_a_guest_of_a_subfolder_sees_and_changes_only_that(home, shop):
    guest = GuestCheckout(home, shop / "app", "topic")
    guest.refresh()
    assert read(guest.folder) == {"b": "1\n"}
    assert git(guest.folder, "log", "--name-only", "--format=") == "b"
    write(guest.folder, {"b": None, "c": "new"})
    guest.publish("topic", Message("Work"))
    assert git(shop, "diff", "--name-status", "main", "topic").split() == ["D", "app/b", "A", "app/c"]


def test_a_worktree_of_the_owners_that_has_the_same_name_is_left_alone(home, shop, tmp_path):
    git(shop, "worktree", "add", "-b", "mine", str(theirs := tmp_path / "longwatch-g"))
    git(write(theirs, {"a.txt": "only staged"}), "add", "a.txt")
    tree = worktree(home, shop, "g", {"a.txt": "2"})
    assert (git(tree.root, "status", "-sb"), tree.remove()) == ("## longwatch/g", True)
    assert (current_branch(theirs), git(theirs, "show", ":a.txt")) == ("mine", "only staged")


def test_a_branch_that_the_owner_is_rebasing_is_neither_deleted_nor_moved(home, shop):
    (tree := worktree(home, shop, "g", {"a.txt": "2"})).remove()
    commit(shop, {"a.txt": "3"})
    git(shop, "rebase", "main", "longwatch/g", check=False)
    with pytest.raises(Conflict, match="checked out"):
        Repository.require(shop).delete_branch("longwatch/g")
    assert tree.resume("longwatch/g") == "longwatch/g-2"
