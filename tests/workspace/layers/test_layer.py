"""What an agent writes lands merged with the owner's edits, and their ignored files never change."""

import os
import random
import shutil
import stat
import subprocess

import pytest

from tests.support.repositories import git, read, repository, write
from tests.workspace.layers.bench import IGNORED, LINES, TRACKED


async def test_the_setting_chooses_between_an_overlay_and_a_copy(in_place, screens):
    assert ("overlay" in await in_place.turn("stat -f -c %T .")) == (screens == "overlays")


async def test_nothing_reaches_the_folder_until_it_lands_and_ignored_files_never_do(in_place, owner):
    in_place.begin()
    await in_place.run("echo new > new.txt; rm -r src/deep node_modules .env; echo mine > build/app")
    assert read(owner) == TRACKED | IGNORED

    in_place.land()

    assert in_place.changed() == {"new.txt": "added", "src/deep/c.txt": "deleted"}
    assert not (owner / "src/deep").exists()
    assert {name: read(owner)[name] for name in IGNORED} == IGNORED
    assert (
        await in_place.turn("cat build/app; ls -A") == "mine\n.git\n.gitignore\na.txt\nbuild\nnew.txt\nsrc\n"
    )
    assert await in_place.check("cat build/app .env node_modules/pkg/index.js") == "old\nsecret\npkg\n"


async def test_a_landed_file_does_not_hide_the_owners_later_edit(in_place, owner):
    await in_place.turn("echo agent > a.txt; rm -r src; mkdir src; echo again > src/b.txt")
    write(owner, {"a.txt": "owner\n", "src/theirs.txt": "theirs\n"})

    assert await in_place.turn("cat a.txt src/*") == "owner\nagain\ntheirs\n"


async def test_edits_of_both_merge_and_only_the_agents_are_its_change(in_place, owner):
    in_place.begin()
    await in_place.run("sed -i s/^1/agent/ a.txt; touch src/b.txt")
    write(owner, {"a.txt": LINES.replace("9", "owner"), "src/b.txt": "edited\n", "draft.md": "draft\n"})
    await in_place.run("rm -f draft.md")
    merged = LINES.replace("1", "agent").replace("9", "owner")
    checked = in_place.result().snapshot

    assert await in_place.check("cat a.txt src/b.txt") == merged + "edited\n"
    assert in_place.land() == []
    assert read(owner) == TRACKED | IGNORED | {
        "a.txt": merged,
        "src/b.txt": "edited\n",
        "draft.md": "draft\n",
    }
    assert (in_place.changed(), in_place.result().snapshot) == ({"a.txt": "modified"}, checked)


async def test_a_conflict_leaves_the_owners_file_alone_until_the_agent_has_resolved_it(in_place, owner):
    write(owner, {"logo": b"\0old"})
    in_place.begin()
    await in_place.run(r"echo agent > src/b.txt; printf '\0agent' > logo; echo fine > new.txt")
    write(owner, {"src/b.txt": "owner\n", "logo": b"\0owner"})

    assert in_place.land() == [b"logo", b"src/b.txt"]
    conflicts = in_place.begin()
    assert (conflicts.marked, conflicts.lost) == ([b"src/b.txt"], [b"logo"])
    assert (await in_place.run("cat src/b.txt")).split("\n")[1:4] == ["owner", "=======", "agent"]
    assert in_place.land() == [b"src/b.txt"]
    assert [read(owner)[name] for name in ("src/b.txt", "logo", "new.txt")] == [
        "owner\n",
        "\0owner",
        "fine\n",
    ]

    await in_place.turn("grep -q '^<<<<<<<' src/b.txt && echo both > src/b.txt")
    assert read(owner)["src/b.txt"] == "both\n"


async def test_the_agents_ignore_files_change_nothing(in_place, owner):
    await in_place.turn("printf 'hidden.txt\\nsrc/\\n' > .gitignore; echo 1 > hidden.txt; echo mine > .env")
    await in_place.turn("echo 2 > hidden.txt; echo 3 > src/new.txt; echo mine > build/app")

    assert in_place.changed() == {".gitignore": "modified", "hidden.txt": "added", "src/new.txt": "added"}
    assert [read(owner)[name] for name in ("hidden.txt", ".env", "build/app")] == ["2\n", "secret\n", "old\n"]


