"""A layer under real sandboxes, as an overlay and as a copy: both keep the same promises."""

import os
import random
import shutil
import stat
import subprocess
import sys

import pytest

from longwatch.errors import Conflict
from longwatch.sandbox.commands import run_command
from longwatch.sandbox.instructions import project_instructions
from longwatch.workspace.layers import elsewhere, places
from longwatch.workspace.layers.outputs import Wanted
from longwatch.workspace.layers.result import merge_result
from longwatch.workspace.layers.trial import trial_of
from longwatch.workspace.snapshots import Snapshots
from longwatch.workspace.worktrees import Worktree
from tests.support.repositories import apply_branch, commit, git, read, repository, write

LINES = "".join(f"{number}\n" for number in range(1, 10))
TRACKED = {".gitignore": ".env\nbuild/\n", "a.txt": LINES, "src/b.txt": "b\n", "src/deep/c.txt": "c\n"}
IGNORED = {".env": "secret\n", "build/app": "old\n", "node_modules/pkg/index.js": "pkg\n"}


class Bench:
    """An agent that is only a shell, in a layer over the owner's folder or over a branch of it."""

    def __init__(self, home, confined, folder, branch=False):
        self.home, self.folder, self.spans, self._confined = home, folder, [], confined
        self.worktree = Worktree(home, folder, "g1") if branch else None
        if branch:
            self.worktree.create("longwatch/g1")
            self.layer = places.layer_on_branch(home, "g1", "g1", folder)
        else:
            self.layer = places.layer_in_place(home, "g1", folder, lambda: self.spans)

    def begin(self):
        stacks, conflicts = self.layer.open("u1")
        self.confinement = self._confined(self.folder, stacks=stacks)
        return conflicts

    async def run(self, command, confinement=None):
        result = await run_command(command, confinement or self.confinement, timeout=60)
        assert result.passed, result.output
        return result.output

    def land(self, last=True):
        return self.layer.land(
            "u1", lambda landed: self.spans.append((landed.before, landed.after)), last=last
        )

    async def turn(self, command):
        self.begin()
        output = await self.run(command)
        assert self.land() == []
        return output

    def result(self, *outputs):
        snapshots = Snapshots(self.home, self.layer.ground.folder)
        return merge_result(self.layer, snapshots, self.spans, Wanted(self.folder, outputs), None, False)

    async def check(self, command, *outputs):
        async with trial_of(self.layer) as trial:
            stacks = trial.show(self.result(*outputs).changes)
            return await self.run(command, self._confined(self.folder, stacks=stacks))

    def changed(self):
        return {c.path: c.status for c in Snapshots(self.home, self.layer.ground.folder).changes(self.spans)}


@pytest.fixture
def owner(tmp_path):
    return write(repository(tmp_path / "owner", TRACKED), IGNORED)


@pytest.fixture
def in_place(home, confined, owner, screens):
    return Bench(home, confined, owner)


@pytest.fixture
def on_branch(home, confined, owner, screens):
    return Bench(home, confined, owner, branch=True)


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


async def test_what_a_command_locked_still_lands_and_is_cleared_away(in_place, owner, home):
    locking = "mkdir -p {0}/deep; echo x > {0}/deep/file; chmod 0 {0}/deep/file {0}/deep; chmod 500 {0}"
    await in_place.turn(f"{locking.format('new')}; {locking.format('__pycache__')}")
    await in_place.check(locking.format("litter"))
    places.shrink(home, "g1")

    assert read(owner)["new/deep/file"] == "x\n"
    assert list(home.work.glob("layers/*")) == []


@pytest.mark.parametrize("branch", [False, True], ids=["in place", "on a branch"])
async def test_checks_see_the_modes_and_names_that_the_owner_gets(home, confined, owner, branch):
    def listed():
        return subprocess.run(listing, shell=True, cwd=owner, capture_output=True, text=True).stdout

    listing = "find . -name .git -prune -o ! -type d -printf '%p %y %m %s\\n' | LC_ALL=C sort | cat -v"
    git(owner, "config", "core.fileMode", "false")
    bench, before = Bench(home, confined, owner, branch), listed()
    bench.begin()
    await bench.run(
        "echo x | tee -a a.txt key run; chmod 600 a.txt key; chmod +x run; chmod 700 src/b.txt; "
        r"""ln -s a.txt .gitmodules; mkfifo pipe; mkdir .GIT; touch .GIT/x "$(printf 'a\nb\377')" """
    )
    checked = await bench.check(listing)

    bench.land()
    if branch:
        bench.worktree.commit("Work")
        apply_branch(home, owner, "longwatch/g1")

    assert listed() == checked
    assert "./run f 755" in checked
    if not branch:
        Snapshots(home, owner).revert(bench.spans)
        assert listed() == before


