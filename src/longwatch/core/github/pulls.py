"""A goal's pull request: asking for it, what has been pushed, what holds it up, and its end."""

from collections.abc import Sequence
from hashlib import sha256
from typing import Any

from msgspec.structs import replace

from longwatch.core.base import attention
from longwatch.core.base.actors import SERVICE, Actor
from longwatch.core.base.lookup import get, known
from longwatch.core.base.model import Goal, GoalState
from longwatch.core.base.pull_parts import Checked, Ci, Hold, Pull
from longwatch.core.base.values import Problem
from longwatch.core.goals import goals, readiness
from longwatch.core.goals.report.pulls import describe_ci
from longwatch.core.goals.steering import rounds
from longwatch.core.turns import turns
from longwatch.errors import Code, Conflict
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Transaction, marks
from longwatch.texts import Action, Phrase
from longwatch.texts.actions import Do

_MORE_ROUNDS = "rounds"


def followed(tx: Transaction, machine: str, among: Sequence[str] = ()) -> list[Goal]:
    """The goals whose pull requests this machine is to open or watch: all, or those `among` these."""
    only = f"AND id IN ({marks(among)})" if among else ""
    return tx.all(Goal, f"followed AND machine = ? {only} ORDER BY number", machine, *among)


def key(goal: Goal) -> str:
    """Tells this pull request's branch and comments from any other's, even after a restore."""
    return sha256(f"{goal.id} {goal.created!r} {known(goal.pull).count}".encode()).hexdigest()[:8]


def subject(goal: Goal) -> str:
    """What it is for: the objective or, once that has been merged, what the owner asked for next."""
    later = goal.rounds[since - 1 :] if (since := known(goal.pull).since) else ()
    return next((each.text for each in later if not each.footing), goal.objective)


def is_due(goal: Goal) -> bool:
    """Whether it has a result to push or to tell of."""
    return _is_at_rest(goal) and known(goal.pull).told < goal.round_number


def is_idle(goal: Goal) -> bool:
    """Whether news from GitHub may begin a round."""
    return _is_at_rest(goal) and known(goal.pull).told == goal.round_number


def _is_at_rest(goal: Goal) -> bool:
    pull = goal.pull
    return bool(goal.followed and goal.state is GoalState.DONE and pull and not (pull.hold or pull.ended))


def require_result(goal: Goal) -> None:
    if goal.manual:
        raise Conflict(Code.MANUAL, goals.MANUAL_PULL)
    if goal.state is not GoalState.DONE:
        cause = Phrase("goal {} is {}, and only finished work is published", goal.id, Phrase(goal.state))
        raise Conflict(Code.NOT_DONE, "{}; {}", cause, _way_on(goal))
    if goal.outcome == "undone" or goal.abandoned:
        raise Conflict(Code.UNDONE, "you took back the work of {}, so nothing was published", goal.id)


def _way_on(goal: Goal) -> str:
    if goal.state is GoalState.PAUSED:
        return Action(Do.RESUME, "go on with `longwatch goal resume {}`", goal.id)
    return readiness.another_round(goal) if goal.ended else Phrase("wait for it")


