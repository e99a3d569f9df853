"""Todos parked until a time, or until a command succeeds. The service watches; no model does."""

from longwatch.core.base.actors import SERVICE, Actor
from longwatch.core.base.lookup import get, known
from longwatch.core.base.model import Todo
from longwatch.core.goals import gates, notes, readiness
from longwatch.errors import Code, Conflict
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Row, Transaction
from longwatch.text import clip, one_line
from longwatch.texts import Phrase, joined

PROBE_SECONDS = 300  # how long one run of the command may take
_PATIENCE = 86400
_FIRST_GAP, _LONGEST_GAP = 1.0, 600.0


class Monitor(Row, frozen=True, kw_only=True):
    table = "monitors"
    id: str  # its todo's
    goal: str
    command: str | None = None
    due: float
    deadline: float
    gap: float = _FIRST_GAP
    output: str | None = None


def park(tx: Transaction, todo: Todo, until: float | None = None, command: str | None = None) -> None:
    """Hold a todo until a time or until a command succeeds. With both, the command is first tried then."""
    due = max(until or tx.now, tx.now)
    deadline = (due if command else tx.now) + _PATIENCE
    tx.run("DELETE FROM monitors WHERE id = ?", todo.id)
    tx.insert(Monitor(id=todo.id, goal=todo.goal, command=command, due=due, deadline=deadline))
    readiness.refresh(tx, todo.id)
    shown = command and one_line(command)
    tx.emit(EventKind.TODO_PARKED, goal=todo.goal, todo=todo.id, until=until, command=shown)


def take_due(tx: Transaction, goal: str) -> list[Monitor]:
    """Wake the todos whose time has come, and hand out the commands that are due to be tried."""
    probes = []
    for monitor in tx.all(Monitor, "goal = ? AND due <= ?", goal, tx.now):
        if monitor.command is None:
            _wake(tx, monitor)
        elif not tx.value("SELECT 1 FROM turns WHERE todo = ? AND state = 'running'", monitor.id):
            # If its runner dies with the command, it comes due again by itself.
            probes.append(tx.update(monitor, due=tx.now + PROBE_SECONDS + 30))
    return probes


def report(tx: Transaction, probe: Monitor, passed: bool, output: str) -> None:
    monitor = tx.first(Monitor, "id = ? AND due = ?", probe.id, probe.due)
    if monitor is None:
        return
    command, output = one_line(known(monitor.command), 300), clip(output, 1000)
    if passed:
        _wake(tx, monitor)
        over = Phrase("The wait is over: `{}` succeeded.", command)
        notes.add_note(tx, SERVICE, monitor.id, joined("\n", [over, output.rstrip()]))
    elif tx.now >= monitor.deadline:
        question = Phrase("{} has waited a day for `{}` to succeed. What should it do?", monitor.id, command)
        gates.open_gate(tx, SERVICE, monitor.goal, joined("\n", [question, output.rstrip()]), [monitor.id])
        _wake(tx, monitor)
    else:
        # Output that holds a clock changes on every run, so a change only holds the gap, never resets it.
        gap = min(monitor.gap * (2 if output == monitor.output else 1.25), _LONGEST_GAP)
        tx.update(monitor, due=tx.now + monitor.gap, gap=gap, output=output)


def wake_todo(tx: Transaction, actor: Actor, id: str) -> Todo:
    """End a todo's wait now. Its agent is told, since what it waited for has not happened."""
    actor.require("wake a todo")
    todo = readiness.unfinished_todo(tx, id)
    monitor = tx.first(Monitor, "id = ?", todo.id)
    if monitor is None:
        raise Conflict(Code.NOT_WAITING, "{} waits for no time or command, so it can't be woken", todo.id)
    _wake(tx, monitor)
    early = Phrase("The owner ended the wait before its time.")
    if monitor.command:
        early = Phrase("The owner ended the wait before `{}` succeeded.", one_line(monitor.command, 300))
    notes.add_note(tx, SERVICE, todo.id, early)
    return get(tx, Todo, todo.id)


def _wake(tx: Transaction, monitor: Monitor) -> None:
    tx.run("DELETE FROM monitors WHERE id = ?", monitor.id)
    readiness.refresh(tx, monitor.id)
    tx.emit(EventKind.TODO_WOKEN, goal=monitor.goal, todo=monitor.id)
