"""The quick way to resolve paths agrees with the system's."""

import os
from pathlib import Path
from random import Random

from longwatch.sandbox.paths import real_paths

NAMES = ("a", "b", "c", "d")


def route(random, longest):
    return "/".join(random.choices([*NAMES * 3, "..", "..", ".", "missing"], k=random.randint(1, longest)))


def grow(random, folder, root, depth):
    """Folders, files, and links that lead to any of those, to each other or nowhere."""
    for path in (folder / name for name in NAMES):
        kind = random.choice(["folder", "folder", "file", "relative", "relative", "absolute"])
        if kind == "folder" and depth:
            path.mkdir()
            grow(random, path, root, depth - 1)
        elif kind in ("folder", "file"):
            path.touch()
        else:
            path.symlink_to(route(random, 3) if kind == "relative" else f"{root}/{route(random, 3)}")


def test_paths_resolve_as_the_system_resolves_them_through_chains_loops_and_missing_parts(tmp_path):
    for seed in range(40):
        random, root = Random(seed), tmp_path / str(seed)
        root.mkdir()
        grow(random, root, root, depth=2)
        names = ["/", "/..", f"/{root}", f"{root}/", *(f"{root}/{route(random, 6)}" for _ in range(60))]

        assert real_paths(names) == [Path(os.path.realpath(name)) for name in names], seed


def test_a_folder_that_has_become_a_link_is_followed_the_next_time(tmp_path):
    folder = tmp_path.resolve() / "folder"
    assert real_paths([folder / "file"]) == [folder / "file"]

    folder.symlink_to("other")
    assert real_paths([folder / "file"]) == [folder.with_name("other") / "file"]