async def test_a_folder_that_holds_the_owners_ignored_files_never_becomes_a_link(in_place, owner):
    write(owner, {"src/.env": "mine\n"})
    in_place.begin()
    await in_place.run("mv src lib; ln -s lib src")

    assert in_place.result().blocked == in_place.land() == in_place.begin().blocked == [b"src"]
    assert await in_place.run("test ! -L src && cat src/.env lib/b.txt") == "mine\nb\n"


async def test_a_landing_whose_record_was_lost_is_recorded_by_the_next(in_place, owner):
    def die(_):
        raise KeyboardInterrupt

    in_place.begin()
    await in_place.run("echo new > new.txt")
    with pytest.raises(KeyboardInterrupt):
        in_place.layer.land("u1", die, last=True)

    assert in_place.land() == []
    assert in_place.changed() == {"new.txt": "added"}


async def test_a_turn_lands_whichever_screen_the_next_process_would_choose(
    home, confined, in_place, owner, screens
):
    for number, overlays in enumerate([screens != "overlays", screens == "overlays", screens != "overlays"]):
        in_place.begin()
        await in_place.run(f"echo {number} > src/b.txt; rm -f made; echo {number} > made")
        os.environ["LONGWATCH_OVERLAYS"] = str(int(overlays))
        in_place = Bench(home, confined, owner)

        assert in_place.land() == []
        assert read(owner) == TRACKED | IGNORED | dict.fromkeys(["src/b.txt", "made"], f"{number}\n")


async def test_a_copy_that_is_deleted_to_make_room_deletes_nothing_of_the_owners(home, confined, owner):
    os.environ["LONGWATCH_OVERLAYS"] = "0"
    bench = Bench(home, confined, owner)
    bench.begin()
    shutil.rmtree(bench.confinement.stacks[0].upper)

    assert bench.land() == []
    assert read(owner) == TRACKED | IGNORED
    assert await bench.turn("cat src/b.txt") == "b\n"


async def test_a_file_that_landed_in_mid_turn_can_still_be_taken_back(in_place, owner):
    in_place.begin()
    await in_place.run("echo new > new.txt; echo 1 > a.txt")
    in_place.land(last=False)
    await in_place.run("rm new.txt; echo 2 > a.txt")

    assert in_place.land() == []
    assert read(owner) == TRACKED | IGNORED | {"a.txt": "2\n"}


async def test_only_outputs_of_the_agents_ignored_files_are_in_a_clean_run(in_place):
    in_place.begin()
    await in_place.run("echo mine | tee build/app build/data.json node_modules/pkg/data.json .env")

    assert (
        await in_place.check("cat build/* .env; ls node_modules/pkg", "*.json")
        == "old\nmine\nsecret\nindex.js\n"
    )
    assert set(in_place.result("node_modules/").outputs) == {b"node_modules/pkg/data.json"}
    await in_place.check("echo gone > a.txt; rm -r node_modules")
    assert await in_place.check("cat a.txt node_modules/pkg/index.js") == LINES + "pkg\n"


async def test_a_branch_is_lent_the_owners_ignored_files_and_nothing_else_of_theirs(on_branch, owner):
    write(
        owner, {"a.txt": "uncommitted\n", "notes/draft.md": "draft\n", "src/b.txt": None, "AGENTS.md": "new"}
    )
    on_branch.begin()

    seen = await on_branch.run("pwd; cat a.txt src/b.txt .env; ls; git status -sb -uno")

    assert seen == f"{owner}\n{LINES}b\nsecret\na.txt\nbuild\nnode_modules\nsrc\n## longwatch/g1\n"
    assert project_instructions(on_branch.confinement, ("AGENTS.md",)) == ""
    write(owner, {"a.txt": "edited again\n"})
    await on_branch.run("rm -r build; echo hidden.txt >> .gitignore; echo x | tee -a a.txt hidden.txt")
    on_branch.land()
    on_branch.worktree.commit("Work")
    assert git(owner, "show", "longwatch/g1:a.txt", "longwatch/g1:hidden.txt") == LINES + "x\nx"
    assert read(owner)["build/app"] == "old\n"


async def test_a_link_in_the_place_of_a_lent_folder_is_no_way_to_replace_it(on_branch):
    await on_branch.turn("rm -r node_modules; ln -s src node_modules")

    assert on_branch.changed() == {}
    assert await on_branch.check("cat node_modules/pkg/index.js") == "pkg\n"


