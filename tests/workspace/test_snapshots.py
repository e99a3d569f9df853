import os
import random
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from longwatch.errors import Conflict, NotFound
from longwatch.workspace.objects import EMPTY_TREE
from longwatch.workspace.snapshots import Snapshots
from tests.support.repositories import booby_trap, git, read, repository, write
from tests.support.waiting import wait_until

POEM = "".join(f"line {number}\n" for number in range(20))


@pytest.fixture
def snapshots(home, tmp_path):
    return Snapshots(home, tmp_path)


def turn(snapshots, files):
    before = snapshots.take()
    write(snapshots.folder, files)
    return before, snapshots.take()


def changes(snapshots, *spans):
    return {change.path: change.status for change in snapshots.changes(spans)}


def held(snapshots):
    return set(changes(snapshots, (EMPTY_TREE, snapshots.take())))


def test_changes_are_seen_in_a_folder_without_git_whatever_the_names(snapshots, tmp_path):
    odd = ["two words", "line\nbreak", "中文.txt", "-flag", ":(glob)*", 'quo"te', "git~1"]
    write(tmp_path, {"kept": "1", "edited": "1", "deleted": "1"})
    span = turn(snapshots, {"edited": "2", "deleted": None, "\udcff": "x"} | dict.fromkeys(odd, "x"))
    added = dict.fromkeys([*odd, "\\xff"], "added")
    assert changes(snapshots, span) == {"edited": "modified", "deleted": "deleted"} | added
    snapshots.revert([span])
    assert read(tmp_path) == {"kept": "1", "edited": "1", "deleted": "1"}


def test_the_users_repository_is_untouched_and_its_gc_loses_nothing(snapshots, tmp_path):
    repository(tmp_path, {"a": "1\n"})
    before = {path: path.read_bytes() for path in (tmp_path / ".git").rglob("*") if path.is_file()}
    span = turn(snapshots, {"a": "2\n"})
    assert before == {path: path.read_bytes() for path in (tmp_path / ".git").rglob("*") if path.is_file()}
    git(tmp_path, "gc", "--prune=now")
    shutil.rmtree(tmp_path)
    assert "-1\n+2\n" in snapshots.diff([span])
    with pytest.raises(NotFound, match="is gone"):
        snapshots.take()


def test_ignored_files_and_junk_are_left_out_unless_the_user_tracks_them(snapshots, tmp_path):
    repository(tmp_path, {"kept.log": "1", "node_modules/ours.js": "1"})
    write(tmp_path, {".gitignore": "*.log\n", "a.log": "", "node_modules/x.js": "", "__pycache__/a.pyc": ""})
    assert held(snapshots) == {".gitignore", "kept.log", "node_modules/ours.js"}
    assert changes(snapshots, turn(snapshots, {"kept.log": None})) == {"kept.log": "deleted"}
    assert changes(snapshots, turn(snapshots, {"kept.log": "2"})) == {"kept.log": "added"}
    git(tmp_path, "add", "--force", "a.log")
    assert "a.log" in held(snapshots)


def test_a_file_leaves_once_ignored_and_an_ignore_file_cannot_hide_itself(snapshots, tmp_path):
    write(tmp_path, {"dist/out": "1"})
    span = turn(snapshots, {".gitignore": "dist\n", "tests/.gitignore": "*\n", "tests/conftest.py": ""})
    assert changes(snapshots, span) == {
        ".gitignore": "added",
        "tests/.gitignore": "added",
        "dist/out": "deleted",
    }
    snapshots.revert([span])
    assert read(tmp_path)["dist/out"] == "1"


def test_a_subfolder_holds_its_own_files_under_its_repositorys_rules(home, tmp_path):
    repository(tmp_path, {".gitignore": "*.log\n", "outside": "", "app/a": "1"})
    snapshots = Snapshots(home, write(tmp_path / "app", {"a.log": ""}))
    repository(tmp_path / "app/vendor", {"v": "1"})
    assert held(snapshots) == {"a", "vendor/v"}
    span = turn(snapshots, {"a": None, "vendor/v": None, "../outside": "2"})
    assert span[1] == EMPTY_TREE
    snapshots.revert([span])
    assert read(tmp_path / "app") == {"a": "1", "a.log": "", "vendor/v": "1"}


def test_a_repository_above_that_ignores_everything_hides_nothing(home, tmp_path):
    repository(tmp_path, {"dotfile": ""})
    write(tmp_path, {".gitignore": "*\n", "shop/a": ""})
    assert held(Snapshots(home, tmp_path / "shop")) == {"a"}


