"""A todo as a file gives it, before it has an id."""

from collections.abc import Sequence

from msgspec import Struct

from longwatch.core.base.model import DEFAULT_PRIORITY
from longwatch.errors import Code, Invalid
from longwatch.text import one_line
from longwatch.texts import Phrase


class Draft(Struct, gc=False):
    line: int
    title: str
    name: str | None = None  # what other lines of the file call it
    checks: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
    priority: int = DEFAULT_PRIORITY
    state: str = "open"
    details: str = ""
    check_once: tuple[str, ...] = ()
    task: str | None = None  # how to find it in a file whose lines say nothing

    @property
    def place(self) -> str:
        return Phrase("task {}", one_line(self.task, 40)) if self.task else Phrase("line {}", self.line)

    def by_line(self) -> str:
        """Name it after its line, so that another can wait for it."""
        self.name = f"line {self.line}"
        return self.name

    def refusal(self, problem: str) -> Invalid:
        return Invalid(Code.BAD_LINE, "{}: {}; nothing was imported", self.place, problem)


def at_line(number: int, problem: str) -> Invalid:
    return Draft(number, "").refusal(problem)


def first_few(names: Sequence[object]) -> str:
    return ", ".join(one_line(str(name), 40) for name in names[:8]) + ", …" * (len(names) > 8)
