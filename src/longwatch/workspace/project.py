"""A repository's `longwatch.toml`: its set-up command, services, premerge checks and scan settings."""

import re
from pathlib import Path
from typing import Annotated

from msgspec import Meta, field

from longwatch.errors import Code, Invalid
from longwatch.sandbox.service import Service
from longwatch.settings import Section, read_toml
from longwatch.text import parse_duration
from longwatch.texts import Phrase
from longwatch.workspace.repository import Repository

PROJECT_FILE = "longwatch.toml"
CHECK_TIME = "30m"
Text = Annotated[str, Meta(pattern=r"\S")]


class Check(Section, frozen=True):
    name: Text
    run: Text
    paths: Annotated[tuple[Text, ...], Meta(min_length=1)] | None = None  # None: it always runs
    parallel: bool = True  # False: it runs alone, after the others
    timeout: str = CHECK_TIME

    def __post_init__(self) -> None:
        try:
            parse_duration(self.timeout)
        except Invalid as error:
            raise ValueError(error.message) from None


class Scan(Section, frozen=True):
    exclude: tuple[Text, ...] = ()  # globs of files that are not scanned
    internal_hosts: tuple[Text, ...] = ()  # domains whose links must not be published
    patterns: dict[str, Text] = field(default_factory=dict)  # rules of its own: name and regular expression
    sign_off: bool = False  # each commit needs its author's Signed-off-by line

    def __post_init__(self) -> None:
        for name, pattern in self.patterns.items():
            try:
                re.compile(pattern)
            except re.error as error:
                raise ValueError(
                    Phrase("the pattern {!r} is not a regular expression ({})", name, error)
                ) from None


class Project(Section, frozen=True):
    setup: Text | None = None  # run once in each new worktree
    checks: tuple[Check, ...] = field(default=(), name="check")
    scan: Scan = Scan()
    services: tuple[Service, ...] = field(default=(), name="service")

    def __post_init__(self) -> None:
        if len({check.name for check in self.checks}) < len(self.checks):
            raise ValueError(Phrase("two checks have the same name"))
        if len({service.name for service in self.services}) < len(self.services):
            raise ValueError(Phrase("two services have the same name"))


def read_project(folder: Path) -> Project:
    """The file at the root of the folder's repository, or in the folder if it is in none."""
    file = _project_file(folder)
    if file.is_file():
        return read_toml(file, Project)
    if file.is_symlink() or file.exists():
        raise Invalid(Code.BAD_CONFIG, "{} is not a file; replace it with one", file)
    for other in file.parent.glob("*.[Tt][Oo][Mm][Ll]*"):
        if other.name.lower().lstrip(".").removesuffix(".txt") == PROJECT_FILE:
            raise Invalid(Code.BAD_CONFIG, "{} would not be read; rename it to {}", other, PROJECT_FILE)
    return Project()


def read_project_if_sound(folder: Path) -> Project:
    """A faulty file counts as empty, unless it has services, without which the checks would mislead."""
    try:
        return read_project(folder)
    except Invalid:
        if (file := _project_file(folder)).is_file() and re.search(
            rb"(?m)^[^#\w\n]*\[ *service", file.read_bytes()
        ):
            raise
        return Project()


def _project_file(folder: Path) -> Path:
    repository = Repository.find(folder)
    return (repository.root if repository else folder) / PROJECT_FILE
