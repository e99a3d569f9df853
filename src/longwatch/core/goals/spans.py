"""Spans: what each landing of a goal's turns wrote, as two snapshots of the files that it changed."""

from collections.abc import Sequence
from itertools import takewhile
from operator import itemgetter

from msgspec.structs import replace

from longwatch.core.base.actors import Actor
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Goal, GoalState
from longwatch.core.turns import turns
from longwatch.errors import Code, Conflict
from longwatch.store.transaction import Row, Transaction
from longwatch.text import one_line
from longwatch.texts import Action, Phrase
from longwatch.texts.actions import Do

_PATHS = 21
REVERT_COMMITS = Action(
    Phrase("revert the commits in your own checkout"), "take the commits back with `git revert`"
)


class Span(Row, frozen=True, kw_only=True):
    table = "spans"
    id: str
    number: int
    goal: str
    turn: str | None  # None for an undo
    folder: str
    first: str
    last: str | None = None
    paths: tuple[str, ...] = ()  # the first few that it changed, for later briefs
    result: str | None = None  # the snapshot by which evidence knows the files as it left them
    # An outside worker's has no `last` until someone looks, nor had that of a runner that died before layers.
    # The owner may have written in it too, so it is judged as the agent's, but never undone.
    doubtful: bool = False


def record_span(
    tx: Transaction,
    goal: str,
    turn: str | None,
    folder: str,
    first: str,
    last: str,
    paths: Sequence[str] = (),
) -> None:
    """After a crash the newest may be recorded again, which changes nothing."""
    newest = newest_span(tx, goal, folder)
    if first != last and not (newest and (newest.turn, newest.first, newest.last) == (turn, first, last)):
        n = tx.number("span")
        span = Span(id=f"span{n}", number=n, goal=goal, turn=turn, folder=folder, first=first, last=last)
        tx.insert(replace(span, paths=tuple(one_line(path, 200) for path in paths[:_PATHS])))


def lately_changed(tx: Transaction, goal: str) -> list[str]:
    """The files that the goal's last turns changed, newest first, as far back as its last undo."""
    recent = tx.rows("SELECT turn, paths FROM spans WHERE goal = ? ORDER BY number DESC LIMIT 10", goal)
    return list(dict.fromkeys(path for _, paths in takewhile(itemgetter(0), recent) for path in paths))


def newest_span(tx: Transaction, goal: str, folder: str | None) -> Span | None:
    return tx.first(Span, "goal = ? AND folder = ? ORDER BY number DESC", goal, folder)


def left_open(tx: Transaction, goal: str, folder: str) -> Span | None:
    return tx.first(Span, "folder = ? AND last IS NULL AND goal = ?", folder, goal)


def unwatched_todo(tx: Transaction, goal: str, folder: str) -> str | None:
    """A todo that an outside worker holds while no span is open."""
    todo: str | None = tx.value("SELECT todo FROM leases WHERE goal = ? AND expires > ?", goal, tx.now)
    return None if left_open(tx, goal, folder) else todo


def open_span(tx: Transaction, goal: str, todo: str, folder: str, first: str) -> None:
    n = tx.number("span")
    tx.insert(Span(id=f"span{n}", number=n, goal=goal, turn=todo, folder=folder, first=first, doubtful=True))


def close_left_open(tx: Transaction, goal: str, folder: str, present: str) -> None:
    """While an outside worker holds a lease, another one opens."""
    if not (span := left_open(tx, goal, folder)):
        return
    if span.first == present:
        tx.run("DELETE FROM spans WHERE id = ?", span.id)
    else:
        tx.update(span, last=present, doubtful=True)
    if todo := unwatched_todo(tx, goal, folder):
        open_span(tx, goal, todo, folder, present)


def list_spans(tx: Transaction, goal: str, folder: str | None) -> list[Span]:
    return tx.all(Span, "goal = ? AND folder = ? ORDER BY number", goal, folder)


def of_turn(tx: Transaction, goal: str, turn: str) -> list[Span]:
    """Also those that a later round has set apart."""
    return tx.all(Span, "goal = ? AND turn = ? ORDER BY number", goal, turn)


def is_new(tx: Transaction, goal: Goal, turn: str) -> bool:
    """Whether the turn changed the files, other than by repeating or taking back an earlier turn's change."""
    return bool(
        tx.value(
            "SELECT 1 FROM spans AS own WHERE goal = ? AND turn = ? AND NOT EXISTS (SELECT 1 FROM spans "
            "WHERE goal = own.goal AND turn <> own.turn AND "
            "((last = own.last AND first = own.first) OR (last = own.first AND first = own.last)))",
            goal.id,
            turn,
        )
    )


def is_undone(spans: list[Span]) -> bool:
    """A redo is recorded as the undo of an undo."""
    certain = (span for span in reversed(spans) if not span.doubtful)
    return len(list(takewhile(lambda span: span.turn is None, certain))) % 2 == 1


def stands_undone(tx: Transaction, goal: Goal) -> bool:
    """Whether the last thing that happened to the goal's files was an undo of them all."""
    newest = tx.first(
        Span, "goal = ? AND folder = ? AND NOT doubtful ORDER BY number DESC", goal.id, goal.folder
    )
    return bool(newest and newest.turn is None and is_undone(list_spans(tx, goal.id, goal.folder)))


def only_copies(tx: Transaction, goal: Goal) -> tuple[str, ...]:
    """The owner's files that only an undo of the goal can bring back."""
    return () if goal.files.only_copies and stands_undone(tx, goal) else goal.files.only_copies


def to_undo(tx: Transaction, actor: Actor, goal_id: str, redo: bool | None = None) -> tuple[Goal, list[Span]]:
    """What an undo reverts: the last undo if nothing has happened since, else all the goal's work.

    A caller that may retry says which it means with `redo`, so that a repeat is refused.
    """
    actor.require("undo a goal")
    goal = get(tx, Goal, goal_id)
    spans = list_spans(tx, goal.id, goal.dir)
    if goal.worktree and not spans:  # or else its outputs were applied
        if any(move.kind == "applied" and move.files for move in goal.moves):
            message = "goal {} reached your folder as commits; {}"
            raise Conflict(Code.ON_BRANCH, message, goal.id, REVERT_COMMITS)
        message = "goal {} never touched your folder; {}"
        discard = Action(
            Phrase("discard its branch instead"), "`longwatch goal discard {}` deletes its branch", goal.id
        )
        raise Conflict(Code.ON_BRANCH, message, goal.id, discard)
    require_at_rest(tx, goal)
    if redo is False and is_undone(spans):
        raise Conflict(Code.UNDONE, "goal {} is undone already; to take that back, redo it", goal.id)
    if redo and not is_undone(spans):
        raise Conflict(Code.NOT_UNDONE, "goal {} is not undone; there is nothing to redo", goal.id)
    certain = [span for span in spans if not span.doubtful]
    return goal, certain[-1:] if certain and certain[-1].turn is None else certain


def require_at_rest(tx: Transaction, goal: Goal) -> None:
    """Refuse to change a goal's files under a turn."""
    if goal.state is GoalState.ACTIVE and not goal.manual and turns.running_turns(tx, goal.id):
        stop = Action(Do.STOP, "stop it first with `longwatch stop {}`", goal.id)
        raise Conflict(Code.RUNNING, "goal {} is at work; {}", goal.id, stop)
    if goal.machine and goal.dir:
        turns.require_no_writer(tx, goal.machine, goal.dir)
