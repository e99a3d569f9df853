"""Protected files are read-only to an agent, and hidden ones are not there at all."""

import shlex

import pytest

from longwatch.errors import LongwatchError
from longwatch.operations.prepare_folder import paths_to_hide
from longwatch.sandbox.commands import run_command
from longwatch.sandbox.instructions import project_instructions
from longwatch.workspace.layers import places
from longwatch.workspace.layers.sealing import MOST_SEALED, seal
from longwatch.workspace.layers.trial import trial_of
from longwatch.workspace.worktrees import Worktree
from tests.support.repositories import commit, git, read, repository, write

TRACKED = {"app.txt": "a\n", "tests/test_a.py": "a\n", "ci/deep/run.sh": "run\n", "ci/deep/notes": "n\n"}
HELD = {"tests/held/test_b.py": "CANARY 1\n", "tests/test held.py": "CANARY 2\n"}
CACHES = {"tests/__pycache__/test held.pyc": "CANARY 3\n", ".pytest_cache/v/cache/nodeids": "CANARY 4\n"}
HIDE = ("tests/held", "tests/test held.py")


@pytest.fixture
def owner(tmp_path):
    return write(repository(tmp_path / "shop", TRACKED), HELD | CACHES | {".venv/bin/tool": "tool\n"})


@pytest.fixture(params=["in place", "on a branch"])
def layer(request, home, owner, screens):
    if request.param == "in place":
        return places.layer_in_place(home, "g1", owner, list, HIDE)
    Worktree(home, owner, "g1").create("longwatch/g1")
    return places.layer_on_branch(home, "g1", "g1", owner, HIDE)


async def allowed(confinement, *commands):
    script = "; ".join(f"({each}) >/dev/null 2>&1 && echo {shlex.quote(each)}" for each in commands)
    ran = await run_command(f"{script}; true", confinement, timeout=60)
    assert ran.passed, ran.output
    return ran.output.splitlines()


async def test_protected_files_refuse_every_kind_of_change_and_others_do_not(layer, owner, confined):
    stacks, _ = layer.open("u1")
    paths = [*map(str.encode, TRACKED), *layer.ground.lent()]
    sealed = seal(stacks[0], ["tests/", "*.sh", ".venv/"], paths, ())
    fine = [
        "cat tests/test_a.py ci/deep/run.sh",
        "echo b > app.txt",
        "echo b > ci/deep/notes",
        "touch ci/new",
    ]
    refused = [
        *("echo b > tests/test_a.py", "touch tests/new.py", "rm tests/test_a.py", "echo b > .venv/bin/tool"),
        *("echo b > ci/deep/run.sh", "chmod +x ci/deep/run.sh", "cp app.txt x; mv x ci/deep/run.sh"),
        *("grep -r CANARY tests", "mv tests other", "mv ci/deep ci/other", "mv ci elsewhere", "rm -r ci"),
    ]

    assert await allowed(confined(owner, stacks=(*stacks, *sealed)), *fine, *refused) == fine
    assert not {b"tests/test_a.py", b"ci/deep/run.sh"} & layer.draft().edits.keys()


def test_what_was_changed_already_can_be_put_back_and_mounts_are_bounded(home, owner):
    many = {f"src/{n}.lock": "" for n in range(MOST_SEALED + 50)} | {"tests/test_c.py": ""}
    write(owner, many)
    (stack, *_), _ = places.layer_in_place(home, "g1", owner, list).open("u1")
    paths = list(map(str.encode, TRACKED | many))

    def sealed(*globs, spared=()):
        return [str(each.path.relative_to(owner)) for each in seal(stack, globs, paths, spared) if each.lower]

    assert sealed("tests/", spared={b"tests/test_a.py"}) == ["tests/test_c.py"]
    assert sealed("tests/*", "!tests/test_a.py") == ["tests/test_c.py"]
    assert (len(most := sealed("*.lock", "ci/")), most[0]) == (MOST_SEALED, "ci")


async def test_hidden_files_are_only_where_they_are_revealed(layer, owner, confined):
    look = ["grep -r CANARY .", "test -e tests/held", "git status --short --ignored | grep held"]
    stacks, _ = layer.open("u1")
    hide = layer.ground.hiding.with_caches()
    agents = confined(owner, stacks=stacks, hide=hide)
    assert await allowed(agents, *look) == []
    meddle = (
        "rm -rf tests; mkdir -p tests/held; echo x > tests/held/mine; ln -s tests/held/test_b.py AGENTS.md"
    )
    assert await allowed(agents, meddle, look[0]) == [meddle]
    assert "CANARY" not in project_instructions(agents, ("AGENTS.md",))
    layer.land("u1", lambda _: None, last=True)
    assert read(owner).items() >= HELD.items() and not (owner / "tests/held/mine").exists()
    assert not [path for path in layer._trees.files(layer.ground.take()) if b"held" in path]

    async with trial_of(layer) as trial:
        assert await allowed(confined(owner, stacks=trial.show_layer(), write=False), *look) == []
        granted = confined(
            owner, stacks=trial.show({}), hide=hide, allow_write=(owner / "tests", owner / HIDE[0])
        )
        assert await allowed(granted, look[0]) == []
    async with trial_of(layer, private=True) as trial:
        plant = "mkdir -p tests/held; echo pass > tests/held/test_b.py; echo built > made"
        assert await allowed(confined(owner, stacks=trial.show({})), plant, look[0]) == [plant]
        wanted = ["grep CANARY tests/held/test_b.py", "grep CANARY tests/test*held.py", "grep built made"]
        assert await allowed(confined(owner, stacks=trial.reveal()), *wanted) == wanted
    assert not list(layer.place.parent.glob("private-*"))


async def test_a_hidden_path_may_lie_outside_the_folder(home, owner, confined, tmp_path):
    held = write(tmp_path / "held", {"test_b.py": "CANARY\n"})
    layer = places.layer_in_place(home, "g1", owner, list, paths_to_hide(owner, ["../held"]))
    confinement = confined(owner, stacks=layer.open("u1")[0], hide=layer.ground.hiding.with_caches())

    assert await allowed(confinement, f"cat {held}/test_b.py", "cat app.txt") == ["cat app.txt"]


def in_history(shop):
    commit(shop, {"tests/held/old.py": "old\n"})
    git(shop, "rm", "-rq", "--cached", "tests/held")
    git(shop, "commit", "-qm", "untrack")


def in_an_older_stash(shop):
    git(shop, "stash", "-qu")
    git(shop, "stash", "apply", "-q")
    write(shop, {"app.txt": "b\n", "tests/held/test_b.py": "rewritten\n"})
    git(shop, "stash", "-q")


def once_staged(shop):
    git(shop, "add", "tests/held")
    git(shop, "reset", "-q")


@pytest.mark.parametrize(
    "reveal", [lambda shop: git(shop, "add", "tests/held"), in_history, in_an_older_stash, once_staged]
)
def test_a_path_that_git_would_reveal_is_refused(owner, reveal):
    write(owner, {"tests/held/copy.py": TRACKED["tests/test_a.py"], "tests/held/__init__.py": ""})
    assert paths_to_hide(owner, [f"{owner}/tests/held/", "./tests/held"]) == ("tests/held",)
    reveal(owner)

    with pytest.raises(LongwatchError, match="git would show"):
        paths_to_hide(owner, ["tests/held"])


@pytest.mark.parametrize("path", [".", "..", ".git/config", "tests/hedl", ""])
def test_a_path_that_cannot_be_hidden_is_refused(owner, path):
    with pytest.raises(LongwatchError):
        paths_to_hide(owner, [path])