async def test_another_workers_ignored_file_is_in_no_clean_run_unless_it_is_an_output(home, confined, owner):
    bench = Bench(home, confined, owner, branch=True)
    await bench.turn("echo theirs > build/app")
    Worktree(home, owner, "t1").create("longwatch/g1-t1", "longwatch/g1")
    bench.layer = places.layer_on_branch(home, "g1", "t1", owner)

    assert await bench.turn("cat build/app") == "theirs\n"
    assert await bench.check("cat build/app") == "old\n"


async def test_an_edit_of_the_same_size_and_time_is_seen_by_checks_and_kept_by_landing(in_place, owner):
    before = (owner / "src/b.txt").stat()
    in_place.begin()
    await in_place.run(
        "cp -p src/deep/c.txt $TMPDIR; echo C > src/deep/c.txt; touch -r $TMPDIR/c.txt src/deep/*"
    )
    checked = in_place.result().snapshot
    assert await in_place.check("cat src/b.txt src/deep/c.txt") == "b\nC\n"

    write(owner, {"src/b.txt": "B\n"})
    os.utime(owner / "src/b.txt", ns=(before.st_atime_ns, before.st_mtime_ns))

    assert in_place.result().snapshot != checked
    assert await in_place.check("cat src/b.txt") == "B\n"
    assert in_place.land() == []
    assert read(owner / "src") == {"b.txt": "B\n", "deep/c.txt": "C\n"}


async def test_a_subfolder_on_a_branch_sees_its_repository_and_writes_only_in_itself(
    home, confined, owner, screens
):
    write(owner, {"a.txt": "uncommitted\n"})
    bench = Bench(home, confined, owner / "src", branch=True)

    seen = await bench.turn(
        "cat ../a.txt ../.env; echo new > new.txt; git status -s .; ! touch ../x 2>/dev/null"
    )

    assert seen == LINES + "secret\n?? new.txt\n"
    assert bench.changed() == {"new.txt": "added"}


@pytest.mark.parametrize("ahead", [0, 3600], ids=["just built", "dated ahead"])
async def test_a_lent_build_hides_no_change_and_is_not_redone_for_nothing(
    home, confined, owner, screens, ahead
):
    rules = "build/app: a.txt\n\t@cp a.txt $@\nbuild/b: src/b.txt\n\t@cp $< $@; echo rebuilt\n"
    commit(owner, {"Makefile": rules})
    bench = Bench(home, confined, owner, branch=True)
    await bench.turn("true")
    write(owner, {"a.txt": "the owner's\n"})
    subprocess.run(["make", "build/app", "build/b"], cwd=owner, check=True, capture_output=True)
    built = (owner / "build/app").stat().st_mtime + ahead
    os.utime(owner / "build/app", (built, built))

    assert await bench.check("make -s build/app build/b 2>/dev/null; cat build/app") == LINES


async def test_a_worktree_from_before_layers_keeps_its_ignored_files_for_the_agent(
    home, confined, owner, screens
):
    worktree = Worktree(home, owner, "g1")
    worktree.create("longwatch/g1")
    write(worktree.folder, {"build/report": "report\n", "node_modules/pkg/index.js": "tied to this path\n"})
    write(worktree.folder, {"src/.gitignore": "hidden.txt\n", "src/hidden.txt": "in no commit\n"})
    bench = Bench(home, confined, owner, branch=True)

    await bench.check("! test -e src/hidden.txt")
    assert await bench.turn("cat build/report node_modules/pkg/index.js") == "report\npkg\n"
    await bench.check("! test -e build/report")


async def test_without_mounts_an_editable_install_runs_the_copy_or_the_goal_is_refused(
    home, confined, owner, monkeypatch
):
    monkeypatch.setattr(elsewhere, "CAN_MOUNT", False)
    os.environ["LONGWATCH_OVERLAYS"] = "0"
    commit(owner, {"src/shop.py": "print('old')\n", ".gitignore": ".venv\n"})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", owner / ".venv"], check=True)
    write(next(owner.glob(".venv/lib/*/site-packages")), {"shop.pth": str(owner / "src")})
    bench = Bench(home, confined, owner, branch=True)
    stacks, _ = bench.layer.open("u1")

    script = "sed -i s/old/new/ src/shop.py; python -Bc 'import shop'; git status -sb"
    seen = await bench.run(script, elsewhere.through(confined(owner), stacks))
    bench.land()

    assert (seen, bench.changed()) == ("new\n## longwatch/g1\n M src/shop.py\n", {"src/shop.py": "modified"})
    outside = shutil.copytree(owner / ".venv", owner.with_name("environment"), symlinks=True)
    with pytest.raises(Conflict, match="would run your own copy of the code"):
        elsewhere.through(confined(owner, path=str(outside / "bin")), stacks)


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
