"""Which ignored files are outputs."""

from longwatch.workspace.folders import Folder
from longwatch.workspace.layers.outputs import Wanted, written_since
from tests.support.repositories import write


def test_the_checks_of_every_todo_are_read_only_if_more_than_caches_were_written(tmp_path):
    asked = []

    def named():
        asked.append(True)
        return {"out/report.csv", "__pycache__/app.pyc"}

    wanted, cache = Wanted(tmp_path, (), named), b"__pycache__/app.pyc"

    assert wanted.among(tmp_path / "sheet", {cache}) == set()
    assert not asked
    assert wanted.among(tmp_path / "sheet", {cache, b"out/report.csv"}) == {b"out/report.csv"}


def test_a_file_that_the_owner_wrote_since_is_named_unless_the_output_is_the_same(tmp_path):
    with Folder(write(tmp_path, {"same": "new", "other": "mine"})) as folder:
        outputs = dict.fromkeys([b"same", b"other", b"absent"], folder.read(b"same"))
    written = (tmp_path / "other").stat().st_ctime

    assert written_since(tmp_path, outputs, written - 60) == [b"other"]
    assert written_since(tmp_path, outputs, written + 60) == []