async def test_a_caches_marker_that_the_agent_adds_hides_none_of_the_owners_files(in_place, owner):
    write(owner, {"notes/draft.md": "draft\n"})
    await in_place.turn("touch notes/CACHEDIR.TAG")
    await in_place.turn("echo more >> notes/draft.md")

    assert read(owner)["notes/draft.md"] == "draft\nmore\n"


async def test_an_ignored_file_of_the_agents_never_replaces_one_that_the_owner_comes_to_track(
    in_place, owner
):
    await in_place.turn("echo mine > .env")
    git(owner, "add", "--force", ".env")

    assert await in_place.turn("cat .env") == "secret\n"
    assert in_place.changed() == {}


async def test_a_cache_of_the_agents_never_removes_what_the_owner_puts_in_its_folders_place(in_place, owner):
    await in_place.turn("touch src/deep/c.pyc")
    shutil.rmtree(owner / "src/deep")
    write(owner, {"src/deep": "now a file\n"})

    assert await in_place.turn("cat src/deep") == "now a file\n"
    assert in_place.changed() == {}


async def test_no_git_folder_lands_and_no_new_tool_folder(in_place, owner):
    repository(owner / "vendor", {"lib.txt": "lib\n"})
    await in_place.turn(
        "rm -r vendor; git init -q new; echo x > new/x; mkdir env; touch env/pyvenv.cfg env/x"
    )

    assert in_place.changed() == {"vendor/lib.txt": "deleted", "new/x": "added"}
    assert git(owner / "vendor", "show", "HEAD:lib.txt") == "lib"
    assert not (owner / "new/.git").exists()


async def test_a_folder_that_holds_the_owners_ignored_files_never_becomes_a_link(in_place, owner):
    write(owner, {"src/.env": "mine\n"})
    in_place.begin()
    await in_place.run("mv src lib; ln -s lib src")

    assert in_place.result().blocked == in_place.land() == in_place.begin().blocked == [b"src"]
    assert await in_place.run("test ! -L src && cat src/.env lib/b.txt") == "mine\nb\n"


def tree(folder):
    found = {}
    for parent, folders, files in os.walk(folder):
        folders[:] = set(folders) - {".git"}
        for path in (os.path.join(parent, name) for name in (*files, *folders)):
            if os.path.islink(path):
                found[os.path.relpath(path, folder)] = os.readlink(path)
            elif os.path.isfile(path):
                with open(path) as file:
                    found[os.path.relpath(path, folder)] = file.read(), os.stat(path).st_mode & stat.S_IXUSR
    return found


@pytest.mark.parametrize("seed", range(3))
async def test_what_lands_is_what_the_same_commands_leave_in_a_plain_folder(in_place, owner, tmp_path, seed):
    plain, dice = shutil.copytree(owner, tmp_path / "plain"), random.Random(seed)
    paths = ["a.txt", "src", "src/b.txt", "src/deep", "src/deep/c.txt", "new", "new/file", "'odd name'"]
    steps = [
        *["rm -rf {0}; mkdir -p $(dirname {0}); echo {2} > {0}", "echo {2} >> {0}", "rm -rf {0}"],
        *["rm -rf {0}; mkdir -p {0}; echo {2} > {0}/file", "chmod +x {0}", "touch -c {0}"],
        *["rm -rf {0}; ln -s nowhere/{2} {0}", "mv -T {0} moved{2}"],
    ]
    for _ in range(4):
        chosen = (dice.choice(steps).format(*dice.sample(paths, 2), dice.randrange(10**6)) for _ in range(5))
        script = f"({'; '.join(chosen)}) 2>/dev/null; true"
        subprocess.run(["sh", "-c", script], cwd=plain, check=True)
        await in_place.turn(script)

        assert tree(owner) == tree(plain), script
