"""Trees that are written and compared in Python are the ones that git makes and sees."""

import io
import random

import pytest

from longwatch.errors import LongwatchError, NotFound
from longwatch.workspace.git import join
from longwatch.workspace.objects import EMPTY_TREE, Store
from longwatch.workspace.staging import RAW_CHANGE
from longwatch.workspace.trees import EXECUTABLE, LINK, NONE, PLAIN, File, Trees

# Git sorts a folder as if its name ended in a slash, which lies between `.` and `0`.
NAMES = b"a", b"a.b", b"a0", b"a b", b"\xff\n"


@pytest.fixture
def trees(tmp_path):
    return Trees(Store(tmp_path / "store"))


def written_by_git(trees, base, files):
    with trees.store.scratch() as scratch:
        git = trees.store.git.using(GIT_INDEX_FILE=scratch / "index")
        git.run("read-tree", base)
        entries = (b"%s %s\t%s" % (*file, path) for path, file in files.items())
        git.run("update-index", "-z", "--index-info", input=join(entries))
        return git.text("write-tree", "--missing-ok")


def compared_by_git(trees, before, after):
    raw = RAW_CHANGE.findall(trees.store.git.run("diff-tree", "-r", "-z", before, after))
    return sorted((path, File(one, old), File(two, new)) for one, two, old, new, path in raw)


def test_any_change_gives_the_tree_and_the_differences_that_git_gives(trees):
    dice, tree, kept = random.Random(1), EMPTY_TREE, []
    blobs = [trees.store.add(io.BytesIO(content)) for content in (b"one", b"two")]
    kinds = [NONE, NONE, *(File(mode, blob) for mode in (PLAIN, EXECUTABLE, LINK) for blob in blobs)]
    for step in range(40):
        paths = [b"/".join(dice.choices(NAMES, k=dice.randint(1, 3))) for _ in range(4)]
        files = {path: dice.choice(kinds) for path in sorted(paths)}
        files = {path: NONE for path in trees.files(tree) if dice.random() < 0.2} | files
        before, tree = tree, trees.write(files, tree)
        assert tree == written_by_git(trees, before, dict(sorted(files.items())))
        assert sorted(trees.compare(before, tree)) == compared_by_git(trees, before, tree)
        assert trees.files(tree) == {path: new for path, _, new in compared_by_git(trees, EMPTY_TREE, tree)}
        kept.append(tree)
        if step == 20:  # from here on, some of it is packed
            trees.store.prune(kept, [], 3600)


def test_an_object_that_is_missing_or_cut_short_is_an_error(trees):
    tree = trees.write({b"a": File(PLAIN, trees.store.add(io.BytesIO(b"one")))})
    file = trees.store.path / "objects" / tree[:2] / tree[2:]
    file.write_bytes(file.read_bytes()[:-12])
    with pytest.raises(LongwatchError):
        trees.compare(EMPTY_TREE, tree)
    file.unlink()
    with pytest.raises(NotFound):
        trees.compare(EMPTY_TREE, tree)


def test_a_snapshot_is_listed_though_the_one_that_was_listed_before_has_gone(trees):
    file = File(PLAIN, trees.store.add(io.BytesIO(b"one")))
    trees.files(gone := trees.write({b"a": file}))
    (trees.store.path / "objects" / gone[:2] / gone[2:]).unlink()

    assert trees.files(trees.write({b"b": file})) == {b"b": file}
