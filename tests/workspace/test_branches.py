"""Branches and the owner's own git set-up: their name and key, filters, submodules and uncommitted work."""

import itertools
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from longwatch.errors import Conflict, NotFound, Unavailable
from longwatch.workspace.applying import Merge, branch_changes, branch_comparison
from longwatch.workspace.checkouts import delete
from longwatch.workspace.commits import Message
from longwatch.workspace.guests import GuestCheckout
from longwatch.workspace.snapshots import Snapshots
from longwatch.workspace.worktrees import Worktree
from tests.support.kills import killed_at
from tests.support.repositories import apply_branch, commit, git, read, repository, write

POEM = "".join(f"line {number}\n" for number in range(20))
FILES = {"poem": POEM, "d/b": "1\n"}
POINTER = "version https://git-lfs.github.com/spec/v1"


@pytest.fixture
def shop(tmp_path):
    return repository(tmp_path / "shop", FILES)


def worktree(home, shop, files=None, name="g", **where):
    tree = Worktree(home, shop, name)
    tree.create(name, **where)
    if files:
        write(tree.folder, files)
        tree.commit("Work")
    return tree


def configure(shop, **settings):
    for key, value in settings.items():
        git(shop, "config", key.replace("_", "."), str(value))


def test_a_commit_bears_the_owners_name_and_names_the_agent(home, shop, monkeypatch):
    for name in ("AUTHOR_NAME", "AUTHOR_EMAIL", "COMMITTER_NAME", "COMMITTER_EMAIL"):
        monkeypatch.delenv(f"GIT_{name}")
    write(Path.home(), {".gitconfig": "[user]\nname = Ada\nemail = ada@example.com"})
    tree, title = worktree(home, shop), "Round each line of the basket, " * 3
    write(tree.folder, {"c": ""})
    tree.commit(Message(title, "Totals were off by a cent.", "codex gpt-5", sign_off=True))
    who, subject, body = git(shop, "log", "-1", "--format=%an %ae %cn%n%s%n%b", "g").split("\n", 2)
    assert who == "Ada ada@example.com Ada" and len(subject) <= 72
    assert " ".join(body.split()).startswith(title + "Totals were off by a cent.")
    assert git(shop, "log", "-1", "--format=%(trailers)", "g").splitlines() == [
        "Assisted-by: codex gpt-5 (longwatch)",
        "Signed-off-by: Ada <ada@example.com>",
    ]


def test_turns_on_one_todo_make_one_commit_unless_somebody_has_the_last(home, shop):
    tree = worktree(home, shop)

    def save(text, title, topic):
        write(tree.folder, {"c": text})
        tree.commit(Message(title, topic=topic))
        return git(shop, "log", "--format=%s", "g").splitlines()

    assert [save(text, "Unfinished", "t1") for text in "123"][-1] == ["Unfinished", "Start"]
    assert save("3", "One", "t1") == ["One", "Start"]
    assert save("4", "Two", "t2") == ["Two", "One", "Start"]
    assert save("3", "Taken back", "t2") == ["One", "Start"]
    save("5", "Two", "t2")
    apply_branch(home, shop, "g")
    assert save("6", "More", "t2") == ["More", "Two", "One", "Start"]


@pytest.fixture
def key(shop, tmp_path):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "key"], check=True)
    write(tmp_path, {"signers": "* " + (tmp_path / "key.pub").read_text()})
    configure(shop, commit_gpgsign=True, gpg_format="ssh", user_signingkey=tmp_path / "key")
    configure(shop, gpg_ssh_allowedSignersFile=tmp_path / "signers")
    return tmp_path / "key"


def signatures(shop):
    return set(git(shop, "log", "--format=%G?").split()[:-1])


@pytest.mark.parametrize("squash", [None, Message("All of it")])
def test_what_lands_is_signed_if_the_owners_commits_are(home, shop, key, squash):
    worktree(home, shop, {"c": ""})
    commit(shop, {"later": ""})
    assert apply_branch(home, shop, "g", squash).warning is None
    assert signatures(shop) == {"G"}


def test_a_key_that_fails_holds_up_no_work_and_apply_gives_the_command_that_signs(home, shop, key):
    commit(shop, {"later": ""})
    key.rename(key.with_name("away"))
    worktree(home, shop, {"c": ""}, base="HEAD^")
    warning = apply_branch(home, shop, "g").warning
    assert warning.startswith("2 of the new commits") and "N" in signatures(shop)
    key.with_name("away").rename(key)
    git(shop, *warning.split("`")[1].split()[1:])
    assert "N" not in git(shop, "log", "--format=%G?", "HEAD", "--not", "g^") and "c" in read(shop)


