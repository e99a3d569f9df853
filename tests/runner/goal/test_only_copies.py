"""The owner hears of a file that is gone and that only an undo can bring back."""

import os

from longwatch.testing.model import Shell
from tests.support.goals import CHECK, fixing, reviewed
from tests.support.repositories import commit, read, write


def prune_all(cli, home, *options):
    for path in home.snapshots.glob("objects/*/*"):
        os.utime(path, (1, 1))
    return cli("db", "prune", "--older-than", "0.001s", *options).stdout


def test_the_report_names_what_git_has_no_copy_of_until_it_is_back(cli, shop, model, home):
    commit(shop, {".gitignore": "*.tgz\n*.bak\n", "old": "committed\n"})
    mine = {name: f"my {name} of one two\n".replace(" ", f" {name} ") for name in ("a", "b", "c", "d")}
    write(shop, mine | {"mine.bak": "older\n"})
    work = "tar czf all.tgz a; rm a old; mv b mine.bak; echo new > b; echo more >> c; mv d e"
    model.script = reviewed(fixing(Shell(work)))

    report = " ".join(cli("run", "tidy", "--dir", shop, "--check", CHECK).stdout.split())

    assert "git has no copy of: a, b (`longwatch goal undo g1` brings them back)" in report
    assert "Kept the snapshots of g1" in prune_all(cli, home)
    cli("goal", "undo", "g1")
    assert read(shop).items() >= mine.items() and "no copy" not in cli("goal", "show", "g1").stdout
    assert "Kept" not in prune_all(cli, home, "--dry-run")

    cli("goal", "continue", "g1", "again")
    model.script = reviewed(fixing(Shell("rm c")))
    assert "git has no copy of: c " in " ".join(cli("run", "--goal", "g1").stdout.split())
    assert "Kept" not in prune_all(cli, home, "--drop-only-copies")
    cli("goal", "undo", "g1", status=1)
