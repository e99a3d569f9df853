"""What an outside worker is handed with a todo, whichever door it comes by."""

from msgspec.structs import asdict

from longwatch.core.base.actors import Actor
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Goal, Todo
from longwatch.core.goals import decision, dependencies, leases, readiness
from longwatch.core.goals.brief import work_brief
from longwatch.core.goals.leases import Claim
from longwatch.store.transaction import Transaction


class ShownTodo(Todo, frozen=True, kw_only=True):
    after: list[str]
    waits_for: str | None
    brief: str  # all that a worker needs to take it over


class BriefedClaim(Claim, frozen=True, kw_only=True):
    folder: str | None = None
    brief: str | None = None


def show_todo(tx: Transaction, id: str) -> ShownTodo:
    todo = get(tx, Todo, id)
    todo = next((each for each in readiness.lapsed(tx, get(tx, Goal, todo.goal)) if each.id == todo.id), todo)
    after, waits_for = dependencies.needs(tx, todo.id), decision.explain_wait(tx, todo)
    return ShownTodo(**asdict(todo), after=after, waits_for=waits_for, brief=work_brief(tx, id))


def claim(tx: Transaction, actor: Actor, goal: str, seconds: float, name: str | None = None) -> BriefedClaim:
    taken = leases.claim(tx, actor, goal, seconds, name)
    if taken.todo is None:
        return BriefedClaim(**asdict(taken))
    return BriefedClaim(
        **asdict(taken), folder=get(tx, Goal, goal).folder, brief=work_brief(tx, taken.todo.id)
    )
