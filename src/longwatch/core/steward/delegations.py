"""What the steward may see and hand out. Its scope and its right to delegate are read at each use."""

import hashlib
from typing import Literal

import msgspec
from msgspec import Struct

from longwatch.core.base.actors import SERVICE, STEWARD
from longwatch.core.base.goal_parts import Origin
from longwatch.core.base.lookup import get, get_if
from longwatch.core.base.model import UNATTENDED, Conversation, Goal, GoalSpec, Turn, Workspace
from longwatch.core.base.outbox import Reply
from longwatch.core.dispatch import runners
from longwatch.core.goals import control, decision, goals, returns
from longwatch.core.goals.notes import Note
from longwatch.core.goals.report.facts import Report, Result, standing
from longwatch.core.turns import turns
from longwatch.core.turns.stops import Stop
from longwatch.errors import Code, Conflict, Forbidden, Invalid, NotFound
from longwatch.settings import Settings
from longwatch.store.transaction import Transaction
from longwatch.text import one_line
from longwatch.texts import Phrase

MOST_PER_TURN = 10
# A condition on `goals`. One that was started by folder belongs to the workspace with that very folder.
IN_SCOPE = """(
    goals.workspace IN (SELECT id FROM workspaces WHERE steward)
    OR goals.workspace IS NULL AND 1 = (
        SELECT MIN(CASE WHEN steward THEN 1 ELSE 0 END) FROM folders JOIN workspaces ON id = folders.workspace
        WHERE folders.machine = goals.machine AND folders.dir = goals.dir
    )
)"""
_WITHDRAWN = Phrase("the steward may not delegate; set `delegate = true` under [steward] in config.toml")


class Delegated(Struct, frozen=True):
    goal: Goal
    new: bool  # false if the same work had been handed out already


class Progress(Struct, frozen=True):
    """How far the work has got, and how far its return has. Neither follows from the other."""

    stage: Literal["queued", "running", "waiting", "finished"]
    result: Result | None = None
    delivery: Literal["owed", "delivered", "refused", "withdrawn"] | None = None


def scope(tx: Transaction) -> list[Workspace]:
    return tx.all(Workspace, "steward ORDER BY id")


def workspace_in_scope(tx: Transaction, name: str) -> Workspace:
    """Give the workspace. One that is kept from the steward reads as one that does not exist."""
    if found := get_if(tx, Workspace, name, "steward"):
        return found
    if names := ", ".join(workspace.id for workspace in scope(tx)[:50]):
        remedy = Phrase("ask the owner which of these is meant: {}", names)
    else:
        remedy = Phrase("the owner must add one with `longwatch workspace add NAME PATH`")
    raise NotFound(Code.NO_WORKSPACE, "there is no workspace '{}'; {}", one_line(name, 64), remedy)


def goal_in_scope(tx: Transaction, id: str) -> Goal:
    if found := get_if(tx, Goal, id, IN_SCOPE):
        return found
    message = "the steward's workspaces have no goal '{}'; see the status"
    raise NotFound(Code.NOT_FOUND, message, one_line(id, 40))


def steward_turn(tx: Transaction, id: str) -> Turn:
    """The turn, if it is the steward's and may still act."""
    turn = turns.live(tx, id)
    if get(tx, Conversation, turn.conversation or "").kind != "steward":
        raise Forbidden(Code.FORBIDDEN, "only the steward delegates; use `longwatch chat --steward`")
    return turn


def require_delegable(tx: Transaction, settings: Settings, spec: GoalSpec) -> None:
    """Refuse a goal that asks for more than the owner has stored for its workspace now."""
    if not settings.steward.delegate:
        raise Forbidden(Code.NO_DELEGATION, _WITHDRAWN)
    stored = workspace_in_scope(tx, spec.workspace or "")
    asked, allowed = ([a.name or a.host for a in (each.agent, *each.fallback)] for each in (spec, stored))
    if (asked, spec.access) != (allowed, stored.access):
        raise Conflict(Code.WORKSPACE_CHANGED, "the host or access of {} has changed; ask again", stored.id)
    if not spec.worktree or spec.dir is not None or spec.pool != UNATTENDED:
        message = "a delegation works on a branch, under the daily cap; add a goal instead"
        raise Forbidden(Code.FORBIDDEN, message)
    goals.require_spec(spec)


