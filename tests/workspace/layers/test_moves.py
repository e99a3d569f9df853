"""A file that an agent moves arrives, or else stays where it was."""

import stat

from longwatch.workspace.snapshots import Snapshots
from tests.support.repositories import commit, git, read, write
from tests.workspace.layers.bench import IGNORED, TRACKED, Bench


async def test_tracked_files_that_git_would_ignore_move_with_their_folder(home, confined, owner):
    write(owner, {"src/node_modules/a": "1\n", "src/build/empty": "", "one.pyc": "1", "src/.env": "mine"})
    git(owner, "add", "--force", "src/node_modules", "src/build", "one.pyc")
    commit(owner)
    moved = {"lib/node_modules/a": "1\n2\n", "lib/build/empty": "", "two.pyc": "1"}
    for branch in (True, False):
        bench = Bench(home, confined, owner, branch)
        await bench.turn("mv src lib; echo 2 >> lib/node_modules/a; mv one.pyc two.pyc")
        files = read(bench.layer.ground.folder)
        assert files.items() >= moved.items() and "lib/.env" not in files
        bench.layer.discard({})


async def test_a_file_that_git_has_no_copy_of_arrives_even_in_an_ignored_place(in_place, owner):
    write(owner, {"thesis": "only copy", "blank": "\0\0"})
    in_place.begin()
    await in_place.run("mv thesis a.txt build; mv blank build/zeros; echo new > made")
    in_place.land(last=False)
    await in_place.run("mv build/thesis build/old")
    in_place.land(last=False)
    in_place.land()
    await in_place.turn("cp made build; rm made")

    kept = {name: text for name, text in TRACKED.items() if name != "a.txt"}
    assert read(owner) == kept | IGNORED | {"build/old": "only copy", "build/zeros": "\0\0"}


async def test_a_file_stays_where_it_was_if_it_cannot_land_where_it_was_moved(in_place, owner):
    write(owner, {"photo": "\0only copy"})
    in_place.begin()
    await in_place.run("mv photo new")
    write(owner, {"new": "\0another"})

    assert in_place.land() == in_place.begin().lost == [b"new", b"photo"]
    assert in_place.land() == []
    assert read(owner)["photo"] == "\0only copy"


async def test_a_private_folder_stays_private_when_it_is_moved(in_place, owner):
    (owner / "src").chmod(0o700)
    await in_place.turn("mv src lib; mkdir -m 750 keys; echo 1 > keys/one")
    assert [stat.S_IMODE((owner / name).stat().st_mode) for name in ("lib", "keys")] == [0o700, 0o750]


async def test_the_owners_ignored_files_get_on_no_branch_by_moving_with_their_folder(home, confined, owner):
    commit(owner, {"src/.gitignore": "keys\n"})
    write(owner, {"src/keys": "secret"})
    bench = Bench(home, confined, owner, branch=True)
    bench.begin()
    await bench.run("mv src lib")
    bench.land(last=False)
    bench.land()
    await bench.turn("true")
    assert {name for name in bench.changed() if name.startswith("lib/")} == {
        "lib/.gitignore",
        "lib/b.txt",
        "lib/deep/c.txt",
    }


async def test_a_folder_that_the_owner_has_moved_meanwhile_is_not_made_again(in_place, owner):
    in_place.begin()
    await in_place.run("touch src/deep/c.txt; echo 2 >> src/b.txt")
    (owner / "src").rename(owner / "lib")
    assert (in_place.land(), (owner / "src").exists()) == ([b"src/b.txt"], False)


def chapter(name):
    return "".join(f"{name} says {number * 7919} and {name} means it\n" for number in range(20))


async def test_a_file_that_git_has_no_copy_of_arrives_even_if_it_is_changed_on_the_way(in_place, owner):
    names = ("edited", "packed", "joined", "later", "dropped")
    write(owner, {name: chapter(name) for name in names})
    await in_place.turn(
        "sed s/and/or/ edited > build/one; gzip packed; mv packed.gz build; cat a.txt joined > build/all;"
        "mv later renamed; echo more >> renamed; seq 200 > build/other; rm edited joined dropped"
    )
    await in_place.turn("mv renamed build/two; echo again >> build/two")

    assert {path.name for path in (owner / "build").iterdir()} == {"app", "one", "packed.gz", "all", "two"}
    assert (owner / "build/two").read_text() == chapter("later") + "more\nagain\n"
    assert not any((owner / name).exists() for name in names)


async def test_a_file_that_is_moved_onto_an_ignored_one_of_the_owners_stays_where_it_was(in_place, owner):
    mine = {"thesis": chapter("thesis"), "notes": chapter("notes"), "build/page": chapter("page")}
    write(owner, mine | {"page": chapter("page")})
    await in_place.turn("mv thesis build/app; cat notes >> .env; echo 1 >> build/page; rm notes page")
    assert read(owner) == TRACKED | IGNORED | mine


async def test_an_undo_keeps_what_the_owner_added_to_a_file_that_the_agent_made_and_moved(
    home, in_place, owner
):
    await in_place.turn("echo made > draft")
    write(owner, {"draft": "made\nmine\n"})
    await in_place.turn("mv draft final")

    Snapshots(home, owner).revert(in_place.spans)

    assert read(owner) == TRACKED | IGNORED | {"draft": "made\nmine\n"}


async def test_a_file_that_is_edited_on_its_way_stays_too_if_it_cannot_land(in_place, owner):
    write(owner, {"notes": chapter("notes")})
    in_place.begin()
    await in_place.run("cat notes >> src/b.txt; rm notes a.txt")
    write(owner, {"src/b.txt": "b\nmine\n"})
    assert in_place.land() == [b"notes", b"src/b.txt"]

    in_place.begin()  # and the markers are left
    assert in_place.land() == [b"notes", b"src/b.txt"]
    assert read(owner)["notes"] == chapter("notes") and "a.txt" not in read(owner)

    await in_place.turn("sed -i '/^[<=>]/d' src/b.txt")
    assert chapter("notes") in read(owner)["src/b.txt"] and "notes" not in read(owner)


async def test_a_file_that_git_has_no_copy_of_arrives_even_if_another_takes_its_name(in_place, owner):
    write(owner, {"notes": chapter("notes"), "plan": chapter("plan")})
    await in_place.turn("mv notes build/old; echo new > notes; cp plan build; echo more >> plan")
    assert read(owner / "build") == {"app": "old\n", "old": chapter("notes")}
