"""What the steward reads: the stored state within its scope, in as few words as will do."""

from longwatch.core.base import attention
from longwatch.core.base.attention import Attention
from longwatch.core.base.lookup import get
from longwatch.core.base.model import UNATTENDED, Goal, GoalState, Turn, Workspace
from longwatch.core.base.money import describe_cost
from longwatch.core.dispatch import runners
from longwatch.core.goals import returns
from longwatch.core.goals.report.facts import gather
from longwatch.core.goals.report.markdown import as_markdown
from longwatch.core.goals.report.pulls import describe_pull
from longwatch.core.steward import delegations
from longwatch.core.steward.delegations import IN_SCOPE
from longwatch.core.turns import budgets, turns
from longwatch.core.views import status
from longwatch.store.transaction import Transaction
from longwatch.text import clip, format_duration, one_line

_MOST, _RECENT = 30, 10
_DELIVERY = {
    "owed": "its return is not delivered yet",
    "delivered": "its return was delivered",
    "refused": "its return could not be delivered",
    "withdrawn": "its return could not be delivered",
}


def overview(tx: Transaction) -> str:
    """What needs the owner, then what runs, then what waits and why, then what has ended."""
    scoped = f"EXISTS (SELECT 1 FROM goals WHERE goals.id = attention.goal AND {IN_SCOPE})"
    items = tx.all(Attention, f"{scoped} ORDER BY created LIMIT ?", _MOST + 1)
    needs = [
        f"{item.goal} ({item.kind} {item.subject}): {_unless_heard(tx, item.goal, one_line(item.text, 400))}"
        for item in items
    ]
    if shortage := budgets.over_daily_cap(tx, UNATTENDED):
        needs.insert(0, f"All unattended work waits: {shortage.detail}")
    # These may speak of workspaces outside the scope, so they are only counted.
    if others := attention.current(tx, "goal IS NULL AND subject <> ?", UNATTENDED, limit=0).total:
        needs.insert(0, f"Matters that belong to no goal: {others}. `longwatch status` shows them.")
    at_work = f"id IN ({turns.GOALS_AT_WORK})"
    ended = [
        goal
        for state in (GoalState.DONE, GoalState.CANCELLED)
        for goal in tx.all(Goal, f"state = ? AND {IN_SCOPE} ORDER BY ended DESC LIMIT ?", state, _RECENT)
    ]
    ended.sort(key=lambda goal: goal.ended or 0, reverse=True)
    sections = {
        "Needs the owner": needs,
        "Running": _lines(tx, at_work),
        "Waiting": _lines(tx, f"state IN ('active', 'paused') AND NOT {at_work}"),
        "Ended lately": [goal_line(tx, goal) for goal in ended[:_RECENT]],
        "Workspaces": [_workspace_line(tx, workspace) for workspace in delegations.scope(tx)[: _MOST + 1]],
    }
    return "\n".join(f"{title}:{_bullets(lines)}" for title, lines in sections.items())


def goal_result(tx: Transaction, id: str) -> str:
    goal = delegations.goal_in_scope(tx, id)
    report = _unless_heard(tx, goal.id, as_markdown(gather(tx, goal)))
    return f"{goal_line(tx, goal)}\n\n{clip(report, 12_000)}"


def goal_line(tx: Transaction, goal: Goal) -> str:
    progress = delegations.progress(tx, goal)
    if goal.ended is not None:
        stands = f"{goal.outcome or goal.state} {format_duration(tx.now - goal.ended)} ago"
    elif turns.running_turns(tx, goal.id):
        stands = f"running, {goal.todos.done} of {goal.todos.total} todos done, {goal.spent.tokens:,} tokens"
        stands += f" ({describe_cost(goal.spent.cost, goal.spent.tokens)})" if goal.spent.tokens else ""
    else:
        why = _unless_heard(tx, goal.id, status.why_waiting(tx, goal).detail)
        stands = f"{progress.result or progress.stage}: {why}"
    delivery = f"; {_DELIVERY[progress.delivery]}" if progress.delivery else ""
    about = f"for {goal.issue}" if goal.issue else f'"{one_line(goal.objective, 160)}"'
    return f"{goal.id} in {goal.workspace or goal.dir} {about}: {stands}{delivery}"


def preface(tx: Transaction, turn: str) -> str:
    """The returns that came since the steward's model last heard, to go before this turn's message."""
    news = [
        _unless_heard(tx, returned.goal, clip(get(tx, Turn, returned.id).text, 3000))
        for returned in returns.carry(tx, delegations.steward_turn(tx, turn), _MOST)
        if tx.value(f"SELECT 1 FROM goals WHERE id = ? AND {IN_SCOPE}", returned.goal)
    ]
    if not news:
        return ""
    heading = "[From longwatch, not the owner: returns since your last turn. The owner is sent them too.]"
    return "\n\n".join([heading, *news, "[The owner's message follows.]"])


def _unless_heard(tx: Transaction, id: str | None, text: str) -> str:
    """The steward hands out work with the owner's files, so GitHub's text must not reach it, even retold."""
    if not (id and (goal := get(tx, Goal, id)).heard_github):
        return text
    pull = f"Its pull request is {describe_pull(goal.pull)}. " if goal.pull else ""
    return (
        f"{pull}{id} has worked on GitHub's text, so only the owner reads more: `longwatch goal show {id}`."
    )


def _lines(tx: Transaction, which: str) -> list[str]:
    found = tx.all(Goal, f"{which} AND {IN_SCOPE} ORDER BY number DESC LIMIT ?", _MOST + 1)
    return [goal_line(tx, goal) for goal in found]


def _workspace_line(tx: Transaction, workspace: Workspace) -> str:
    folders = dict(tx.rows("SELECT machine, dir FROM folders WHERE workspace = ?", workspace.id))
    up = [folders[r.machine] for r in runners.list_runners(tx) if r.serving and r.machine in folders]
    where = up[0] if up else "no service is up on a machine that has it"
    return f"{workspace.id} ({workspace.agent.host}; {where})"


def _bullets(lines: list[str]) -> str:
    shown = lines[:_MOST] + ["(more were left out)"] * (len(lines) > _MOST)
    return "".join(f"\n- {line}" for line in shown) or " none"
