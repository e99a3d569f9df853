"""What an agent wrote lands once, whatever happened to the process or the copy meanwhile."""

import os
import shutil

import pytest

from longwatch.workspace.layers import places
from longwatch.workspace.layers.sheets import Sheet
from tests.support.repositories import read, write
from tests.workspace.layers.bench import IGNORED, TRACKED, Bench


async def test_what_a_command_locked_still_lands_and_is_cleared_away(in_place, owner, home):
    locking = "mkdir -p {0}/deep; echo x > {0}/deep/file; chmod 0 {0}/deep/file {0}/deep; chmod 500 {0}"
    await in_place.turn(f"{locking.format('new')}; {locking.format('__pycache__')}")
    await in_place.check(locking.format("litter"))
    places.shrink(home, "g1")

    assert read(owner)["new/deep/file"] == "x\n"
    assert list(home.work.glob("layers/*")) == []


async def test_a_landing_whose_record_was_lost_is_recorded_by_the_next(in_place, owner):
    def die(_):
        raise KeyboardInterrupt

    in_place.begin()
    await in_place.run("echo new > new.txt")
    with pytest.raises(KeyboardInterrupt):
        in_place.layer.land("u1", die, last=True)

    assert in_place.land() == []
    assert in_place.changed() == {"new.txt": "added"}


async def test_a_turn_lands_whichever_screen_the_next_process_would_choose(
    home, confined, in_place, owner, screens
):
    for number, overlays in enumerate([screens != "overlays", screens == "overlays", screens != "overlays"]):
        in_place.begin()
        await in_place.run(f"echo {number} > src/b.txt; rm -f made; echo {number} > made")
        os.environ["LONGWATCH_OVERLAYS"] = str(int(overlays))
        in_place = Bench(home, confined, owner)

        assert in_place.land() == []
        assert read(owner) == TRACKED | IGNORED | dict.fromkeys(["src/b.txt", "made"], f"{number}\n")


async def test_a_copy_that_is_deleted_to_make_room_deletes_nothing_of_the_owners(home, confined, owner):
    os.environ["LONGWATCH_OVERLAYS"] = "0"
    bench = Bench(home, confined, owner)
    bench.begin()
    shutil.rmtree(bench.confinement.stacks[0].upper)

    assert bench.land() == []
    assert read(owner) == TRACKED | IGNORED
    assert await bench.turn("cat src/b.txt") == "b\n"


async def test_a_file_that_landed_in_mid_turn_can_still_be_taken_back(in_place, owner):
    in_place.begin()
    await in_place.run("echo new > new.txt; echo 1 > a.txt")
    in_place.land(last=False)
    await in_place.run("rm new.txt; echo 2 > a.txt")

    assert in_place.land() == []
    assert read(owner) == TRACKED | IGNORED | {"a.txt": "2\n"}


def test_clearing_a_sheet_follows_no_link_to_the_owners_files(owner, tmp_path):
    sheet = Sheet(tmp_path / "sheet")
    sheet.at(b"src").symlink_to(owner / "src")

    sheet.forget([b"src/b.txt", b"src/deep/c.txt"])

    assert read(owner) == TRACKED | IGNORED


async def test_work_that_has_not_landed_outlasts_clearing_and_pruning(home, confined, owner):
    bench = Bench(home, confined, owner)
    bench.begin()
    await bench.run("echo agent > a.txt")
    places.shrink(home, "g1")
    assert places.holds_work(home, "g1")

    write(owner, {"a.txt": "owner\n"})
    assert bench.land() == [b"a.txt"]
    places.shrink(home, "g1")
    assert places.holds_work(home, "g1")

    bench = Bench(home, confined, owner)
    assert bench.begin().marked == [b"a.txt"]
    assert "agent" in await bench.run("cat a.txt")