def want(
    tx: Transaction,
    actor: Actor,
    id: str,
    target: Pull,
    include: Sequence[str] = (),
    yes: bool = False,
    question: str | None = None,
) -> Goal:
    """Ask for a pull request at `target`, or for another try.

    `yes` answers the question that stands, unless it is meant for another `question`.
    """
    actor.require("open a pull request", "service")
    goal = get(tx, Goal, id)
    pull = goal.pull or Pull()
    if pull.ended:
        merged = pull.state == "merged" and pull.round < goal.round_number
        pull = Pull(count=pull.count + 1, since=pull.round if merged else pull.since)
        tx.run("DELETE FROM pull_asks WHERE goal = ?", goal.id)
    if pull.head is None:
        pull = replace(pull, host=target.host, repo=target.repo, head_repo=target.head_repo, base=target.base)
    yes = yes and question in (None, pull.hold and pull.hold.question)
    if pull.hold and _MORE_ROUNDS in pull.hold.asks and not yes:
        return goal  # another try would only ask again
    granted = pull.hold.asks if yes and pull.hold else ()
    allowed = (*pull.allowed, *(f"file:{path}" for path in include), *granted)
    attention.clear(tx, "pull", goal.id)
    pull = replace(
        pull,
        allowed=tuple(dict.fromkeys(each for each in allowed if each != _MORE_ROUNDS)),
        rounds=0 if _MORE_ROUNDS in granted else pull.rounds,
        hold=None,
    )
    if (old := goal.pull) and (pull.repo, pull.base, pull.allowed) != (old.repo, old.base, old.allowed):
        pull = replace(pull, ready=None)
    return _save(tx, tx.update(goal, pull=pull, followed=True))


def allow(tx: Transaction, actor: Actor, id: str) -> Goal:
    """Say yes to the question that stands. The service then tries again."""
    return want(tx, actor, id, known(_followed(tx, id).pull), yes=True)


def let_go(tx: Transaction, actor: Actor, id: str) -> Goal:
    """Open, watch and push nothing more for this goal. What is on GitHub stays."""
    actor.require("open a pull request", "service")
    goal = get(tx, Goal, id)
    if not goal.followed:
        raise Conflict(Code.PULL_REQUEST, "no pull request of {} is being opened or followed", goal.id)
    attention.clear(tx, "pull", goal.id)
    pull = known(goal.pull)
    kept = replace(pull, hold=None, trouble=None) if pull.branch or pull.count > 1 else None
    tx.emit(EventKind.PULL_CHANGED, goal=goal.id, message=Phrase("its pull request is followed no more"))
    return tx.update(goal, followed=False, pull=kept)


def amend(tx: Transaction, id: str, /, **changes: Any) -> Goal:
    """Note what GitHub or git now says."""
    return _save(tx, _followed(tx, id), **changes)


def tell(tx: Transaction, id: str, message: str) -> None:
    tx.emit(EventKind.PULL_CHANGED, goal=id, message=message)


def pin_project(tx: Transaction, id: str) -> Goal:
    """Work in place has changed `longwatch.toml`, which work on the pull request must not obey."""
    goal = get(tx, Goal, id)
    return tx.update(goal, start=replace(known(goal.start), pinned=True))


def make_ready(tx: Transaction, id: str, ready: Checked, branch: str, /, **found: Any) -> Goal:
    """The last step before a push, and so the last at which the owner can stop it."""
    goal = _unchanged(tx, id, ready.round)
    return _save(tx, goal, ready=ready, branch=branch, **found)


def record_push(tx: Transaction, id: str, pushed: Checked) -> Goal:
    goal = get(tx, Goal, id)
    said = Phrase("pushed {} to {}", pushed.commit[:9], known(goal.pull).branch)
    at = {"head": pushed.commit, "fork": pushed.fork, "round": pushed.round, "source": pushed.source}
    return _save(tx, goal, said, ready=None, pushed=pushed, ci="none", **at)


def record_opening(tx: Transaction, id: str, number: int, url: str) -> Goal:
    said = Phrase("its pull request is open: {}", url)
    return _save(tx, get(tx, Goal, id), said, state="open", number=number, url=url)


def record_told(tx: Transaction, id: str, round: int) -> Goal:
    attention.clear(tx, "pull", id)
    return _save(tx, get(tx, Goal, id), told=round, trouble=None)


def record_ci(tx: Transaction, id: str, ci: Ci) -> Goal:
    return _save(tx, _followed(tx, id), describe_ci(ci), ci=ci)


