"""Which files a check sees as newer than an old build."""

import io

import pytest

from longwatch.workspace.layers.staleness import Age, also_dated, made_among
from longwatch.workspace.objects import Store
from longwatch.workspace.trees import EXECUTABLE, NONE, PLAIN, File

BY_HAND = {"Makefile": "app: main.c\n\tcc *.c -o app\n"}
SOURCES = {"main.c": "", "util.c": "", "all.h": "", "lib.rs": "", "table.def": "", "README.md": ""}


def dated(tmp_path, project, built, changed, removed=False, extra=()):
    store = Store(tmp_path / "store")
    files = {
        path.encode(): File(PLAIN, store.add(io.BytesIO(text.encode())))
        for path, text in (SOURCES | project).items()
    }
    edit = files[changed.encode()], NONE if removed else File(PLAIN, b"1" * 40)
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


def test_a_build_that_git_sees_is_told_from_its_sources():
    makefile = b"NAME = table\nOUT := gen/$(NAME).h\n$(OUT) list: all.def\n%.tab.c: %.y\n"
    texts = {b"src/Makefile": makefile, b"app": b"\x7fELF\0", b"run": b"#!/bin/sh\n"}
    edits = [b"src/gen/table.h", b"src/list", b"src/p.tab.c", b"src/p.y", b"src/all.def"]
    files = dict.fromkeys([*edits, b"src/q.tab.c", b"main.o"], File(PLAIN, b""))
    files |= dict.fromkeys(texts, File(EXECUTABLE, b""))

    made = made_among(edits, files, lambda path, _: texts[path])

    assert made == dict.fromkeys(edits[:3], Age.GENERATED) | dict.fromkeys([b"app", b"main.o"], Age.COMPILED)
    assert not made_among([b"run"], files, lambda path, _: texts[path])
