"""Published projects with no longwatch.toml: a wrong fix is refused, and the right one is verified.

python is pg8000 in an editable venv, tested against PostgreSQL on an allowed port. npm is concat-map, whose
fix adds a package from an allowed name. cmake is cJSON with a submodule, and cargo is fnv. Unless the goal
is in place, the owner's own files and build pass, and the build is newer than the branch. Meanwhile the owner
edits, commits and switches branches, and must lose no byte.
"""

import itertools
import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import psycopg

from acceptance.harness import Finding
from acceptance.matrix.cell import Cell
from acceptance.matrix.projects import PROJECTS, REGISTRY, REGISTRY_PORT, prepare_project
from acceptance.matrix.users import TOOLCHAINS, prefix_for
from tests.support.networks import World, packages
from tests.support.postgres import Postgres
from tests.support.scratch import CHECKOUT

_AXES = (
    tuple(PROJECTS),
    ("in-place", "branch", "workers", "steward"),
    ("root", "user"),
    ("overlays", "copies"),
)
PARTS = tuple(itertools.chain(*_AXES))


def _chosen(only: tuple[str, ...]) -> list[list[str]]:
    """An axis of which no part is named is taken whole."""
    return [[part for part in axis if part in only] or list(axis) for axis in _AXES]


def prepare(folder: Path, *only: str) -> None:
    subprocess.run([sys.executable, "-I", CHECKOUT / "scripts/lib/install.py", "compilers"], check=True)
    for name in _chosen(only)[0]:
        prepare_project(folder, name)


def run(folder: Path, *only: str) -> Iterator[Finding]:
    projects, ways, users, layers = _chosen(only)
    # Entering a mount namespace leaves the working folder.
    program = ["env", f"--chdir={CHECKOUT}", *map("=".join, TOOLCHAINS.items())]
    program += [sys.executable, "-Em", "acceptance.matrix.cell"]
    marks = {}
    with ExitStack() as opened:
        (folder / "world").mkdir(exist_ok=True)
        world = World(folder / "world", opened)
        world.site(world.far, REGISTRY_PORT, files=packages(f"http://{REGISTRY}:{REGISTRY_PORT}"))
        database = opened.enter_context(Postgres())
        with psycopg.connect(database.url(), autocommit=True) as connection:
            connection.execute("CREATE USER postgres PASSWORD 'pw'")  # as pg8000's tests expect
        world.lend(database.url())
        for user in users:
            cells = list(itertools.product(projects, ways, [user], layers))
            command = [
                *prefix_for(user, world, folder),
                *program,
                folder,
                str(database.port),
                json.dumps(cells),
            ]
            with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as child:
                for cell, faults, seconds in map(json.loads, child.stdout):
                    marks[Cell(*cell)] = "FAILED" if faults else "ok"
                    yield Finding(" ".join(cell), not faults, "\n".join(faults) or f"{seconds:.0f} s")
            if child.returncode:
                yield Finding(f"every cell of {user} ran", False, f"exit status {child.returncode}")
    columns = list(itertools.product(users, layers))
    print(f"\n{'':16}", *(f"{' '.join(column):14}" for column in columns))
    for row in itertools.product(projects, ways):
        print(f"{' '.join(row):16}", *(f"{marks.get((*row, *column), 'not run'):14}" for column in columns))