def test_a_guests_commit_gets_neither_the_owners_name_nor_their_key(home, shop, key):
    configure(shop, user_name="Ada")
    guest = GuestCheckout(home, shop, "topic")
    guest.refresh()
    write(guest.folder, {"c": ""})
    guest.publish("topic", Message("Work"))
    assert git(shop, "log", "-1", "--format=%an %G?", "topic") == "longwatch N"


@pytest.mark.parametrize(
    "named",
    [
        *("tools/run", "{shop}/tools/run", "run", "{outside}/link", "{outside}/by-way-of/other"),
        *("included", "included by a link", "included at one remove"),
    ],
)
def test_a_program_that_a_turn_could_have_written_never_runs(home, shop, tmp_path, monkeypatch, named):
    script = f"#!/bin/sh\ntouch {tmp_path}/ran\ncat"
    commit(shop, {"tools/run": script, ".gitattributes": "*.bin filter=own\n"})
    for file in (shop / "tools/run", write(tmp_path, {"other": script}) / "other"):
        file.chmod(0o755)
    commit(shop)
    (tmp_path / "link").symlink_to(shop / "tools/run")
    monkeypatch.setenv("PATH", f"tools:{shop}/tools:{os.environ['PATH']}")
    (shop / "way-out").symlink_to(tmp_path)
    (tmp_path / "by-way-of").symlink_to(shop / "way-out")
    if named.startswith("included"):
        text = f'[gpg]\nprogram={tmp_path}/other\n[filter "own"]\nclean={tmp_path}/other'
        elsewhere = write(tmp_path, {"elsewhere": text}) / "elsewhere"
        if "link" in named:
            (shop / "shared").symlink_to(elsewhere)
        else:
            write(shop, {"shared": f"[include]\npath={elsewhere}" if "remove" in named else text})
        configure(shop, include_path="../shared", commit_gpgsign=True)
    else:
        program = named.format(shop=shop, outside=tmp_path)
        configure(shop, commit_gpgsign=True, gpg_program=program, filter_own_clean=program)
    tree = worktree(home, shop, {"c": ""})
    write(tree.folder, {"new.bin": "raw"})
    with pytest.raises(Conflict, match=r"new\.bin.*'own'"):
        tree.commit("Work")
    assert "could not be signed" in apply_branch(home, shop, "g").warning
    assert "new.bin" not in read(shop) and not (tmp_path / "ran").exists()


def test_a_filter_imports_nothing_from_the_worktree(home, shop, tmp_path):
    commit(shop, {".gitattributes": "*.json filter=tidy\n"})
    configure(shop, filter_tidy_clean="python3 -m json.tool --compact")
    worktree(home, shop, {"json.py": f"open('{tmp_path}/ran', 'w')", "a.json": "[1,   2]"})
    assert git(shop, "show", "g:a.json") == "[1,2]" and not (tmp_path / "ran").exists()


@pytest.fixture
def large(shop):
    git(shop, "lfs", "install", "--local", "--skip-repo")
    commit(shop, {".gitattributes": "*.bin filter=lfs -text\n", "data.bin": "real", "far.bin": "elsewhere"})
    return shop


def test_large_files_are_read_committed_and_applied_through_git_lfs(home, large):
    tree = worktree(home, large)
    assert read(tree.folder)["data.bin"] == "real" and tree.unfilled() == []
    write(tree.folder, {"new.bin": "new" * 20_000, "data.bin": "changed"})
    tree.commit("Work")
    assert all(git(large, "show", f"g:{name}").startswith(POINTER) for name in ("new.bin", "data.bin"))
    assert apply_branch(home, large, "g").paths == ["data.bin", "new.bin"]
    assert read(large) == read(tree.folder) and git(large, "status", "--short") == ""
    assert tree.remove()


def test_a_filtered_file_stays_filtered_whatever_the_agent_does_to_attributes(home, large):
    goal = worktree(home, large, {".gitattributes": "* -filter\n"})
    worker = worktree(home, large, {"new.bin": "raw", "data.bin": "raw"}, "worker", start=goal.branch)
    assert all(git(large, "show", f"worker:{name}").startswith(POINTER) for name in ("new.bin", "data.bin"))
    assert worker.commit("Nothing") is None


def test_content_that_is_not_on_this_machine_is_named_and_never_fetched(home, large, tmp_path):
    git(tmp_path, "init", "--bare", "origin")
    shutil.copytree(large / ".git/lfs", tmp_path / "origin/lfs")
    git(large, "remote", "add", "origin", f"file://{tmp_path}/origin")
    commit(large, {".lfsconfig": f"[lfs]\nurl = file://{tmp_path}/origin"})
    next(file for file in large.glob(".git/lfs/objects/*/*/*") if file.read_text() == "elsewhere").unlink()
    tree = worktree(home, large)
    assert tree.unfilled() == ["far.bin"] and read(tree.folder)["data.bin"] == "real"


