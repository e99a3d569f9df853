"""The owner hears of a file that is gone and that only an undo can bring back."""

from longwatch.testing.model import Shell
from tests.support.goals import CHECK, fixing, reviewed
from tests.support.repositories import commit, read, write


def test_the_report_names_what_git_has_no_copy_of_until_it_is_back(cli, shop, model):
    commit(shop, {".gitignore": "*.tgz\n*.bak\n", "old": "committed\n"})
    mine = {name: f"my {name} of one two\n".replace(" ", f" {name} ") for name in ("a", "b", "c", "d")}
    write(shop, mine | {"mine.bak": "older\n"})
    work = "tar czf all.tgz a; rm a old; mv b mine.bak; echo new > b; echo more >> c; mv d e"
    model.script = reviewed(fixing(Shell(work)))

    report = " ".join(cli("run", "tidy", "--dir", shop, "--check", CHECK).stdout.split())

    assert "git has no copy of: a, b (`longwatch goal undo g1` brings them back, until you prune)" in report
    cli("db", "prune", "--older-than", "1d")
    cli("goal", "undo", "g1")
    assert read(shop).items() >= mine.items() and "no copy" not in cli("goal", "show", "g1").stdout
