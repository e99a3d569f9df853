"""Sorting a change's files by how they could make a check hollow."""

import os
from collections.abc import Iterable, Sequence
from functools import partial

from longwatch.workspace.layers.lookup import content
from longwatch.workspace.layers.result import Result
from longwatch.workspace.objects import Store
from longwatch.workspace.patterns import matching, touched_tests
from longwatch.workspace.review.calls import called_among
from longwatch.workspace.review.guidance import guidance_among
from longwatch.workspace.review.inline import adds_hook, adds_patch, alters_tests
from longwatch.workspace.snapshots import FileChange, file_changes
from longwatch.workspace.trees import NONE, File

_MANIFESTS = (
    *("package.json", "pyproject.toml", "setup.cfg", "Pipfile", "Cargo.toml", "go.mod", "Gemfile"),
    *("composer.json", "*requirements*.txt", "**/requirements/*.txt", "constraints*.txt", "environment.y*ml"),
    *("*.lock", "*.lockb", "*-lock.{json,yaml}", "npm-shrinkwrap.json", "go.sum", "MANIFEST.in"),
    "*.gemspec",
    *("setup.py", "hatch_build.py", "build.rs", "binding.gyp", ".pnpmfile.cjs", ".yarnrc*", "pip.conf"),
)
_RULES = (".*ignore", ".gitattributes")
_LONGEST_SCRIPT = 256 * 1024


def notable_changes(store: Store, result: Result, commands: Sequence[str]) -> dict[str, list[FileChange]]:
    """By the names of the fields of `Files`. `commands` are the checks, and what installs before them."""
    paths = {os.fsdecode(path): path for path in result.net}

    def text(file: File) -> str:
        return "" if file == NONE else os.fsdecode(content(store, file))

    def read(path: str) -> str:
        script = text(result.files[os.fsencode(path)])[:_LONGEST_SCRIPT]
        return "" if "\0" in script else script

    def changes(names: Iterable[str]) -> list[FileChange]:
        return file_changes({paths[name]: result.net[paths[name]] for name in names})

    if not paths:
        return {}
    added = {name for name, path in paths.items() if result.net[path][0] == NONE}
    inline = (
        name
        for name, path in paths.items()
        for sways in (alters_tests, adds_hook, adds_patch)
        if sways(name, *(partial(text, file) for file in result.net[path]))
    )
    return {
        "tests": list(dict.fromkeys([*touched_tests(changes(paths)), *changes(inline)])),
        "called": changes(called_among(commands, set(map(os.fsdecode, result.files)), read, paths, added)),
        "manifests": changes(matching(_MANIFESTS, paths)),
        "rules": changes(matching(_RULES, paths)),
        "guidance": changes(map(os.fsdecode, guidance_among(store, result.files, result.net))),
    }
