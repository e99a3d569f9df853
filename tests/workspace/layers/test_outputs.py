"""Which ignored files are outputs."""

from longwatch.workspace.layers.outputs import Wanted


def test_the_checks_of_every_todo_are_read_only_if_more_than_caches_were_written(tmp_path):
    asked = []

    def named():
        asked.append(True)
        return {"out/report.csv", "__pycache__/app.pyc"}

    wanted, cache = Wanted(tmp_path, (), named), b"__pycache__/app.pyc"

    assert wanted.among(tmp_path / "sheet", {cache}) == set()
    assert not asked
    assert wanted.among(tmp_path / "sheet", {cache, b"out/report.csv"}) == {b"out/report.csv"}
