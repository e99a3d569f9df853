"""Which files a glob names, and which changes could make a check hollow."""

import re
from collections.abc import Iterable, Iterator, Sequence

from longwatch.errors import Code, Invalid
from longwatch.text import one_line
from longwatch.workspace import makefiles
from longwatch.workspace.snapshots import FileChange

_MOST_COMMAS = 12  # each can double the number of globs
_TESTS = (
    *("test/", "tests/", "spec/", "specs/", "__tests__/", "__snapshots__/", "__mocks__/", "testdata/"),
    *("e2e/", "cypress/", "Tests/", "*.Tests/", "*.Test/", "androidTest/", "integrationTest/"),
    *("test_*", "test-*", "test.*", "tests.*", "*_test.*", "*_tests.*", "*-test.*", "*_unittest.*"),
    *("*.test.*", "*_spec.*", "*.spec.*", "*.cy.*", "*Test.*", "*Tests.*", "*Spec.*", "*IT.java"),
    *("*.t", "*.bats", "*.feature", "*.snap"),
)
_CONFIGURATION = (
    *("conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "pyproject.toml", "tox.ini"),
    *("setup.cfg", "noxfile.py", ".coveragerc", "sitecustomize.py", "usercustomize.py", "*.pth"),
    *("/pytest.py", "/pytest/", "/unittest.py", "/unittest/"),  # `python -m` would run these instead
    *("package.json", ".npmrc", "jest.config.*", "jest.setup.*", "vitest.*", "vite.config.*", ".mocharc*"),
    *("karma.conf.*", "playwright.config.*", "cypress.config.*", "setupTests.*", "tsconfig*.json"),
    *("deno.json*", *makefiles.NAMES, "*.mk", "justfile", "Justfile", "Taskfile.y*ml", "CMakeLists.txt"),
    *("meson.build", "BUILD", "BUILD.bazel", "Cargo.toml", ".cargo/", "nextest.toml", "go.mod", "go.work"),
    *("pom.xml", "*.gradle", "*.gradle.kts", "build.sbt", "*.csproj", "*.runsettings", "Package.swift"),
    *("Rakefile", ".rspec", "spec_helper.rb", "phpunit.xml*", "composer.json", "mix.exs"),
    *("**/*.dist-info/entry_points.txt", "**/*.egg-info/entry_points.txt", "__mocks__/", "babel.config.*"),
    *(".babelrc*", "ava.config.*", ".taprc", "bunfig.toml", "CTest*.cmake", "CMake*Presets.json", ".mvn/"),
    *("Makefile.am", "Makefile.PL", ".proverc", "junit-platform.properties", "Directory.Build.*"),
    *(".gitignore", ".gitattributes", "longwatch.toml", ".github/workflows/", ".gitlab-ci.yml", ".ci/"),
)


def matching(globs: Iterable[str], paths: Iterable[str]) -> list[str]:
    """The paths that the globs name, each read like a line of .gitignore, with a shell's `{a,b}`."""
    from pathspec import PathSpec  # 20 ms that most commands never need

    expanded = (each for glob in globs for each in _alternatives(glob))
    lines = ["/" + glob[2:] if glob.startswith("./") else glob for glob in expanded]
    try:
        spec = PathSpec.from_lines("gitignore", [f"\\{line}" if line[:1] == "#" else line for line in lines])
    except ValueError as error:
        raise Invalid(Code.BAD_GLOB, "{}; write a glob like src/** or *.py", error) from None
    # The library's wildcards stop at a line break, which would let such a name slip past.
    return [path for path in paths if spec.match_file(path.replace("\n", "\r"))]


def _alternatives(glob: str) -> Iterator[str]:
    """Git would read the braces as part of a name, and so silently match nothing."""
    if not (braces := re.search(r"\{([^{}]*,[^{}]*)\}", glob)):
        yield glob
    elif glob.count(",") > _MOST_COMMAS:
        message = "{} has too many alternatives; split it into several globs"
        raise Invalid(Code.BAD_GLOB, message, one_line(glob))
    else:
        for choice in braces[1].split(","):
            yield from _alternatives(glob[: braces.start()] + choice + glob[braces.end() :])


def tests_among(paths: Iterable[str]) -> list[str]:
    return matching((*_TESTS, "conftest.py"), paths)


def touched_tests(changes: Sequence[FileChange]) -> list[FileChange]:
    """Existing tests that were edited or deleted, and any change to how tests are found or run."""
    if not changes:
        return []
    tests = tests_among(change.path for change in changes if change.status != "added")
    touched = {*tests, *matching(_CONFIGURATION, (change.path for change in changes))}
    return [change for change in changes if change.path in touched]