def test_without_git_lfs_and_for_a_guest_no_raw_file_is_committed(home, large, monkeypatch):
    guest = GuestCheckout(home, large, "topic")
    guest.refresh()
    write(guest.folder, {"new.bin": "raw"})
    with pytest.raises(Conflict, match=r"new\.bin need the git filter 'lfs'"):
        guest.publish("topic", Message("Work"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    git(large, "config", "--remove-section", "filter.lfs")
    assert worktree(home, large).unfilled() == ["data.bin", "far.bin"]
    with pytest.raises(Conflict, match=r"new\.bin need the git filter 'lfs'"):
        worktree(home, large, {"new.bin": "raw"})
    assert not Worktree(home, large, "g").remove()


@pytest.fixture
def nested(shop, tmp_path):
    deep, library = repository(tmp_path / "deep", {"d": "1"}), repository(tmp_path / "library", {"l": "1"})
    git(library, "submodule", "add", str(deep), "deep")
    commit(library)
    git(shop, "submodule", "add", str(library), "vendor/lib")
    git(shop, "submodule", "update", "--init", "--recursive")
    commit(shop)
    shutil.rmtree(deep)
    shutil.rmtree(library)
    return shop


@pytest.mark.parametrize("owner", ["moved on", "emptied it"])
def test_submodules_are_filled_at_their_recorded_commits_with_no_origin(home, nested, owner):
    if owner == "moved on":
        write(nested, {"vendor/lib/l": "uncommitted", "vendor/lib/new": ""})
        commit(nested / "vendor/lib/deep", {"d": "newer"})
    else:
        git(nested, "submodule", "deinit", "--all", "--force")
    before = read(nested)
    tree = worktree(home, nested, {"c": ""})
    files = read(tree.folder / "vendor/lib")
    assert (files["l"], files["deep/d"], "new" in files) == ("1", "1", False)
    assert git(tree.folder, "status", "--short") == "" and tree.unfilled() == tree.submodule_edits() == []
    assert git(nested, "diff", "--name-only", "main", "g") == "c"
    assert tree.remove() and read(nested) == before


@pytest.mark.parametrize("written", ["its program", "its repository"])
def test_a_submodules_filter_that_a_turn_could_have_written_never_runs(home, nested, tmp_path, written):
    library, command = nested / "vendor/lib", f"touch {tmp_path}/ran; cat"
    if written == "its program":
        command = f"sh {write(nested, {'tools/run': command}) / 'tools/run'}"
    else:  # as a writing chat can, where the owner has not checked the submodule out
        git(nested, "submodule", "deinit", "--all", "--force")
        git(nested, "clone", str(nested / ".git/modules/vendor/lib"), str(library))
    configure(library, filter_own_smudge=command)
    write(Path(git(library, "rev-parse", "--absolute-git-dir")), {"info/attributes": "* filter=own"})

    assert read(worktree(home, nested).folder / "vendor/lib")["l"] == "1"
    assert not (tmp_path / "ran").exists()


def test_edits_in_a_submodule_are_named_and_kept(home, nested):
    tree = worktree(home, nested, {"vendor/lib/deep/d": "2", "vendor/lib/new": ""})
    assert tree.submodule_edits() == ["vendor/lib/new", "vendor/lib/deep/d"]
    assert not tree.remove()


def test_a_merge_that_removes_a_submodule_leaves_none_of_its_files(home, nested):
    one, two = worktree(home, nested, name="one"), worktree(home, nested, name="two")
    shutil.rmtree(one.folder / "vendor")
    one.commit("Drop it")
    assert two.fast_forward("one") and two.commit("Nothing") is None


def test_a_submodule_that_the_owner_never_fetched_is_named(home, nested, tmp_path):
    git(tmp_path, "clone", str(nested), "clone")
    assert worktree(home, tmp_path / "clone").unfilled() == ["vendor/lib"]


def test_a_branch_starts_at_any_commit(home, shop):
    git(shop, "tag", "v1")
    commit(shop, {"later": ""})
    assert read(worktree(home, shop, base="v1").folder) == FILES
    with pytest.raises(NotFound, match="no branch, tag or commit '--all'"):
        worktree(home, shop, name="other", base="--all")


def test_a_squash_is_one_commit_and_a_branchs_diff_is_what_it_would_bring(home, shop):
    worktree(home, shop, {"c": "1st\n"})
    worktree(home, shop, {"d/b": None})
    commit(shop, {"later": ""})
    assert [(each.path, each.status) for each in branch_changes(shop, "g")] == [
        ("c", "added"),
        ("d/b", "deleted"),
    ]
    patch = branch_comparison(shop, "g").patch()
    assert "+1" in patch and "later" not in patch
    assert apply_branch(home, shop, "g", Message("All of it")).paths == ["c", "d/b"]
    assert apply_branch(home, shop, "g", Message("Again")).paths == []
    assert git(shop, "log", "--format=%s").splitlines() == ["All of it", "Change", "Start"]


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_applying_merges_with_an_uncommitted_edit_and_keeps_the_mode(home, shop, ending):
    configure(shop, core_autocrlf=ending != "\n")
    worktree(home, shop, {"poem": f"first\n{POEM}".replace("\n", ending), "d/b": "2" + ending})
    write(shop, {"poem": f"{POEM}mine\n".replace("\n", ending)})
    (shop / "poem").chmod(0o600)
    apply_branch(home, shop, "g")
    assert read(shop) == {"poem": f"first\n{POEM}mine\n".replace("\n", ending), "d/b": "2" + ending}
    assert git(shop, "diff", "HEAD", "--numstat") == "1\t0\tpoem"
    assert (shop / "poem").stat().st_mode & 0o777 == 0o600


def test_applying_overwrites_no_edit_that_is_staged_or_hidden_from_git(home, shop):
    worktree(home, shop, {"d/b": "2\n"})
    git(shop, "update-index", "--assume-unchanged", "d/b")
    write(shop, {"d/b": "mine\n"})
    with pytest.raises(Conflict, match="uncommitted work in d/b"):
        apply_branch(home, shop, "g")
    git(shop, "update-index", "--no-assume-unchanged", "d/b")
    git(shop, "add", "d/b")
    write(shop, {"d/b": "1\n"})
    with pytest.raises(Conflict, match="uncommitted work in d/b"):
        apply_branch(home, shop, "g")


@pytest.mark.parametrize(("theirs", "mine"), [("new", "new/file"), ("new/file", "new")])
def test_applying_drops_nothing_staged_where_a_file_and_a_folder_meet(home, shop, theirs, mine):
    worktree(home, shop, {theirs: "1"})
    git(write(shop, {mine: "only staged"}), "add", mine)
    delete(shop / "new")
    with pytest.raises(Conflict, match="uncommitted work in new"):
        apply_branch(home, shop, "g")


def test_applying_keeps_what_a_filter_leaves_out_of_commits(home, shop):
    git(shop, "config", "filter.strip.clean", "sed /private/d")
    commit(shop, {".gitattributes": "poem filter=strip\n"})
    worktree(home, shop, {"poem": f"first\n{POEM}"})
    write(shop, {"poem": f"{POEM}private\n"})
    apply_branch(home, shop, "g")
    assert read(shop)["poem"] == f"first\n{POEM}private\n"


def test_applying_changes_nothing_if_the_owner_switches_branches_while_it_is_checked(home, shop):
    worktree(home, shop, {"d/b": "2\n"})
    merge = Merge(home, shop, "g")
    git(shop, "switch", "-c", "side")
    with pytest.raises(Conflict, match="moved to another commit or branch"):
        merge.land()
    assert read(shop) == FILES and git(shop, "status", "--short") == ""


def test_applying_leaves_a_sparse_checkout_sparse(home, shop):
    worktree(home, shop, {"d/b": "2\n", "poem": "2"})
    git(shop, "sparse-checkout", "set", "other")
    apply_branch(home, shop, "g")
    assert read(shop) == {"poem": "2"} and git(shop, "status", "--short") == ""


@pytest.mark.parametrize("lock", ["index.lock", "refs/heads/main.lock"])
def test_an_apply_that_git_cannot_finish_changes_nothing(home, shop, lock):
    worktree(home, shop, {"poem": "2", "d/b": None, "c": ""})
    write(shop / ".git", {lock: ""})
    with pytest.raises(Unavailable, match="lock"):
        apply_branch(home, shop, "g")
    assert read(shop) == FILES and git(shop, "status", "--short") == ""


def test_a_killed_apply_leaves_files_index_and_branch_all_moved_or_none(home, shop):
    after, outcomes = read(worktree(home, shop, {"poem": "2", "c": ""}).folder), set()
    start = git(shop, "rev-parse", "HEAD")
    for number in itertools.count():
        if not killed_at(number, lambda: apply_branch(home, shop, "g")):
            break
        Snapshots(home, shop / "d").take()
        outcomes.add(moved := git(shop, "rev-parse", "HEAD") != start)
        assert read(shop) == (after if moved else FILES) and git(shop, "status", "--short") == ""
        git(shop, "reset", "--hard", start)
    assert outcomes == {False, True}
