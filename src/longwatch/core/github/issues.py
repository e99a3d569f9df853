"""A labelled issue: when it starts work, what ends that, and which questions it may answer."""

from typing import Literal

from longwatch.core.base.actors import SERVICE, Actor
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Gate, Goal, GoalSpec
from longwatch.core.base.pull_parts import Pull
from longwatch.core.github import pulls, repos
from longwatch.core.github.repos import Repo
from longwatch.core.goals import gates, goals
from longwatch.core.goals.brief_parts import quoted
from longwatch.core.goals.review import contradictions
from longwatch.core.goals.steering import rounds
from longwatch.store.transaction import Row, Transaction
from longwatch.text import clip, spelt_out

_DAY = 86400
# `ignored`: whoever labelled it may not start work. `edited`: its text is not what was labelled.
State = Literal["ignored", "edited", "waiting", "started", "withdrawn"]


class Labelled(Row, frozen=True, kw_only=True):
    table = "github_issues"
    id: str
    repo: str
    number: int
    labelling: int  # GitHub's id of the last time that it was given the label
    state: State
    digest: str = ""  # of the title and body that its goal was given
    goal: str | None = None
    comment: int | None = None  # the one that shows progress
    shown: str = ""  # what that says
    live: bool = False  # it may have more to say


def find(tx: Transaction, repo: Repo, number: int) -> Labelled | None:
    return tx.first(Labelled, "id = ?", f"{repo.id}#{number}")


def live(tx: Transaction, repo: Repo) -> list[tuple[Labelled, Goal | None]]:
    rows = tx.all(Labelled, "live AND repo = ? ORDER BY labelling", repo.id)
    return [(row, get(tx, Goal, row.goal) if row.goal else None) for row in rows]


def is_due(tx: Transaction, repo: Repo, number: int, labelling: int) -> bool:
    """Whether this labelling is news, or has waited and would start now. GitHub may show an old one again."""
    if (row := find(tx, repo, number)) is None or labelling > row.labelling:
        return True
    return labelling == row.labelling and row.state == "waiting" and may_start(tx, repo, row)


def pass_over(tx: Transaction, repo: Repo, number: int, labelling: int, why: str | None) -> None:
    """This labelling starts nothing. `why` is for the owner, if they would wonder."""
    note(tx, repo, number, labelling, "ignored")
    if why:
        repos.report(tx, f"{repo.repo}#{number}", why)


def note(tx: Transaction, repo: Repo, number: int, labelling: int, state: State) -> Labelled:
    """Record a labelling, and what came of it. A stranger's takes nothing from work that has begun."""
    if (row := find(tx, repo, number)) is None:
        id = f"{repo.id}#{number}"
        row = tx.insert(Labelled(id=id, repo=repo.id, number=number, labelling=labelling, state=state))
    repos.report(tx, f"{repo.repo}#{number}", None)
    if state == "ignored":
        return tx.update(row, labelling=labelling, state="withdrawn" if row.state == "waiting" else row.state)
    return tx.update(row, labelling=labelling, state=state, live=True)


def has_room(tx: Transaction, repo: Repo) -> bool:
    today = "SELECT COUNT(*) FROM github_starts WHERE repo = ? AND at > ?"
    return bool(tx.value(today, repo.id, tx.now - _DAY) < repo.daily)


def may_start(tx: Transaction, repo: Repo, row: Labelled) -> bool:
    """Whether one that waits would start now."""
    goal = get(tx, Goal, row.goal) if row.goal else None
    return has_room(tx, repo) and not (goal and _is_published(goal) and not pulls.is_idle(goal))


def start(
    tx: Transaction, repo: Repo, number: int, labelling: int, digest: str, spec: GoalSpec, target: Pull
) -> Labelled:
    """Begin a goal or, if the issue has an open pull request, a round of that. Or else it waits."""
    if (row := find(tx, repo, number)) and not is_due(tx, repo, number, labelling):
        return row
    row = note(tx, repo, number, labelling, "waiting")
    goal = get(tx, Goal, row.goal) if row.goal else None
    published = bool(goal and _is_published(goal))
    if goal and (published or goal.ended is None) and digest == row.digest:
        return tx.update(row, state="started")
    if goal and not published:
        _abandon(tx, goal)
    if not (tx.first(Repo, "id = ?", repo.id) and may_start(tx, repo, row)):
        return row
    if goal and published:
        text = f"Follow the issue as it now reads\n\n> {spec.objective}"
        rounds.continue_goal(tx, SERVICE, goal.id, text, outside=True)
    else:
        goal = pulls.want(tx, SERVICE, goals.add_goal(tx, SERVICE, spec).id, target)
    tx.run("INSERT INTO github_starts (repo, labelling, at) VALUES (?, ?, ?)", repo.id, labelling, tx.now)
    return tx.update(row, state="started", goal=goal.id, digest=digest)


def is_revocable(row: Labelled, goal: Goal | None) -> bool:
    """Whether closing the issue, or removing its label, would change anything."""
    unpushed = goal and goal.followed and not (goal.pull and goal.pull.branch)
    return row.state == "waiting" or (row.state != "withdrawn" and bool(unpushed))


def withdraw(tx: Transaction, row: Labelled) -> None:
    """The issue was closed or lost its label. That ends its work, unless it has been published."""
    goal = get(tx, Goal, row.goal) if row.goal else None
    if goal and goal.pull and goal.pull.branch:
        tx.update(row, state="started")
        return
    if goal:
        _abandon(tx, goal)
    tx.update(row, state="withdrawn")


def record_shown(tx: Transaction, row: Labelled, comment: int | None, shown: str, last: bool) -> None:
    tx.update(row, comment=comment, shown=shown, live=not last)


def public_gate(tx: Transaction, repo: Repo, goal: str) -> Gate | None:
    """An agent's own question, if the owner lets the issue answer it. Never one whose yes allows anything.

    A question about access or a plan is longwatch's own, so it is not `by_agent`.
    """
    asked = (
        tx.all(Gate, "goal = ? AND state = 'open' AND by_agent ORDER BY number", goal) if repo.gates else []
    )
    return next((gate for gate in asked if gate.options != contradictions.OPTIONS), None)


def answer(tx: Transaction, repo: Repo, goal: str, gate: str, login: str, text: str) -> None:
    """`login` has been found to be one who may start work."""
    if (asked := public_gate(tx, repo, goal)) and asked.id == gate:
        said = f"{login} replied for them on GitHub:\n{quoted(clip(spelt_out(text, asked.options), 3000))}"
        gates.answer_gate(tx, Actor("owner", f"{login} on GitHub"), gate, said)


def _is_published(goal: Goal) -> bool:
    return bool(goal.followed and goal.pull and goal.pull.branch and not goal.pull.ended)


def _abandon(tx: Transaction, goal: Goal) -> None:
    if goal.ended is None:
        goal = goals.cancel_goal(tx, SERVICE, goal.id)
    if goal.followed and goal.pull and not goal.pull.ended:
        pulls.let_go(tx, SERVICE, goal.id)
