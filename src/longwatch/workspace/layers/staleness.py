"""Keeping an old build from standing in for the files that a check is run on.

Build tools go by dates, and only of the inputs that they were told of. So unless the tool is known to follow
every file that differs, all files are shown as newer than the build. A build that git sees is one of the
files, and must not look as new as its sources.
"""

import fnmatch
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Set
from contextlib import suppress
from enum import IntEnum
from os.path import basename, dirname, join, normpath, splitext
from pathlib import Path

from longwatch.workspace.dependencies import is_manifest
from longwatch.workspace.folders import Folder, folders_above
from longwatch.workspace.git import BIG
from longwatch.workspace.layers.lookup import content
from longwatch.workspace.makefiles import is_makefile, made_once, makes_files, reads_includes, target_globs
from longwatch.workspace.objects import EMPTY_BLOB, Store
from longwatch.workspace.trees import EXECUTABLE, LINK, NONE, Edit, File

# Those of tools that work out for themselves what each source includes.
_BUILD_FILE = re.compile(
    rb"(?:^|/)(?:CMakeLists\.txt|meson\.build|Cargo\.toml|Makefile\.(?:am|in)|configure(?:\.ac)?)$"
)
_SCRIPT_ENDINGS = (b".mk", b".mak", b"meson.build")  # of those with no "make" in their names
_CONFIGURES = (b".m4", b".am", b"Makefile.PL")  # what makefiles and `configure` are made from
# CMake lists these sources only as it configures.
_LISTS_ONCE = re.compile(rb"(?i)\bfile\s*\(\s*GLOB(?![^)]*CONFIGURE_DEPENDS)|\baux_source_directory\b")
_HEADERS = (b".h", b".hh", b".hpp", b".hxx")
_C_FAMILY = (b".c", b".cc", b".cpp", b".cxx", *_HEADERS)
_PROSE = (b".md", b".rst")
_COMPILED = (  # the endings of sources, and of what is made from them
    ((b".c", b".cc", b".cpp", b".cxx", b".s", b".S"), (b".o", b".obj", b".lo")),
    ((b".ts", b".tsx", b".mts", b".cts"), (b".js", b".mjs", b".cjs", b".d.ts")),
    ((b".java",), (b".class",)),
)
_INSTALLED = re.compile(rb"(?:^|/)(?:site-packages|node_modules|vendor|_?deps)/")
_OBJECTS = (b".o", b".obj", b".lo", b".a", b".so", b".dylib", b".class", b".jar")
_HEADER = 64  # bytes, among which a compiled program has a zero and a script has none

Read = Callable[[bytes, int], bytes]  # gives the first so many bytes of the file at a path


class Age(IntEnum):
    """How many ticks before an edited source a file is dated. An ignored build is older than all of them."""

    GENERATED = 1  # it differs, and a rule makes it, so it may be from before the last edit of its source
    UNCHANGED = 2
    COMPILED = 3


def made_among(edits: Collection[bytes], files: Mapping[bytes, File], read: Read) -> dict[bytes, Age]:
    """Those of the `files` that a build seems to have made, where one is directed from above an edit."""
    if not (scripts := _scripts_above(edits, files)):
        return {}
    globs = {glob for _, text in _makefiles(scripts, read) for glob in target_globs(text)}
    names = {path: os.fsdecode(basename(path)) for path in edits if path in files}
    generated = (
        path for path, name in names.items() if any(fnmatch.fnmatchcase(name, glob) for glob in globs)
    )
    compiled = (
        path
        for path, file in files.items()
        if path.endswith(_OBJECTS) or (file.mode == EXECUTABLE and b"\0" in read(path, _HEADER))
    )
    return dict.fromkeys(generated, Age.GENERATED) | dict.fromkeys(compiled, Age.COMPILED)


def never_remade(
    edits: Collection[bytes], files: Collection[bytes], built: Set[bytes], read: Read
) -> set[bytes]:
    """The built files whose rule names no source, though its commands use an edited one. No date helps there.

    Any other such rule is left alone, since it may well download something.
    """
    sources = {path for path in edits if not _directs_a_build(path)}
    found = set[bytes]()
    for folder, text in _makefiles(_scripts_above(sources, files), read):
        if any(path.endswith(_C_FAMILY) for path in sources):  # any of them may include it
            sources.update(path for path in files if path.endswith(_C_FAMILY))
        for target, words in made_once(text):
            made, *used = (normpath(join(folder, os.fsencode(word))) for word in (target, *words))
            if made in built and any(fnmatch.filter(sources, glob) for glob in used):
                found.add(made)
    return found


def _scripts_above(edits: Collection[bytes], files: Collection[bytes]) -> list[bytes]:
    """What directs a build, in the folders that hold an edit."""
    above = {b"", *folders_above(edits)}
    likely = (path for path in (files if edits else ()) if b"ake" in path or path.endswith(_SCRIPT_ENDINGS))
    return [path for path in likely if dirname(path) in above and _directs_a_build(path)]


