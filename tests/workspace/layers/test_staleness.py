"""Which files a check sees as newer than an old build."""

import io

import pytest

from longwatch.workspace.folders import blob_name
from longwatch.workspace.layers.staleness import Age, also_dated, copies, made_among, never_remade
from longwatch.workspace.objects import Store
from longwatch.workspace.trees import EXECUTABLE, NONE, PLAIN, File
from tests.support.repositories import write

BY_HAND = {"Makefile": "app: main.c\n\tcc *.c -o app\n"}
SOURCES = {"main.c": "", "util.c": "", "all.h": "", "lib.rs": "", "table.def": "", "README.md": ""}


def dated(tmp_path, project, built, changed, removed=False, extra=(), added=False):
    store = Store(tmp_path / "store")
    files = {
        path.encode(): File(PLAIN, store.add(io.BytesIO(text.encode())))
        for path, text in (SOURCES | project).items()
    }
    edit = files[changed.encode()], NONE if removed else File(PLAIN, b"1" * 40)
    edit = (NONE, edit[0]) if added else edit
    return also_dated(store, {changed.encode(): edit}, files | dict(extra), {*map(str.encode, built)})


@pytest.mark.parametrize(
    ("project", "built", "changed"),
    [
        (BY_HAND, ["app"], "util.c"),
        (BY_HAND, ["app"], "table.def"),
        (BY_HAND, ["app", "main.o", "main.d"], "table.def"),
        (BY_HAND, ["app", "target/lib.d"], "all.h"),
        (BY_HAND, ["app", "main.o", "main.d"], "all.h"),
        (BY_HAND | {"CMakeLists.txt": ""}, ["app", "build/.ninja_deps"], "all.h"),
        ({"Makefile.linux": BY_HAND["Makefile"]}, ["app"], "all.h"),
        (BY_HAND | {"Cargo.toml": ""}, ["app"], "lib.rs"),
        ({"Makefile": "test: app\n\t./app\n"}, ["app"], "all.h"),
        ({"sub/rules.mk": "$(OUT): $(IN)\n"}, ["out"], "all.h"),
        ({"Makefile": "-include ../rules\n"}, ["out"], "all.h"),
        ({"CMakeLists.txt": ""}, ["build/.ninja_deps"], "table.def"),
        ({"Cargo.toml": ""}, ["target"], "all.h"),
        ({"setup.py": ""}, ["fast.so"], "all.h"),
    ],
)
def test_a_change_that_the_build_may_not_follow_dates_every_source(tmp_path, project, built, changed):
    assert dated(tmp_path, project, built, changed) == {*map(str.encode, SOURCES)}


@pytest.mark.parametrize(
    ("project", "built", "changed"),
    [
        ({"Makefile": BY_HAND["Makefile"] + "-include *.d\n"}, ["app", "main.o", "main.d"], "all.h"),
        ({"Makefile": "app: main.o\n-include $(DEPS)\n"}, ["app", "main.o", "main.d"], "all.h"),
        ({"CMakeLists.txt": ""}, ["build/main.c.o.d"], "util.c"),
        ({"Cargo.toml": ""}, ["target"], "lib.rs"),
        ({"Cargo.toml": ""}, ["target"], "README.md"),
        ({"Makefile": ".PHONY: docs\ndocs test: lint\n\tpytest\n%: Makefile\n"}, [".env", "docs"], "all.h"),
        ({"setup.py": ""}, [".env"], "all.h"),
    ],
)
def test_nothing_is_built_again_for_a_change_that_is_followed(tmp_path, project, built, changed):
    assert not dated(tmp_path, project, built, changed)


def test_no_tool_follows_a_removal(tmp_path):
    assert dated(tmp_path, {"Cargo.toml": ""}, ["target"], "lib.rs", removed=True)


def test_nothing_is_installed_again_and_no_big_file_is_copied(tmp_path):
    project = BY_HAND | {"package.json": "", "web/yarn.lock": "", "requirements/test.txt": ""}
    big = {b"data.bin": File(PLAIN, b"2" * 40)}

    assert dated(tmp_path, project, ["app"], "all.h", extra=big) == {*map(str.encode, SOURCES)}


