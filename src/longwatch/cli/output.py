"""Commands, and how they answer: one JSON document with `--json`, else text that no terminal obeys."""

import re
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import click
import msgspec

from longwatch.cli.session import Session
from longwatch.core.base.values import Page
from longwatch.errors import Code, Misused
from longwatch.text import one_line, printable, storable
from longwatch.texts import english

T = TypeVar("T")


def printing_flag(names: list[str], about: str, text: Callable[[click.Context], str]) -> click.Option:
    """A flag that prints and exits. Click's own look for translations first, which delays every command."""

    def show(context: click.Context, _: click.Parameter, given: bool) -> None:
        if given and not context.resilient_parsing:
            click.echo(text(context))
            context.exit()

    return click.Option(names, is_flag=True, is_eager=True, expose_value=False, callback=show, help=about)


_HELP = printing_flag(["-h", "--help"], "Show this message and exit.", click.Context.get_help)


class Command(click.Command):
    """A command whose function gets the `Session` as its first argument, and that takes `--json`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.callback and not isinstance(self, click.Group):
            self.callback = click.pass_obj(self.callback)
        # `root.run` has read it already, so that even a usage error is answered in JSON.
        self.params.append(click.Option(["--json"], is_flag=True, expose_value=False, help="Answer in JSON."))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except Misused as error:
            raise click.UsageError(error.message, ctx) from None

    def get_help_option(self, ctx: click.Context) -> click.Option:
        return _HELP

    def get_short_help_str(self, limit: int = 45) -> str:
        """The whole first sentence. On a narrow screen it is wrapped, where click would cut it."""
        return super().get_short_help_str(200)


class Group(Command, click.Group):
    command_class = Command
    group_class = type


def say(text: str = "", *, err: bool = False) -> None:
    print(printable(storable(text)), file=sys.stderr if err else sys.stdout, flush=True)


def print_json(document: object) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(msgspec.json.encode(document, enc_hook=english) + b"\n")
    sys.stdout.buffer.flush()


def fields(document: object, **more: object) -> dict[str, object]:
    """A struct's fields as a dict, with `more` added."""
    return {**msgspec.to_builtins(document or {}, enc_hook=english), **more}


def answer(session: Session, document: object, text: str | Callable[[], str]) -> None:
    if session.json:
        print_json(document)
    elif shown := text if isinstance(text, str) else text():
        say(shown)


def fail(session: Session, code: Code, message: str, status: int, document: object = None) -> int:
    """Report a failure, adding it to the usual fields if there are any. Gives `status`, to be returned."""
    # A usage error quotes a stray argument, which may be a database URL with its password.
    message = one_line(re.sub(r"(?i)(postgres(?:ql)?://)\S*@", r"\1", storable(message)), 2000)
    if session.json:
        with suppress(OSError):  # the failure may be that nothing can be written there
            print_json(fields(document, error={"code": code, "message": message}))
            return status
    say(f"longwatch: {message}", err=True)
    return status


def table(rows: Iterable[Sequence[object]], indent: str = "") -> str:
    """Align rows in columns. The last one is free text, so put anything long there."""
    cells = [[one_line("" if cell is None else str(cell), 200) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(indent + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def set_off(rows: Iterable[str], indent: str = "") -> list[str]:
    """Put a bar before rows of others' words, so that none can pass for a line of ours."""
    return [f"{indent}│ {row}" for row in rows]


def answer_page(
    session: Session, page: Page[T], heading: Sequence[str], row: Callable[[T], Sequence[object]], empty: str
) -> None:
    def text() -> str:
        more = f"\n{len(page.items):,} of {page.total:,}; add --all for the rest"
        listed = table([heading, *map(row, page.items)])
        return empty if not page.total else listed + (more if page.total > len(page.items) else "")

    answer(session, page, text)


def warn_of_unmatched(unmatched: tuple[str, ...]) -> None:
    if unmatched:
        say(f"--protect matches no file yet, so check the spelling: {', '.join(unmatched)}", err=True)
