"""The pass was not luck: a check that has failed in a goal is repeated at its end."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from longwatch.core.base.actors import SERVICE
from longwatch.core.base.goal_parts import Flaky
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Evidence, Gate, Goal
from longwatch.core.goals import evidence, gates, granting
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Transaction
from longwatch.text import one_line
from longwatch.texts import Phrase

IN_A_ROW = 3
REPEAT_SECONDS = 120
_PATIENCE = 3  # flaky failures of one check before the owner is asked


def unproven(tx: Transaction, goal: Goal, checks: Sequence[str], red: Sequence[str] = ()) -> dict[str, bool]:
    """Give the checks that have failed, or were `red` without the work, and whether each refused a finish."""
    failed = "SELECT DISTINCT command, survey FROM evidence WHERE goal = ? AND NOT passed"
    refused = dict.fromkeys(red, False)
    for command, survey in tx.rows(failed, goal.id) if checks else ():
        refused[command] = refused.get(command) or not survey
    # A premerge receipt is reused while it is valid, so a repeat of it would run nothing.
    exempt = {evidence.PREMERGE, *(each.command for each in goal.closing.flaky if _is_excused(tx, each))}
    return {check: refused[check] for check in checks if check in refused and check not in exempt}


def next_repeat(
    owed: Mapping[str, bool],
    preceded: Mapping[str, Sequence[str]],
    seconds: Mapping[str, float],
    passes: int,
    spent: float,
) -> list[str]:
    """Choose those of the `owed` checks to run once more, after `passes` runs whose repeats took `spent`.

    A check runs after those that `preceded` gives for it. Each is expected to take the `seconds` that it last
    did, and is left out if that would go past the bound, unless it refused a finish and was never repeated.
    """
    if passes >= IN_A_ROW:
        return []

    def cost(check: str) -> float:
        return sum(seconds[each] for each in preceded[check] if each not in running)

    chosen, running = [], set[str]()
    due = {check for check, refused in owed.items() if refused and passes == 1}
    for check in sorted(owed, key=lambda check: (check not in due, cost(check))):
        if check in due or spent + cost(check) <= REPEAT_SECONDS:
            spent += cost(check)
            chosen.append(check)
            running.update(preceded[check])
    return chosen


def notice_flake(tx: Transaction, failed: Evidence) -> Evidence:
    """Count this failure if its check has passed on the same files, and ask the owner each third time.

    The count belongs to the goal, so neither a new turn nor new files start it again.
    """
    goal, command = get(tx, Goal, failed.goal), failed.command
    if goal.ended is not None or not evidence.has_passed(tx, goal.id, failed.snapshot, command):
        return failed
    known = {each.command: each for each in goal.closing.flaky}
    flaky = known.get(command, Flaky(command, 0))
    flaky = replace(flaky, times=flaky.times + 1)
    about = {"goal": goal.id, "todo": failed.todo, "turn": failed.turn}
    tx.emit(EventKind.CHECK_FLAKY, **about, evidence=failed.id, command=one_line(command, 200))
    if flaky.times % _PATIENCE == 0 and not _is_excused(tx, flaky):
        flaky = replace(flaky, gate=_ask(tx, failed, flaky.times).id)
    goal = evidence.require_new_run(tx, get(tx, Goal, goal.id))
    tx.update(goal, closing=replace(goal.closing, flaky=tuple((known | {command: flaky}).values())))
    return tx.update(failed, flaky=True)


def _ask(tx: Transaction, failed: Evidence, times: int) -> Gate:
    question = Phrase(
        "The check `{}` is flaky: {} times it failed on files on which it had passed. Is one pass of it "
        "enough? If not, the agent must make it reliable.",
        one_line(failed.command, 200),
        times,
    )
    blocked = tx.column("SELECT id FROM todos WHERE id = ? AND ended IS NULL", failed.todo)
    return gates.open_gate(tx, SERVICE, failed.goal, question, blocked, ("yes", "no"))


def _is_excused(tx: Transaction, flaky: Flaky) -> bool:
    return flaky.gate is not None and granting.says_yes(get(tx, Gate, flaky.gate))
