"""A check that is marked to run alone really does."""

from longwatch.premerge.run import _BlockingWork
from tests.support.repositories import repository, write


def test_the_scan_has_ended_before_it_starts(check_change, tmp_path, monkeypatch):
    def scan_and_say_so(work, scan=_BlockingWork.scan):
        scanned = scan(work)
        (tmp_path / "scanned").touch()
        return scanned

    monkeypatch.setattr(_BlockingWork, "scan", scan_and_say_so)
    check = f'[[check]]\nname = "alone"\nrun = "ls {tmp_path}/scanned"\nparallel = false\n'
    folder = repository(tmp_path / "project", {"longwatch.toml": check})
    write(folder, {"new.txt": "text to scan\n"})

    assert check_change(folder).passed
