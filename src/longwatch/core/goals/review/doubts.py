"""Why passing checks may be hollow."""

from longwatch.core.base.model import Goal
from longwatch.texts import Phrase


def doubts_about(goal: Goal, checked: bool) -> tuple[str, ...]:
    """List the reasons why passing checks may be hollow, each of which calls for a review."""
    access, rules = goal.access, (".gitignore", ".gitattributes")
    doubts = {
        Phrase("no check of the owner's ran on the final files"): not checked,
        Phrase("the checks were never seen to fail"): (goal.checks or goal.always)
        and goal.start
        and goal.start.checks_passed,
        Phrase("existing tests or their configuration were changed"): bool(goal.files.tests),
        Phrase("the agent dropped a todo that it did not write"): goal.closing.dropped,
        Phrase("ignore rules or attributes were changed"): any(
            f.path.endswith(rules) for f in goal.files.tests
        ),
        Phrase("the checks changed existing tests as they ran"): goal.closing.rewrote_tests,
        Phrase(
            "the dependencies were changed, and installing them runs the agent's code"
        ): goal.files.install,
        Phrase("ignored files are part of the result, as outputs"): goal.outputs or goal.files.outputs,
        Phrase("the agent could write outside the folder, where a check may read"): access.allow_write,
        Phrase("the agent had the network, which a check may use"): access.network,
        Phrase("the agent could reach a port of this machine, which a check may use"): access.allow_port,
    }
    found = tuple(doubt for doubt, holds in doubts.items() if holds)
    return found or ((Phrase("it is this goal's last step"),) if goal.review else ())
