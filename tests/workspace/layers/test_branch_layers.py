"""A branch is lent the owner's ignored files, and nothing else of theirs."""

import os
import subprocess

import pytest

from longwatch.sandbox.instructions import project_instructions
from longwatch.workspace.layers import places
from longwatch.workspace.worktrees import Worktree
from tests.support.repositories import commit, git, read, write
from tests.workspace.layers.bench import LINES, Bench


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