def report_trouble(tx: Transaction, id: str, trouble: str | None, tell: bool = False) -> Goal:
    """Say why the last try failed, or with None that it did not. The owner is told only with `tell`."""
    goal = get(tx, Goal, id)
    if not (goal.followed and goal.pull) or goal.pull.hold:
        return goal
    if trouble is None:
        attention.clear(tx, "pull", id)
    elif tell:
        attention.raise_item(tx, "pull", id, _about(goal, trouble), goal=id)
    return goal if trouble == goal.pull.trouble else _save(tx, goal, trouble, trouble=trouble)


def hold_up(tx: Transaction, id: str, round: int, hold: Hold, mend_up_to: int = 0) -> Goal:
    """Wait for the owner or, where a round could mend it and fewer than `mend_up_to` were had, begin one."""
    goal = _unchanged(tx, id, round)
    if hold.mend and not hold.asks and known(goal.pull).rounds < mend_up_to:
        _save(tx, goal, hold=hold, rounds=known(goal.pull).rounds + 1, trouble=None)
        return rounds.mend_goal(tx, SERVICE, id)
    if hold.asks:
        hold = replace(hold, question=sha256(repr((round, hold.asks)).encode()).hexdigest()[:16])
    attention.clear(tx, "pull", id)
    attention.raise_item(tx, "pull", id, _about(goal, hold.problem.message), goal=id)
    return _save(tx, goal, hold.problem.message, hold=hold, trouble=None)


def take_a_round(tx: Transaction, id: str, round: int, most: int) -> bool:
    """Count one more for the service. With none left, ask the owner instead."""
    goal = _unchanged(tx, id, round)
    if (had := known(goal.pull).rounds) < most:
        _save(tx, goal, rounds=had + 1)
        return True
    message = Phrase(
        "there is more to mend, and it has had all its rounds ({}); {}",
        had,
        Action(Do.PUBLISH, "allow as many again with `longwatch goal pr {} --yes`", id),
    )
    hold_up(tx, id, round, Hold(Problem(Code.NEEDS_YES, message), (_MORE_ROUNDS,)))
    return False


def end(tx: Transaction, id: str, merged: bool) -> Goal:
    """The pull request was merged or closed, which ends any round of it too."""
    goal = _followed(tx, id)
    said = Phrase("its pull request was merged") if merged else Phrase("its pull request was closed")
    goal = _save(tx, goal, said, state="merged" if merged else "closed", hold=None, trouble=None, ready=None)
    attention.clear(tx, "pull", id)
    return goals.cancel_goal(tx, SERVICE, id) if goal.ended is None else goal


def reopen(tx: Transaction, actor: Actor, id: str) -> Goal:
    """Follow again one that was closed, and that somebody has opened again."""
    actor.require("open a pull request")
    return _save(tx, tx.update(get(tx, Goal, id), followed=True), state="open")


def has_a_turn(tx: Transaction, id: str) -> bool:
    return bool(turns.running_turns(tx, id))


def cleared_up(tx: Transaction, id: str) -> Goal:
    goal = get(tx, Goal, id)
    return _save(tx, tx.update(goal, followed=False)) if goal.pull and goal.pull.ended else goal


def _about(goal: Goal, text: str) -> Phrase:
    return Phrase("the pull request of {}: {}", goal.id, text)


def _followed(tx: Transaction, id: str) -> Goal:
    if not (goal := get(tx, Goal, id)).followed:
        raise Conflict(Code.STALE, "the pull request of {} is followed no more", id)
    return goal


def _unchanged(tx: Transaction, id: str, round: int) -> Goal:
    goal = _followed(tx, id)
    if goal.state is not GoalState.DONE or goal.round_number != round:
        raise Conflict(Code.STALE, "goal {} has gone on meanwhile; it is published when it is done", id)
    return goal


def _save(tx: Transaction, goal: Goal, message: str | None = None, /, **changes: Any) -> Goal:
    tx.emit(EventKind.PULL_CHANGED, goal=goal.id, message=message)
    return tx.update(goal, pull=replace(known(goal.pull), **changes))