def test_files_in_submodules_and_nested_repositories_are_ordinary_files(home, tmp_path):
    library, shop = repository(tmp_path / "library", {"l": "1"}), repository(tmp_path / "shop", {"was": ""})
    git(shop, "submodule", "add", str(library), "lib")
    git(write(shop / "new", {"n": ""}), "init")
    snapshots = Snapshots(home, shop)
    assert held(snapshots) == {"was", ".gitmodules", "lib/l", "new/n"}
    before = snapshots.take()
    write(shop, {"was": None, "lib/l": "2"})
    repository(shop / "was", {"w": ""})
    assert changes(snapshots, (before, snapshots.take())) == {
        "was": "deleted",
        "was/w": "added",
        "lib/l": "modified",
    }


def test_what_a_repository_tracks_counts_though_it_was_made_after_the_first_look(snapshots, tmp_path):
    inner = write(tmp_path / "lib", {".gitignore": "*.dat", "kept.dat": "1"})
    assert held(snapshots) == {"lib/.gitignore"}
    git(repository(inner, {}), "add", "--force", "kept.dat")
    assert held(snapshots) == {"lib/.gitignore", "lib/kept.dat"}


def test_a_file_cannot_hide_by_keeping_its_time_and_size(snapshots, tmp_path):
    trees = set()
    for digit in "12345":
        write(tmp_path, {"a": digit})
        os.utime(tmp_path / "a", (1e9, 1e9))
        trees.add(snapshots.take())
    assert len(trees) == 5


def test_nothing_in_the_folder_or_environment_runs_or_alters_bytes(home, tmp_path, monkeypatch):
    shop, proof = repository(tmp_path / "shop", {"a.txt": "1"}), tmp_path / "ran"
    booby_trap(repository(shop / "inner", {"b.txt": "1"}), proof)
    booby_trap(shop, proof)
    write(shop, {".gitattributes": "* text eol=lf ident -diff filter=x=y\n", "a.txt": "$Id: x $\r\n"})
    shutil.copy(shop / ".git/trap", write(shop / ".venv/bin", {"git": ""}) / "git")
    monkeypatch.setenv("PATH", f"{shop}/.venv/bin:{os.environ['PATH']}")
    monkeypatch.setenv("GIT_INDEX_FILE", str(tmp_path / "ran"))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(shop / ".git/config"))
    snapshots = Snapshots(home, shop)
    span = turn(snapshots, {"a.txt": "2\n", "inner/b.txt": "2"})
    assert "-$Id: x $\r\n" in snapshots.diff([span])
    snapshots.revert([span])
    assert (shop / "a.txt").read_bytes() == b"$Id: x $\r\n"
    assert not proof.exists()


def test_threads_and_processes_agree(snapshots, home, tmp_path):
    write(tmp_path, {str(number): str(number) for number in range(50)})
    script = (
        "from pathlib import Path; from longwatch.home import Home;"
        "from longwatch.workspace.snapshots import Snapshots; print(Snapshots(Home.open(), Path()).take())"
    )
    with ThreadPoolExecutor() as pool:
        other = pool.submit(subprocess.check_output, [sys.executable, "-c", script], cwd=tmp_path, text=True)
        trees = set(pool.map(lambda _: Snapshots(home, tmp_path).take(), range(8)))
    assert trees == {other.result().strip()}


def test_a_process_killed_while_it_saves_many_files_loses_nothing(snapshots, home, tmp_path):
    files = {str(number): f"{number}\n" for number in range(1000)}
    script = (
        "from pathlib import Path; from longwatch.home import Home;"
        "from longwatch.workspace.snapshots import Snapshots; Snapshots(Home.open(), Path()).take()"
    )
    with subprocess.Popen([sys.executable, "-c", script], cwd=write(tmp_path, files)) as process:
        wait_until(lambda: any(home.snapshots.glob("objects/pack/*")), "git to start on a pack")
        process.kill()
    snapshots.revert([turn(snapshots, dict.fromkeys(files))])
    assert read(tmp_path) == files


@pytest.mark.parametrize("suffix", [".lock", ".memo", ""])
def test_what_a_crash_leaves_behind_is_repaired(snapshots, home, tmp_path, suffix):
    before = turn(snapshots, {"a": "1", "b": "1"})[1]
    (memo,) = home.snapshots.glob("indexes/*.memo")
    memo.with_suffix(suffix).write_text("torn")
    write(tmp_path, {"a": "2"})
    assert changes(snapshots, (before, snapshots.take())) == {"a": "modified"}


