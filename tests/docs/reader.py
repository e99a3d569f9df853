"""Someone who follows a page of the manual from top to bottom, and skips none of its examples.

An `sh` block holds commands. In a `console` block each command starts with `$ `, and what it prints follows.
"""

import os
import re
import shlex
from collections import deque
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from pathlib import Path

from click.testing import CliRunner

from longwatch.cli.root import run
from tests.docs import manual

# What differs from run to run: hashes, dates, times of day and durations.
_VARYING = re.compile(r"\b(?:[0-9a-f]{7,}|\d{4}-\d\d-\d\d|\d\d:\d\d(?::\d\d)?|(?:\d+m )?[\d.]+ ?m?s)\b")


@dataclass(frozen=True)
class Typed:
    line: str
    shown: str | None = None  # what the page says that it prints


@dataclass(frozen=True)
class Block:
    language: str
    text: str


def examples(page):
    for token in manual.tokens(page):
        if token.type in ("fence", "code_block"):
            text = token.content.replace("\\\n", "")
            if token.info == "sh":
                yield from (Typed(line) for line in text.splitlines() if line and line[0] != "#")
            elif token.info == "console":
                before, *commands = re.split(r"(?m)^\$ ", text)
                assert not before, f"{page} shows output with no command: {before}"
                yield from (Typed(*command.split("\n", 1)) for command in commands)
            else:
                yield Block(token.info, token.content)


def reads_as(shown, real):
    """Whether the page is true to the real text. `…` stands for any words, or on its own for any lines."""

    def lines(text):
        return [" ".join(line.split()) for line in _VARYING.sub("~", text).splitlines() if line.strip()]

    patterns = (
        r"(?:.*\n)*" if line == "…" else ".*".join(map(re.escape, line.split("…"))) + "\n"
        for line in lines(shown)
    )
    return bool(re.fullmatch("".join(patterns), "".join(f"{line}\n" for line in lines(real))))


def call(arguments, input=""):
    """Run `longwatch` in this process, which saves a start where no shell is needed. Gives the output."""
    words = [os.path.expanduser(word) for word in shlex.split(arguments, comments=True)]
    with chdir(_folder()), CliRunner().isolation(input) as (_, _, both):
        status = run(words)
        printed = both.getvalue().decode()
    assert status == 0, f"longwatch {arguments} gave {status}: {printed}"
    return printed


def _folder():
    shop = Path.home() / "shop"
    return shop if shop.exists() else Path.home()


class Reader:
    """Types in `~/shop`. `stand_ins` gives the real thing for each of the page's placeholders."""

    def __init__(self, page, cli):
        self.page, self.stand_ins = page, {}
        self.left = deque(examples(page))
        self._cli, self._functions = cli, []
        # This machine's plugins are not the project's, and would take seconds to load for each check.
        (Path.home() / "pytest.ini").write_text("[pytest]\naddopts = --disable-plugin-autoload\n")

    def go(self, until=None):
        """Type on, up to the command that holds `until` or a block of another kind. Gives the output."""
        printed = ""
        while self.left and isinstance(next := self.left[0], Typed) and not (until and until in next.line):
            if re.match(r"\w+\(\) \{", next.line):
                self._functions.append(self.left.popleft().line)
            elif next.shown is None and re.fullmatch(r"longwatch [^$|<>&;]*", next.line):
                printed += call(self.fill(self.skip().removeprefix("longwatch ")))
            else:
                printed += self.type()
        return printed

    def type(self, status=0, **options):
        """Run the next command to its end."""
        with self.typing(status=status, **options) as command:
            pass
        return command.stdout

    @contextmanager
    def typing(self, more="", status=0, **options):
        """Act while the next command runs. `more` is added to it, such as a simulator's address."""
        typed = self.left[0]
        command = self.start(more, **options)
        yield command
        printed = command.wait(status).stdout
        if typed.shown is not None:
            self._compare(typed.shown, printed)

    def start(self, more="", **options):
        """Leave the next command running, as in another terminal."""
        line = re.sub(r"\s+# .*", "", self.skip())
        script = self.fill("\n".join(["exec 2>&1", *self._functions, f"{line} {more}"]))
        shell = ("bash", "-eo", "pipefail", "-c", script)
        return self._cli.start(under=shell, cwd=_folder(), **options)

    def skip(self):
        """The next command, for a test that can't run it to check in another way."""
        typed = self.left.popleft()
        assert isinstance(typed, Typed), f"{self.page} has no command here, but {typed}"
        return typed.line

    def serve(self):
        """Start the `longwatch serve` that comes next, on a free port."""
        assert self.left[0].line.startswith("longwatch serve"), self.left[0]
        service = self.start("--port 0")
        service.wait_for("http://127.0.0.1:")
        return service

    def take(self, language):
        """The next block's text, for the test to put to use."""
        block = self.left.popleft()
        assert isinstance(block, Block) and block.language == language, f"{self.page} has {block} here"
        return self.fill(block.text)

    def save(self, language, path):
        """Add the next block to a file."""
        with path.open("a") as file:
            file.write(self.take(language))

    def sees(self, real):
        """The next block shows this text."""
        block = self.left.popleft()
        assert isinstance(block, Block) and block.language == "text", f"{self.page} has {block} here"
        self._compare(block.text, real)

    def fill(self, text):
        for placeholder, real in self.stand_ins.items():
            text = text.replace(placeholder, str(real))
        return text

    def _compare(self, shown, real):
        for placeholder, stand_in in ({"/home/user": Path.home()} | self.stand_ins).items():
            real = real.replace(str(stand_in), placeholder)
        assert reads_as(shown, real), f"{self.page} shows:\n{shown}\nbut a reader sees:\n{real}"