def delegate(
    tx: Transaction, settings: Settings, turn: str, spec: GoalSpec, asked: str | None = None
) -> Delegated:
    """Store a goal whose return goes to this turn, or to the one that `asked` if this one confirms."""
    steward_turn(tx, turn)
    require_delegable(tx, settings, spec)
    source = get(tx, Turn, asked or turn)
    work = [spec.workspace, spec.objective, spec.checks, *filter(None, [spec.outputs, spec.base])]
    digest = hashlib.sha256(msgspec.json.encode(work)).hexdigest()
    same = "SELECT 1 FROM delegations WHERE delegations.id = goals.id AND digest = ?"
    earlier = tx.first(
        Goal, "id IN (SELECT id FROM delegations WHERE turn = ? AND digest = ?)", source.id, digest
    ) or tx.first(Goal, f"state = 'active' AND EXISTS ({same})", digest)
    if earlier:
        return Delegated(earlier, new=False)
    if tx.value("SELECT COUNT(*) FROM delegations WHERE turn = ?", source.id) >= MOST_PER_TURN:
        message = "one message starts at most {} goals; ask again for the rest"
        raise Invalid(Code.TOO_MANY, message, MOST_PER_TURN)
    goal = goals.add_goal(tx, SERVICE, spec, origin=Origin(source.conversation, source.id, source.route))
    tx.run("INSERT INTO delegations (id, turn, digest) VALUES (?, ?, ?)", goal.id, source.id, digest)
    return Delegated(goal, new=True)


def delay(tx: Transaction, goal: Goal) -> str | None:
    """What keeps a new delegation from starting, beyond a wait for a free host."""
    if held := decision.hold(tx, goal):
        return held.detail
    machines = tx.column("SELECT machine FROM folders WHERE workspace = ?", goal.workspace)
    up = [r for r in runners.list_runners(tx) if r.serving and r.machine in machines and r.expires > tx.now]
    if not up:
        return Phrase(
            "no service is up on a machine that has {}; start `longwatch serve` there", goal.workspace
        )
    return None


def correct(tx: Transaction, settings: Settings, turn: str, goal: str, text: str) -> Note:
    steward_turn(tx, turn)
    if not settings.steward.delegate:  # a correction can ask for any work at all
        raise Forbidden(Code.NO_DELEGATION, _WITHDRAWN)
    return control.steer_goal(tx, STEWARD, goal_in_scope(tx, goal).id, text)


def stop(tx: Transaction, turn: str, goal: str) -> Stop:
    steward_turn(tx, turn)
    return goals.stop_goal(tx, STEWARD, goal_in_scope(tx, goal))


def progress(tx: Transaction, goal: Goal) -> Progress:
    """Where a delegation stands. `delivery` is None unless a return is owed to a channel."""
    last = returns.last_return(tx, goal.id)
    delivery = (
        tx.value("SELECT state FROM outbox WHERE key = ?", returns.reply_key(last.id)) if last else None
    )
    if turns.running_turns(tx, goal.id):
        return Progress("running")
    if goal.ended is not None:
        return Progress("finished", standing(goal), delivery)
    if last and returns.still_stands(tx, last):
        return Progress("finished", last.result, delivery)
    return Progress("waiting" if goal.spent.anything or goal.pause or last else "queued")


def refusal(tx: Transaction, settings: Settings, reply: Reply) -> str | None:
    """Why this reply must not be sent now. Its channel still has its own binding and source to verify."""
    if reply.kind != "return":
        return None
    if not settings.steward.delegate:
        return Phrase("the steward's right to delegate was withdrawn")
    ret, route = msgspec.convert(reply.content, Report), reply.route
    goal = get_if(tx, Goal, ret.goal, IN_SCOPE)
    if goal is None:
        return Phrase("the workspace of {} was removed, or taken out of the steward's scope", ret.goal)
    source = tx.first(Turn, "id = ?", ret.turn)
    if goal.origin != Origin(ret.conversation, ret.turn, route) or source is None or source.route != route:
        return Phrase("it does not answer the message that asked for {}", ret.goal)
    return None
