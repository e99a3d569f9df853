"""What longwatch can establish by itself about a result whose checks pass. Each fact calls for a review."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from longwatch.core.base.goal_parts import ChangedFile, Fact
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Goal, Todo
from longwatch.core.goals import evidence
from longwatch.core.goals.final.checks import final_checks, owners_checks
from longwatch.core.goals.review import baselines
from longwatch.core.goals.review.counts import GO_PACKAGES, Count, count_tests, ends_early, failing_runners
from longwatch.store.transaction import Transaction
from longwatch.text import one_line
from longwatch.texts import Phrase

_LISTED = 20


def note_facts(tx: Transaction, goal_id: str, snapshot: str | None) -> Goal:
    """Store the facts on the goal, whose `files` must be current. The cost depends on its checks alone."""
    goal = get(tx, Goal, goal_id)
    found = (*_of_files(goal), *_of_checks(goal), *_of_runs(tx, goal, snapshot))
    return tx.update(goal, closing=replace(goal.closing, facts=found))


def checks_to_follow(tx: Transaction, goal_id: str) -> set[str]:
    """The owner's commands, whose scripts and data matter. All of them only once the goal can end."""
    goal = get(tx, Goal, goal_id)
    recent = tx.all(Todo, "goal = ? AND state = 'done' ORDER BY ended DESC, number DESC LIMIT 100", goal.id)
    recent += tx.all(Todo, "goal = ? AND state = 'claimed' ORDER BY priority, number LIMIT 100", goal.id)
    lasting = final_checks(tx, goal) if goal.todos.unfinished <= 1 else ()
    own = (*goal.checks, *goal.always, *([goal.measure.command] if goal.measure else ()))
    return {*own, *lasting, *(check for todo in recent for check in todo.checks)}


def _of_files(goal: Goal) -> Iterator[Fact]:
    files, told = goal.files, set[ChangedFile]()
    for kind, text, changed in (  # a file is told of once, by the first that has it
        ("ignore_rules", Phrase("ignore rules or attributes were changed"), files.rules),
        ("manifests", Phrase("manifests, lock files or install scripts were changed"), files.manifests),
        ("guidance", Phrase("instructions or settings for agents were changed"), files.guidance),
        ("tests", Phrase("existing tests or their configuration were changed"), files.tests),
        ("called", Phrase("scripts or data that a check names or calls were changed"), files.called),
    ):
        if new := [file for file in changed if file not in told]:
            told.update(new)
            yield Fact(kind, text, _some(_named(new)))
    if others := [*_named(files.others), *(one_line(path, 200) for path in files.others_ignored)]:
        text = Phrase("files that bear on the checks were changed outside this goal, maybe by another agent")
        yield Fact("others", text, _some(others))
    if files.install:
        text = Phrase("the dependencies were changed, and installing them runs the agent's code")
        yield Fact("dependencies", text, (one_line(files.install, 200),))
    if not (files.total or files.outputs or goal.manual):  # whose files may not have been recorded
        yield Fact("unchanged", Phrase("nothing was changed at all"))


def _of_checks(goal: Goal) -> Iterator[Fact]:
    closing = goal.closing
    if closing.weakened:
        yield Fact(
            "weakened", Phrase("the agent replaced or dropped checks of todos"), _some(closing.weakened)
        )
    if closing.dropped:
        yield Fact("dropped", Phrase("the agent dropped a todo that it did not write"))
    if closing.flaky:
        commands = _some([one_line(each.command, 200) for each in closing.flaky])
        yield Fact("flaky", Phrase("a check is flaky: it both passed and failed on the same files"), commands)
    if closing.rewrote_tests:
        text = Phrase("the checks changed existing tests, or wrote to protected files, as they ran")
        yield Fact("rewritten", text)


def _of_runs(tx: Transaction, goal: Goal, snapshot: str | None) -> list[Fact]:
    found: list[Fact] = []
    for last in filter(None, evidence.latest(tx, goal.id, snapshot, owners_checks(tx, goal, snapshot))):
        if (baseline := baselines.find(tx, goal, last.command)) and not baseline.counts:
            text = Phrase("a check ran out of time without the work, so its tests could not be counted")
            found.append(Fact("no_baseline", text, (one_line(last.command, 200),)))
        elif last.command != evidence.HIDDEN:
            found += of_counts(tx, goal, last.command, [last.output])
        elif last.output == evidence.HOLLOW:
            return [Fact("hidden_counts", evidence.HOLLOW), *found[:_LISTED]]
    return found[:_LISTED]


def of_counts(tx: Transaction, goal: Goal, check: str, outputs: Sequence[str]) -> list[Fact]:
    """How what a check's commands have printed falls short of its baseline, or of a plain pass."""
    baseline, name = baselines.find(tx, goal, check), one_line(check, 200)
    pairs = zip(baseline.counts if baseline else (), outputs, strict=False)
    compared = [fact for first, last in pairs for fact in compare_counts(first, last, name)]
    return compared + [fact for output in outputs for fact in of_output(output, name)]


def of_output(output: str, check: str) -> Iterator[Fact]:
    """The agent's code can set the exit status, and at the start there may have been no test to count."""
    about = (check,)
    for runner in failing_runners(output):
        yield Fact(
            "failed_tests", Phrase("a check passed, though {} reported that tests failed", runner), about
        )
    if ends_early(output):
        yield Fact("cut_short", Phrase("a check passed, though its tests ended before their result"), about)
    elif (counts := count_tests(output)) and not any(count.ran for count in counts.values()):
        yield Fact("no_tests", Phrase("a check passed, though it ran no test"), about)


def compare_counts(first: Mapping[str, Count], last: str, check: str) -> Iterator[Fact]:
    """Compare a check's counts at the start with its output now."""
    counts, about = count_tests(last), (check,)
    for runner, was in first.items():
        if (now := counts.get(runner)) is None:
            if was.ran or runner != GO_PACKAGES:
                yield Fact("no_count", Phrase("{} counted tests at the start, and none now", runner), about)
            continue
        if now.ran < was.ran:
            text = Phrase("fewer tests ran than at the start ({}: {:,}, now {:,})", runner, was.ran, now.ran)
            yield Fact("fewer_tests", text, about)
        if now.skipped > was.skipped:
            message = "more tests were skipped than at the start ({}: {:,}, now {:,})"
            yield Fact("more_skipped", Phrase(message, runner, was.skipped, now.skipped), about)


def _named(files: Sequence[ChangedFile]) -> list[str]:
    return [f"{one_line(file.path, 200)} ({file.status})" for file in files]


def _some(items: Sequence[str]) -> tuple[str, ...]:
    return (*items[:_LISTED], *["…"] * (len(items) > _LISTED))