def _makefiles(scripts: Iterable[bytes], read: Read) -> Iterator[tuple[bytes, str]]:
    """The folder and the text of each."""
    return (
        (dirname(path), os.fsdecode(read(path, BIG))) for path in scripts if is_makefile(os.fsdecode(path))
    )


def also_dated(
    store: Store, edits: Mapping[bytes, Edit], files: Mapping[bytes, File], built: Set[bytes]
) -> set[bytes]:
    """The `files` to show as new because the build may miss one of these edits.

    Not those that say what to install or how to build: a rule that needs no more than those may well
    download something, and a check has no network. Nor big ones, which snapshots only name. But a build's
    list of sources is made again once a file has come or gone.
    """
    listing = _listing_sources(store, files) if any(NONE in edit for edit in edits.values()) else set()
    if not (edits and _may_be_missed(store, edits, files, built)):
        return listing
    big = store.big({file.blob for file in files.values()})
    sources = (path for path, file in files.items() if file.blob not in big and not _directs_a_build(path))
    return {*sources, *listing}


def orphans(edits: Mapping[bytes, Edit], files: Collection[bytes], built: Iterable[bytes]) -> set[bytes]:
    """The built files that seem to come from a removed source, as `out/util.o` does from `src/util.c`.

    If one of the `files` that are left has that source's name, only those that lay beside it.
    """
    if not (beside := _products(path for path, (_, new) in edits.items() if new == NONE)):
        return set()
    names = {*map(basename, beside)} - {*map(basename, _products(files))}
    return {path for path in built if path in beside or basename(path) in names} - {*files}


def copies(edits: Mapping[bytes, Edit], built: Iterable[bytes], owners: Path) -> set[bytes]:
    """The built files that have the name and the content of a removed one, as a packed resource does.

    An installed package's are its own, and so is an empty one.
    """
    removed = {(basename(path), old.blob) for path, (old, new) in edits.items() if new == NONE}
    removed -= {(basename(path), new.blob) for path, (_, new) in edits.items()}  # it has only moved
    names, found = {name for name, blob in removed if blob != EMPTY_BLOB}, set[bytes]()
    for path in built if names else ():
        if basename(path) in names and not _INSTALLED.search(path):
            with suppress(OSError), Folder(owners) as folder:
                if (basename(path), File.of(folder.read(path)).blob) in removed:
                    found.add(path)
    return found


def _listing_sources(store: Store, files: Mapping[bytes, File]) -> set[bytes]:
    scripts = (path for path in files if path.endswith((b"CMakeLists.txt", b".cmake")))
    return {path for path in scripts if _LISTS_ONCE.search(content(store, files[path]))}


def _may_be_missed(
    store: Store, edits: Mapping[bytes, Edit], files: Mapping[bytes, File], built: Set[bytes]
) -> bool:
    names = {os.fsdecode(basename(path)) for path in built}
    makefiles = (file for path, file in files.items() if is_makefile(os.fsdecode(path)))
    texts = {file: os.fsdecode(content(store, file)) for file in makefiles}
    by_hand = any(file.mode == LINK or makes_files(text, names) for file, text in texts.items())
    has_extension = b"setup.py" in files and any(name.endswith(".so") for name in names)
    if not (by_hand or has_extension or any(map(_BUILD_FILE.search, files))):
        return False
    knows_includes = _lists_includes(built) and (not by_hand or any(map(reads_includes, texts.values())))
    followed = (*_C_FAMILY * knows_includes, *(() if by_hand else (b".rs", *_PROSE)))
    if _may_shadow(edits, files):
        return True
    # Neither a removal, a link nor a mode has a date.
    return any(
        new.mode == LINK or NONE.mode != old.mode != new.mode or not path.endswith(followed)
        for path, (old, new) in edits.items()
    )


def _may_shadow(edits: Mapping[bytes, Edit], files: Collection[bytes]) -> bool:
    """Whether a new header may be found before another of its name. No list of includes has it yet."""
    added = {path for path, (old, _) in edits.items() if old == NONE and path.endswith(_HEADERS)}
    return bool(added) and not {*map(basename, added)}.isdisjoint(map(basename, {*files} - added))


def _lists_includes(built: Set[bytes]) -> bool:
    """Whether the compiler wrote down what each source read, for Ninja, Automake, CMake or make itself."""
    return any(
        path.endswith((b".ninja_deps", b".Po", b".Plo", b".o.d", b".o.cmd"))
        or (path.endswith(b".d") and path[:-1] + b"o" in built)
        for path in built
    )


def _directs_a_build(path: bytes) -> bool:
    name = os.fsdecode(path)
    return (
        bool(_BUILD_FILE.search(path)) or path.endswith(_CONFIGURES) or is_makefile(name) or is_manifest(name)
    )


def _products(paths: Iterable[bytes]) -> set[bytes]:
    return {
        splitext(path)[0] + ending
        for path in paths
        for sources, products in _COMPILED
        if path.endswith(sources)
        for ending in products
    }
