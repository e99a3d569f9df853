"""Why passing checks may be hollow."""

from collections.abc import Sequence

from longwatch.core.base.model import Goal
from longwatch.core.goals.review import baselines
from longwatch.store.transaction import Transaction
from longwatch.texts import Phrase


def doubts_about(tx: Transaction, goal: Goal, checked: Sequence[str]) -> tuple[str, ...]:
    """List why a review is due, if it is: each of the goal's facts, and what else leaves room for doubt.

    `checked` are the owner's checks that passed on the final files.
    """
    access = goal.access
    if goal.checks or goal.always:
        never_failed = bool(goal.start and goal.start.checks_passed)
    else:
        never_failed = bool(checked) and not baselines.failed_among(tx, goal, checked)
    doubts = {
        Phrase("no check of the owner's ran on the final files"): not checked,
        Phrase("a number can be made better by a trick that no check sees"): goal.measure,
        Phrase("the checks were never seen to fail"): never_failed and not goal.measure,
        Phrase("a reviewer refused the last result"): goal.closing.refusal,
        Phrase("another round was asked for, which the checks may not cover"): goal.rounds,
        Phrase("ignored files are part of the result, as outputs"): goal.outputs or goal.files.outputs,
        Phrase("the agent could write outside the folder, where a check may read"): (
            access.allow_write and not access.repository_only
        ),
        Phrase("the agent had the network, which a check may use"): access.network,
        Phrase("the agent could reach a port of this machine, which a check may use"): access.allow_port,
        Phrase("the agent had more access at first, and a check may use what it did then"): (
            goal.closing.reached_out
        ),
    }
    found = (
        *(fact.text for fact in goal.closing.facts),
        *(doubt for doubt, holds in doubts.items() if holds),
    )
    return tuple(dict.fromkeys(found)) or ((Phrase("it is this goal's last step"),) if goal.review else ())