def test_nothing_is_configured_again(tmp_path):
    """That would need Autoconf, which whoever builds a release need not have."""
    names = "configure", "Makefile.in", "aclocal.m4", "m4/po.m4", "lib/local.am", "perl/Makefile.PL"

    assert dated(tmp_path, dict.fromkeys(names, ""), ["app"], "table.def") == {*map(str.encode, SOURCES)}


@pytest.mark.parametrize("name", ["Makefile.linux", "build.mk", "CMakeLists.txt", "meson.build"])
def test_a_build_that_git_sees_is_found_whatever_directs_it(name):
    files = dict.fromkeys([name.encode(), b"main.c", b"out/main.o"], File(PLAIN, b""))

    assert made_among([b"main.c"], files, lambda *_: b"") == {b"out/main.o": Age.COMPILED}


@pytest.mark.parametrize(
    ("edited", "stale"), [("all.h", ["app", "out/tool"]), ("words.def", ["out/words"]), ("NEWS", [])]
)
def test_a_build_goes_if_its_rule_names_no_source_and_its_commands_use_what_changed(edited, stale):
    makefile = (
        b"TOOL = out/tool\nSRC = *.c\napp:\n\tcc main.c -o app\n$(TOOL): | out\n\t$(CC) $(SRC) -o $@\n"
        b"out/words:\n\tsort <words.def >$@\ndata.csv:\n\tsh fetch.sh\nmain.o: main.c\n\tcc -c main.c\n"
        b"got.h:\n\tfetch got.h; ls *\n.PHONY: out\nout:\n\tcc main.c\n"
    )
    files = dict.fromkeys([b"Makefile", b"main.c", b"fetch.sh", edited.encode()], File(PLAIN, b""))
    built = {b"app", b"out/tool", b"out/words", b"data.csv", b"main.o", b"got.h", b"out"}

    assert never_remade([edited.encode()], files, built, lambda *_: makefile) == {*map(str.encode, stale)}


def test_a_build_that_git_sees_is_told_from_its_sources():
    makefile = b"NAME = table\nOUT := gen/$(NAME).h\n$(OUT) list: all.def\n%.tab.c: %.y\n"
    texts = {b"src/Makefile": makefile, b"app": b"\x7fELF\0", b"run": b"#!/bin/sh\n"}
    edits = [b"src/gen/table.h", b"src/list", b"src/p.tab.c", b"src/p.y", b"src/all.def"]
    files = dict.fromkeys([*edits, b"src/q.tab.c", b"main.o"], File(PLAIN, b""))
    files |= dict.fromkeys(texts, File(EXECUTABLE, b""))

    made = made_among(edits, files, lambda path, _: texts[path])

    assert made == dict.fromkeys(edits[:3], Age.GENERATED) | dict.fromkeys([b"app", b"main.o"], Age.COMPILED)
    assert not made_among([b"run"], files, lambda path, _: texts[path])


@pytest.mark.parametrize(("glob", "again"), [("*.c", {b"CMakeLists.txt"}), ("CONFIGURE_DEPENDS *.c", set())])
def test_a_list_of_sources_is_made_again_for_a_new_one(tmp_path, glob, again):
    project, built = {"CMakeLists.txt": f"file(GLOB ALL {glob})"}, ["build/.ninja_deps"]

    assert dated(tmp_path, project, built, "util.c", added=True) == again
    assert not dated(tmp_path, project, built, "util.c")


def test_no_tool_follows_a_new_header_that_may_be_found_before_another(tmp_path):
    project, built = {"CMakeLists.txt": "", "src/all.h": "", "src/new.h": ""}, ["build/.ninja_deps"]

    assert dated(tmp_path, project, built, "src/all.h", added=True)
    assert not dated(tmp_path, project, built, "src/new.h", added=True)


def test_a_copy_of_a_removed_file_is_no_part_of_the_build(tmp_path):
    built = {"out/gone.json": "same", "out/moved.json": "same", "own/gone.json": "the owner's"}
    built |= {"env/site-packages/gone.json": "same", "lib/__init__.py": ""}
    file = File(PLAIN, blob_name(io.BytesIO(b"same")))
    edits = {b"a/gone.json": (file, NONE), b"a/moved.json": (file, NONE), b"b/moved.json": (NONE, file)}
    edits[b"a/__init__.py"] = File(PLAIN, blob_name(io.BytesIO())), NONE

    assert copies(edits, map(str.encode, built), write(tmp_path, built)) == {b"out/gone.json"}
