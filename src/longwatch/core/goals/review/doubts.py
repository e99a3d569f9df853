"""Why passing checks may be hollow."""

from longwatch.core.base.model import Goal
from longwatch.texts import Phrase


def doubts_about(goal: Goal, checked: bool) -> tuple[str, ...]:
    """List why a review is due, if it is: each of the goal's facts, and what else leaves room for doubt."""
    access, start = goal.access, goal.start
    doubts = {
        Phrase("no check of the owner's ran on the final files"): not checked,
        Phrase("a number can be made better by a trick that no check sees"): goal.measure,
        Phrase("the checks were never seen to fail"): (goal.checks or goal.always)
        and not goal.measure
        and start
        and start.checks_passed,
        Phrase("a reviewer refused the last result"): goal.closing.refusal,
        Phrase("the owner asked for another round, which the checks may not cover"): goal.rounds,
        Phrase("ignored files are part of the result, as outputs"): goal.outputs or goal.files.outputs,
        Phrase("the agent could write outside the folder, where a check may read"): access.allow_write,
        Phrase("the agent had the network, which a check may use"): access.network,
        Phrase("the agent could reach a port of this machine, which a check may use"): access.allow_port,
    }
    found = (
        *(fact.text for fact in goal.closing.facts),
        *(doubt for doubt, holds in doubts.items() if holds),
    )
    return tuple(dict.fromkeys(found)) or ((Phrase("it is this goal's last step"),) if goal.review else ())
