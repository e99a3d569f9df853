"""A check that is marked to run alone really does."""

from tests.support.repositories import repository, write


def test_the_scan_has_ended_before_it_starts(cli, home, tmp_path):
    check = f'[[check]]\nname = "alone"\nrun = "ls {home.state}/scanner/*.vscdb"\nparallel = false\n'
    folder = repository(tmp_path / "project", {"longwatch.toml": check})
    write(folder, {"new.txt": "text to scan\n"})

    assert cli.json("premerge", cwd=folder)["passed"]
