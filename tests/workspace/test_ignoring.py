import random
from pathlib import Path

import pytest

from longwatch.workspace.objects import EMPTY_TREE
from longwatch.workspace.snapshots import Snapshots
from tests.support.repositories import git, repository, write


def held(snapshots):
    return {change.path for change in snapshots.changes([(EMPTY_TREE, snapshots.take())])}


def fixed(home, folder):
    return Snapshots(home, folder, Snapshots(home, folder).owners_rules())


def ignored(snapshots, *paths):
    return {path.decode() for path in snapshots.ignoring().ignored(path.encode() for path in paths)}


@pytest.mark.parametrize("kind", [Snapshots, fixed])
def test_every_source_of_gits_counts_and_a_tracked_file_is_never_ignored(home, tmp_path, kind):
    repository(tmp_path, {"app/kept.log": "", "app/out/kept": ""})
    write(Path.home(), {".gitconfig": "[core]\nexcludesFile = ~/mine", "mine": "*.swp"})
    write(tmp_path, {".git/info/exclude": "/app/.env", ".gitignore": "*.log\napp/out/\n"})
    app = repository(tmp_path / "app/lib", {"code": "", "its.log": ""}).parent
    secrets = [".env", "a.log", "a.swp", "lib/key", "out/a"]
    write(app, {"lib/.git/info/exclude": "key", "new": ""} | dict.fromkeys(secrets, ""))
    snapshots, seen = kind(home, app), {"kept.log", "out/kept", "lib/code", "lib/its.log", "new"}
    assert held(snapshots) == seen
    assert snapshots.ignored_roots() == [path.encode() for path in secrets]
    assert ignored(snapshots, *seen, "out/", "out/absent", "no/such.log", ":(x)") == {
        "out/absent",
        "no/such.log",
    }


def test_a_new_subfolder_is_under_its_repositorys_rules(home, tmp_path):
    write(repository(tmp_path, {".gitignore": ".env\n"}), {"new/.env": "", "new/a": ""})
    assert held(Snapshots(home, tmp_path / "new")) == {"a"}


def test_tool_folders_are_ignored_without_git_and_listed_whole(home, tmp_path):
    write(Path.home(), {".config/git/ignore": "*.swp"})
    tools = [
        "env/pyvenv.cfg",
        "env/bin/python",
        "target/CACHEDIR.TAG",
        "web/node_modules/x/a.js",
        "logs/a.swp",
    ]
    snapshots = fixed(home, write(tmp_path, dict.fromkeys([*tools, "a.py"], "")))
    assert held(snapshots) == {"a.py"}
    assert snapshots.ignored_roots() == [b"env", b"logs/a.swp", b"target", b"web/node_modules"]
    assert ignored(snapshots, "logs/", "logs/notes", "x/.venv/", "x/.venv/a") == {"x/.venv/", "x/.venv/a"}


def test_an_agents_edits_of_ignore_files_change_nothing_and_the_owners_do(home, tmp_path):
    lines = "# 1\n# 2\n# 3\n"
    write(tmp_path, {".gitignore": ".env\n" + lines, "src/.gitignore": "key"})
    snapshots = fixed(home, write(tmp_path, {".env": "", "src/a": "", "src/key": "", "lib/b": ""}))
    before, seen = snapshots.take(), held(snapshots)
    write(tmp_path, {".gitignore": "src\n" + lines, "lib/.gitignore": "*"})
    span = before, snapshots.take()
    assert held(snapshots) == seen | {"lib/.gitignore"}
    write(tmp_path, {".gitignore": f"src\n{lines}mine\n"})
    later = Snapshots(home, tmp_path, snapshots.owners_rules([span]))
    assert ignored(later, ".env", "src/a", "src/key", "lib/b", "mine") == {".env", "src/key", "mine"}


def test_an_excluded_file_in_an_earlier_snapshot_is_not_shown_as_deleted(home, tmp_path):
    snapshots = Snapshots(home, write(repository(tmp_path, {}), {".env": "secret"}))
    before = snapshots.take()
    write(tmp_path, {".git/info/exclude": ".env"})
    assert snapshots.diff([(before, snapshots.take())]) == ""


@pytest.mark.parametrize("seed", range(12))
def test_the_rules_ignore_exactly_what_git_does(home, tmp_path, seed):
    chance, folders = random.Random(seed), ["a", "b", "[c]"]
    parts = [*folders, "x", "y", "y", "x", "*", "**", "[ab]", "\\[c]", "?"]

    def pattern():
        glob = "/".join(chance.choices(parts, k=chance.randint(1, 3)))
        return chance.choice(["", "", "!", "/", "#"]) + glob + chance.choice(["", "", "/", " ", "\r"])

    def place(depth):
        return "".join(f"{name}/" for name in chance.choices(folders, k=chance.randint(0, depth)))

    repository(tmp_path, {"a/tracked": "", "a/b/tracked": ""})
    files = [place(4) + chance.choice("xy") for _ in range(80)]
    sources = [
        ".git/info/exclude",
        ".gitignore",
        "a/.gitignore",
        *(place(2) + ".gitignore" for _ in range(4)),
    ]
    write(
        tmp_path,
        dict.fromkeys(files, "") | {name: "\n".join(pattern() for _ in range(3)) for name in sources},
    )
    for folder in (tmp_path, tmp_path / "a", tmp_path / "a/b"):
        seen = set(git(folder, "ls-files", "--cached", "--others", "--exclude-standard").splitlines())
        snapshots = fixed(home, folder)
        assert held(snapshots) == seen
        present = {str(path.relative_to(folder)) for path in folder.rglob("[xy]")}
        assert ignored(snapshots, *present) == present - seen
        assert held(Snapshots(home, folder)) & present == seen & present
