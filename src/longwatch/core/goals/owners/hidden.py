"""Hidden checks: commands and output that only the owner reads.

Both have tables of their own, which only this module reads. A goal holds a bare id, and a run's evidence is
made here of whether it passed, so whatever shows goals, evidence or events can't give them away.
"""

from collections.abc import Sequence

from msgspec import Struct

from longwatch.core.base import workspaces
from longwatch.core.base.actors import SERVICE, Actor
from longwatch.core.base.lookup import PAGE, get, page
from longwatch.core.base.model import Goal
from longwatch.core.base.values import Page
from longwatch.core.goals import gates, todos
from longwatch.core.goals.evidence import HIDDEN, HOLLOW, CheckResult
from longwatch.store.transaction import Row, Transaction
from longwatch.texts import Action, Phrase
from longwatch.texts.actions import Do

GUESSES = 5  # failed runs, after which the owner is asked
_FAILED = Phrase(
    "The owner keeps these checks and their output back. Read the objective again for what the other checks "
    "miss, and don't guess: after {} failures the owner is asked.",
    GUESSES,
)


class _Commands(Row, frozen=True, kw_only=True):
    table = "hidden_checks"
    id: str
    commands: tuple[str, ...]


class HiddenRun(Row, frozen=True, kw_only=True):
    """One run of a goal's hidden checks, told by the command that failed, or else by the last."""

    table = "hidden_runs"
    id: str
    number: int
    goal: str
    guess: bool  # a worker's finish rested on it
    gate: str | None = None  # the question that it led to
    passed: bool
    command: str
    exit_code: int | None
    output: str
    created: float


class Hidden(Struct, frozen=True):
    checks: tuple[str, ...]
    runs: Page[HiddenRun]


def keep(tx: Transaction, commands: Sequence[str], present: str | None = None) -> str | None:
    """Store commands, and give the id for a goal's `hidden`. That is `present` if it has the same ones."""
    if (checks := todos.require_checks(commands)) == _commands(tx, present):
        return present
    return tx.insert(_Commands(id=f"h{tx.number('h')}", commands=checks)).id if checks else None


def show(tx: Transaction, actor: Actor, goal_id: str, limit: int | None = PAGE, offset: int = 0) -> Hidden:
    """A goal's hidden checks, and their runs, newest first."""
    actor.require("read hidden checks")
    goal = get(tx, Goal, goal_id)
    runs = page(tx, HiddenRun, "goal = ?", goal.id, order="number DESC", limit=limit, offset=offset)
    return Hidden(_commands(tx, goal.hidden), runs)


def to_run(tx: Transaction, goal_id: str) -> tuple[str, ...] | None:
    """The commands, for their sandbox alone. None while the owner has not allowed more guesses."""
    asked = "SELECT 1 FROM gates WHERE state = 'open' AND id IN (SELECT gate FROM hidden_runs WHERE goal = ?)"
    return None if tx.value(asked, goal_id) else _commands(tx, get(tx, Goal, goal_id).hidden)


def record(tx: Transaction, goal_id: str, todo: str | None, ran: CheckResult, started: bool) -> None:
    """Keep a run for the owner, and ask them once it was the last guess, or if a command could not start."""
    goal, number = get(tx, Goal, goal_id), tx.number("hidden")
    run = HiddenRun(
        id=f"hidden{number}",
        number=number,
        goal=goal.id,
        guess=goal.ended is None,
        passed=ran.passed,
        command=ran.command,
        exit_code=ran.exit_code,
        output=ran.output,
        created=tx.now,
    )
    tx.insert(run)
    if run.passed or not run.guess:
        return
    asked = "SELECT COALESCE(MAX(number), 0) FROM hidden_runs WHERE goal = ? AND gate IS NOT NULL"
    failed = (
        f"SELECT COUNT(*) FROM hidden_runs WHERE goal = ? AND guess AND NOT passed AND number > ({asked})"
    )
    if started and tx.value(failed, goal.id, goal.id) < GUESSES:
        return
    what = (
        Phrase("The hidden checks have failed {} times.", GUESSES)
        if started
        else Phrase("A hidden check could not start.")
    )
    message = "{} Any answer allows {} more tries, and the agent reads it. If they are wrong, change them; {}"
    blocked = tx.column("SELECT id FROM todos WHERE id = ? AND ended IS NULL", todo)
    gate = gates.open_gate(
        tx, SERVICE, goal.id, Phrase(message, what, GUESSES, see_output(goal.id)), blocked, stall=True
    )
    tx.update(run, gate=gate.id)


def hidden_on(tx: Transaction, machine: str | None, but: str = "") -> list[tuple[str, tuple[str, ...]]]:
    """The folder on this machine, and the hidden paths, of each unfinished goal that has any."""
    found, hiding = [], "ended IS NULL AND CAST(hide AS TEXT) <> '[]' AND id <> ? ORDER BY number"
    for goal in tx.all(Goal, hiding, but):
        place = goal if goal.dir else workspaces.folder_on(tx, goal.workspace, machine or "")
        if place and place.dir and place.machine == machine:
            found.append((place.dir, goal.hide))
    return found


def see_output(goal: str) -> Action:
    return Action(Do.SEE_HIDDEN, "see their output with `longwatch goal hidden {}`", goal)


def as_evidence(passed: bool, seconds: float, hollow: bool = False) -> CheckResult:
    """All that others learn of a run. Even its exit status could carry what the agent's code had read."""
    said = (HOLLOW if hollow else "") if passed else _FAILED
    return CheckResult(HIDDEN, passed, int(not passed), said, round(seconds))


def _commands(tx: Transaction, id: str | None) -> tuple[str, ...]:
    found = tx.first(_Commands, "id = ?", id) if id else None
    return found.commands if found else ()
