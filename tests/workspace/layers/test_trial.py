"""A check sees the result as the owner would get it."""

import os
import shutil
import subprocess
import sys

import pytest

from longwatch.errors import Conflict
from longwatch.workspace.layers import elsewhere
from longwatch.workspace.snapshots import Snapshots
from tests.support.repositories import apply_branch, commit, git, read, write
from tests.support.waiting import wait_until
from tests.workspace.layers.bench import LINES, Bench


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


def test_a_file_that_the_owner_rewrote_or_removed_during_a_check_is_noticed(home, confined, owner):
    ground = Bench(home, confined, owner).layer.ground
    began = (owner / "a.txt").stat().st_ctime_ns

    def is_rewritten():
        return (write(owner, {"src/b.txt": "b\n"}) / "src/b.txt").stat().st_ctime_ns > began

    wait_until(is_rewritten, "the clock to tick")

    assert ground.touched([b"a.txt", b"src/b.txt", b"gone"], began) == [b"gone", b"src/b.txt"]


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