def test_edits_between_spans_are_not_the_agents_and_survive_an_undo(snapshots, tmp_path):
    write(tmp_path, {"poem": POEM})
    first = turn(snapshots, {"poem": POEM.replace("line 1\n", "one\n"), "draft": "x"})
    write(tmp_path, {"poem": read(tmp_path)["poem"].replace("line 10", "owner"), "notes": "mine"})
    second = turn(snapshots, {"poem": read(tmp_path)["poem"].replace("line 19", "last"), "draft": None})
    assert changes(snapshots, first, second) == {"poem": "modified"}
    diff = snapshots.diff([first, second])
    assert "+one" in diff and "+last" in diff and "owner" not in diff
    assert snapshots.diff([first], limit=10).endswith("more bytes left out …]\n")

    done = read(tmp_path)
    undo = snapshots.revert([first, second])
    assert read(tmp_path) == {"poem": POEM.replace("line 10", "owner"), "notes": "mine"}
    snapshots.revert([undo])
    assert read(tmp_path) == done


def test_spans_from_several_folders_are_read_together(home, tmp_path):
    one, two = (Snapshots(home, write(tmp_path / name, {"poem": POEM})) for name in "12")
    spans = [turn(one, {"poem": "first\n" + POEM}), turn(two, {"poem": POEM + "last\n"})]
    assert {"+first", "+last"} <= set(one.diff(spans).splitlines())


@pytest.mark.parametrize(
    ("agent", "owner", "named"),
    [
        ({"a": "agent"}, {"a": "owner"}, "a"),
        ({"new": "agent"}, {"new": "owner"}, "new"),
        ({"a": None}, {".gitignore": "a\n", "a": "ignored"}, "a"),
        ({"a": None}, {"a/__pycache__/ignored": "x"}, "a"),
        ({"d/b": None}, {}, "d/b"),
    ],
)
def test_undo_refuses_whole_when_anything_is_in_the_way(snapshots, tmp_path, agent, owner, named):
    write(tmp_path, {"a": "1", "d/b": "1", "other": "1"})
    span = turn(snapshots, agent | {"other": "2"})
    if not owner:
        (tmp_path / "d").rmdir()
        (tmp_path / "d").symlink_to(tmp_path.parent)
    before = read(write(tmp_path, owner))
    with pytest.raises(Conflict, match=f"in the way in {named};"):
        snapshots.revert([span])
    assert read(tmp_path) == before


def test_undo_keeps_the_owners_file_that_an_agent_stopped_ignoring(snapshots, tmp_path):
    files = {".gitignore": ".env\n", ".env": "mine"}
    write(tmp_path, files)
    snapshots.revert([turn(snapshots, {".gitignore": "", "new": "x"})])
    assert read(tmp_path) == files


def test_undo_restores_modes_and_links_and_keeps_a_private_file_private(home, tmp_path):
    shop = write(tmp_path / "shop", {"tool": "1", "private": "1", "d/a": "1"})
    (shop / "tool").chmod(0o755)
    (shop / "private").chmod(0o600)
    snapshots = Snapshots(home, shop)
    before = snapshots.take()
    (shop / "tool").chmod(0o644)
    shutil.rmtree(shop / "d")
    (shop / "d").symlink_to(write(tmp_path / "outside", {"a": "theirs"}))
    write(shop, {"private": "2"})
    snapshots.revert([(before, snapshots.take())])
    assert snapshots.take() == before
    assert (shop / "private").stat().st_mode & 0o777 == 0o600
    assert read(tmp_path / "outside") == {"a": "theirs"}


@pytest.mark.parametrize("seed", range(3))
def test_any_run_of_turns_is_undone_and_redone_exactly(snapshots, tmp_path, seed):
    chance, states, spans = random.Random(seed), [{}], []
    for _ in range(8):
        before = snapshots.take()
        for _ in range(3):
            path = tmp_path.joinpath(*chance.choices("ab", k=chance.randint(1, 3)))
            for file in filter(os.path.isfile, (path, *path.parents)):
                file.unlink()
            shutil.rmtree(path, ignore_errors=True)
            write(tmp_path, {path: chance.choice("xyz")} if chance.random() < 0.8 else {})
        spans.append((before, snapshots.take()))
        states.append(read(tmp_path))
        assert held(snapshots) == states[-1].keys()
    kept = chance.randrange(8)
    undo = snapshots.revert(spans[kept:])
    assert read(tmp_path) == states[kept]
    snapshots.revert([undo])
    assert read(tmp_path) == states[-1]


def test_pruning_frees_only_what_nobody_keeps(snapshots, tmp_path):
    kept, dropped, present = (turn(snapshots, {"a": text})[1] for text in "123")
    snapshots.prune([])
    assert "+2" in snapshots.diff([(kept, dropped)])
    snapshots.prune([kept, "f" * 40], grace=0)
    assert "-1" in snapshots.diff([(kept, present)])
    with pytest.raises(NotFound):
        snapshots.changes([(kept, dropped)])
