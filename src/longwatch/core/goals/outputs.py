"""Which ignored files are part of a goal's result."""

import posixpath
import re
import shlex
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress

from msgspec.structs import replace

from longwatch.core.base.actors import SERVICE
from longwatch.core.base.goal_parts import OutputsGate
from longwatch.core.base.lookup import get, known
from longwatch.core.base.model import Gate, Goal
from longwatch.core.goals import gates, granting, todos
from longwatch.core.turns import turns
from longwatch.store.transaction import Transaction
from longwatch.text import one_line
from longwatch.texts import Phrase

_YES, _NO = "yes", "no"
_SEPARATOR = r"[;&|(){}]+"
_WORDS = r"""[^\s'"<>=,;&|(){}\[\]`]+"""
_PREFIXES = r"\w+=.*|-.*|\d[\d.]*[smh]?|[!<]|if|then|else|elif|do|while|until|env|exec|time|timeout|nice|run"
_RUNNERS = (
    r"\.|source|(ba|da|z|k)?sh|python[\d.]*|pypy\d*|pytest|node|deno|bun|tsx|ts-node|npx|jest|vitest|mocha"
    r"|ruby|rspec|perl|php|lua|Rscript|java|go|make|awk|uv|poetry|pipenv|bats"
)


def output_globs(tx: Transaction, goal_id: str) -> tuple[str, ...]:
    """Give the owner's `--output` patterns, and those that the owner agreed to when asked."""
    goal = get(tx, Goal, goal_id)
    agreed = (asked for asked in goal.closing.asked if granting.says_yes(get(tx, Gate, asked.gate)))
    return (*goal.outputs, *(glob for asked in agreed for glob in asked.globs))


def checks_version(tx: Transaction, goal_id: str) -> Hashable:
    """It changes whenever `named_by_checks` may, and costs the same in a goal of any size."""
    goal = get(tx, Goal, goal_id)
    return goal.created, goal.checks, goal.always, goal.todos.total, todos.check_edits(tx)


def named_by_checks(tx: Transaction, goal_id: str) -> frozenset[str]:
    """Give the paths that the owner's checks name. It reads every todo, so ask only when that matters."""
    of_todos = tx.column("SELECT checks FROM todos WHERE goal = ? AND CAST(checks AS TEXT) != '[]'", goal_id)
    goal = get(tx, Goal, goal_id)
    return named_paths({*goal.checks, *goal.always, *(check for each in of_todos for check in each)})


def named_paths(checks: Iterable[str]) -> frozenset[str]:
    """The paths that these commands name, less those that any of them seems to run."""
    named, run = set[str](), set[str]()
    for check in checks:
        named.update(
            re.findall(_WORDS, check), re.findall('"([^"]+)"', check), re.findall("'([^']+)'", check)
        )
        run.update(_programs(check))
    return frozenset(map(posixpath.normpath, named)) - frozenset(map(posixpath.normpath, run))


def _programs(script: str) -> Iterator[str]:
    """Each command's program, and the script that an interpreter is given."""
    lexer = shlex.shlex(script.replace("\n", " ; ").replace("`", " ; "), posix=True, punctuation_chars=True)
    lexer.whitespace_split, runner, wanted = True, "", True
    with suppress(ValueError):  # an open quote, which the shell refuses too
        for word in lexer:
            if re.fullmatch(_SEPARATOR, word):
                runner, wanted = "", True
            elif wanted and " " in word and runner.endswith("sh"):
                yield from _programs(word)
            elif wanted and not re.fullmatch(_PREFIXES, word):
                yield word
                runner = posixpath.basename(word)
                wanted = bool(re.fullmatch(_RUNNERS, runner))


def ask_about(tx: Transaction, turn_id: str, check: str, paths: Sequence[str]) -> bool:
    """Ask the owner whether these ignored files are outputs. False if the owner has been asked before."""
    turn = turns.live(tx, turn_id)
    goal = get(tx, Goal, known(turn.goal))
    globs = tuple("/" + re.sub(r"([\\*?\[\]{} ])", r"\\\1", path) for path in paths)
    if any(asked.globs == globs for asked in goal.closing.asked):
        return False
    question = Phrase(
        "The check `{}` passes only with ignored files that the agent wrote: {}. Are they part of the "
        "result? If so, a reviewer is called, and they are put in your folder at the end, over any of yours.",
        one_line(check, 200),
        ", ".join(one_line(path, 200) for path in paths),
    )
    gate = gates.open_gate(tx, SERVICE, goal.id, question, [known(turn.todo)], (_YES, _NO))
    goal = get(tx, Goal, goal.id)
    tx.update(goal, closing=replace(goal.closing, asked=(*goal.closing.asked, OutputsGate(gate.id, globs))))
    return True
