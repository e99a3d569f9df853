"""A report in words, as sections of lines. The terminal, the page and a chat each only lay these out."""

from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from longwatch.core.base.goal_parts import ChangedFile
from longwatch.core.base.money import describe_cost, dollars
from longwatch.core.base.values import Budget, Spent
from longwatch.core.goals import evidence
from longwatch.core.goals.report import history
from longwatch.core.goals.report.facts import CheckStanding, Report, TodoStanding
from longwatch.core.goals.report.pulls import describe_pull
from longwatch.core.measures import words
from longwatch.text import clip, format_duration, one_line
from longwatch.texts import Action, Phrase, joined
from longwatch.texts.actions import Do

_LISTED = 10
_TOLD_ANYWAY = ("tests", "flaky", "dependencies", "unchanged")  # facts that are shown while work goes on
Tone = Literal["", "good", "warn", "bad"]


class Line(Struct, frozen=True):
    """`label: title names (aside)`, with `words` beneath. Only the label and the aside are our own words."""

    label: str = ""
    title: str = ""
    names: Sequence[str] = ()  # paths or commands
    aside: str = ""
    words: Sequence[str] = ()  # paragraphs
    tone: Tone = ""
    file: str | None = None  # the changed file that it is about


class Section(Struct, frozen=True):
    name: str
    heading: Phrase
    lines: list[Line]


_HEADLINES = {
    "verified": Phrase("{} is done and verified"),
    "reviewed": Phrase("{} is done: reviewed, but no check of yours ran"),
    "undone": Phrase("{} was done, and you have undone it"),
    "in part": Phrase("{} was done, and you have undone a part of it"),
    "done": Phrase("{} is done, with no check run"),
    "cancelled": Phrase("{} was cancelled"),
    "stopped": Phrase("{} was stopped"),
    "stalled": Phrase("{} is stalled and needs you"),
    "failed": Phrase("{} failed"),
    "budget": Phrase("{} is out of budget"),
    "unfinished": Phrase("{} is not finished"),
}
_TODOS = {
    "done": Phrase("{} is done"),
    "dropped": Phrase("{} was dropped"),
    "claimed": Phrase("{} is being worked on"),
    "open": Phrase("{} is open"),
    "gate": Phrase("{} waits for your answer"),
    "monitor": Phrase("{} is parked"),
    "dependency": Phrase("{} waits for another todo"),
}
_CHECKS: dict[str, tuple[Phrase, Tone]] = {
    "passed": (Phrase("Check passed"), "good"),
    "failed": (Phrase("Check FAILED"), "bad"),
    "not_run": (Phrase("Check not run"), ""),
}
_STAND_INS = {evidence.PREMERGE: Phrase("premerge receipt"), evidence.HIDDEN: Phrase("hidden checks")}
_EARLIER = {"passed": Phrase("{} passed on earlier files"), "failed": Phrase("{} failed on earlier files")}


def headline(report: Report) -> Phrase:
    name = Phrase("{} ({})", report.goal, report.workspace) if report.workspace else report.goal
    in_part = report.outcome == "undone" and _undone_todo(report)
    return Phrase(_HEADLINES["in part" if in_part else report.outcome or report.result], name)


def _undone_todo(report: Report) -> str | None:
    return next((move.todo for move in reversed(report.moves) if move.kind in ("undone", "redone")), None)


def tone(report: Report) -> Tone:
    tones: dict[str, Tone] = {"done": "good", "stalled": "warn", "budget": "warn", "failed": "bad"}
    return "" if report.outcome == "undone" else tones.get(report.result, "")


def sections(report: Report) -> list[Section]:
    """Those that have something to say."""
    every = [
        ("asked", Phrase("Asked"), _asked),
        ("measure", Phrase("Measure"), _measure),
        ("work", Phrase("Work"), _work),
        ("refused", Phrase("Refused"), _refused),
        ("evidence", Phrase("Evidence"), _evidence),
        ("changed", Phrase("Changed"), _changed),
        ("history", Phrase("History"), _history),
        ("agents", Phrase("Agents"), _agents),
        ("look", Phrase("Look at"), _look),
        ("cost", Phrase("Cost"), _cost),
        ("next", Phrase("Next steps"), _next),
    ]
    return [Section(name, heading, lines) for name, heading, read in every if (lines := list(read(report)))]


def _asked(report: Report) -> Iterator[Line]:
    yield Line(words=[report.objective])
    for number, text in enumerate(report.rounds, report.round + 1 - len(report.rounds)):
        yield Line(Phrase("Round {}", number), words=[text])


def _measure(report: Report) -> Iterator[Line]:
    if (measure := report.measure) is None:
        return
    yield Line(words.standing(measure), names=[one_line(measure.command, 200)])
    if curve := words.curve(measure, [(each.outcome, each.score) for each in report.tries]):
        yield Line(
            Phrase("The best, try by try"),
            curve,
            aside=Phrase("{:,} of {:,} tries kept", measure.kept, measure.tries),
        )
    for each in report.tries:
        result = words.result_of(each.outcome, each.score, each.against, measure.unit)
        label = Phrase("Try {} ({})", each.number, result)
        yield Line(
            label, each.summary, aside=_in_turn(each.turn), tone="good" if each.outcome == "kept" else ""
        )


def _work(report: Report) -> Iterator[Line]:
    yield from (_todo(report, todo) for todo in report.todos)
    lanes = len(report.measure.search.lanes) if report.measure else 0
    if (counts := report.todo_counts).total > len(report.todos) + lanes:
        message = "{:,} of {:,} todos are shown; in all, {:,} are done, {:,} unfinished and {:,} dropped"
        yield Line(
            Phrase(message, len(report.todos), counts.total, counts.done, counts.unfinished, counts.dropped)
        )
    if report.summary and not (report.todos or report.measure):  # as longwatch 0.1 stored a return
        yield Line(Phrase("The worker's summary"), words=[report.summary])


def _todo(report: Report, todo: TodoStanding) -> Line:
    refused = Phrase("refused once") if todo.refusals == 1 else Phrase("refused {:,} times", todo.refusals)
    by = Phrase("by {}", todo.agent) if todo.agent and report.handovers else ""
    return Line(
        Phrase(_TODOS[todo.waits or todo.state], todo.id),
        "" if todo.title == report.objective else one_line(todo.title, 100),
        aside=joined(", ", [by, refused if todo.refusals else ""]),
        words=[todo.summary] if todo.summary else (),
        tone="good" if todo.state == "done" else "warn" if todo.waits == "gate" else "",
    )


def _refused(report: Report) -> Iterator[Line]:
    for each in report.refused:
        where = Phrase("{}, in {}", each.todo, each.turn) if each.turn else Phrase("{}, once done", each.todo)
        yield Line(Phrase("A finish of {}", where), each.claim, words=[Phrase(each.why)], tone="bad")
    if report.refusals > len(report.refused):
        yield Line(Phrase("These are the last {} of {:,}", len(report.refused), report.refusals))


def _evidence(report: Report) -> Iterator[Line]:
    yield from map(_check, report.checks)
    if report.more_checks:
        yield Line(Phrase("Only the first {} checks are shown", len(report.checks)))
    if review := report.review:
        yield Line(
            Phrase("A reviewer accepted it"), aside=_in_turn(review.turn), words=[review.reasons], tone="good"
        )
        yield from (Line(Phrase("It found this met"), each.text) for each in review.requirements[:_LISTED])
        if len(review.requirements) > _LISTED:
            yield Line(Phrase("It found {:,} more requirements met", len(review.requirements) - _LISTED))


def _check(check: CheckStanding) -> Line:
    (label, tone), aside = _CHECKS[check.state], ""
    if check.earlier:
        aside = Phrase(_EARLIER[check.earlier], check.evidence)
    elif check.evidence:
        aside = joined(", ", [check.evidence, format_duration(check.seconds)])
    if name := _STAND_INS.get(check.command):
        return Line(Phrase("{}: {}", label, name), aside=aside, tone=tone)
    return Line(label, names=[one_line(check.command, 200)], aside=aside, tone=tone)


def _changed(report: Report) -> Iterator[Line]:
    files = report.files
    if files.total:
        yield _listing(Phrase("Files changed ({:,})", files.total), _paths(files.changed), files.total)
    elif report.spent.anything:  # nobody watches the files of a goal that outside agents work
        yield Line(Phrase("No file changed"))
    if files.outputs:
        yield _listing(Phrase("Outputs"), files.outputs)
    if report.branch and not report.discarded:
        yield _listing(Phrase("Branch"), [report.branch])
    if pull := report.pull:
        trouble = [Phrase(pull.trouble)] if pull.trouble else []
        yield Line(
            Phrase("Pull request"),
            names=[*filter(None, [pull.url])],
            aside=describe_pull(pull),
            words=trouble,
        )


def _history(report: Report) -> Iterator[Line]:
    yield from (Line(history.describe(move)) for move in report.moves)
    if report.move_count > len(report.moves):
        yield Line(Phrase("These are the last {} of {:,}", len(report.moves), report.move_count))


def _agents(report: Report) -> Iterator[Line]:
    """Only where there is more to say than that the goal's own agent did it all."""
    if len(report.shares) < 2 and not report.handovers:
        return
    for share in report.shares:
        turns = Phrase("1 turn") if share.turns == 1 else Phrase("{:,} turns", share.turns)
        reviews = Phrase("1 review") if share.reviews == 1 else Phrase("{:,} reviews", share.reviews)
        did = joined(", ", [turns if share.turns else "", reviews if share.reviews else ""])
        yield Line(Phrase("Work by {}", share.agent), aside=did)
    yield from (Line(history.describe_handover(each), aside=_in_turn(each.turn)) for each in report.handovers)
    if report.handover_count > len(report.handovers):
        yield Line(Phrase("These are the last {} of {:,}", len(report.handovers), report.handover_count))


def _look(report: Report) -> Iterator[Line]:
    if report.reason:
        yield Line(Phrase("Why it can't go on"), words=[Phrase(report.reason)], tone="warn")
    for number in report.not_taken_back:
        yield Line(Phrase("Try {} was refused, but is still in the files", number), tone="bad")
    for need in report.needs:
        label = (
            Phrase("An agent is out")
            if need.kind == "agent"
            else Phrase("It waits for you on {}", need.subject)
        )
        yield Line(label, words=[Phrase(clip(need.text, 600))], tone="warn")
    if report.more_needs:
        yield Line(Phrase("{:,} more matters wait for you", report.more_needs), tone="warn")
    if report.pull and report.pull.left_out and not report.pull.ended:
        yield Line(Phrase("Its pull request leaves out"), words=[Phrase(report.pull.left_out)], tone="warn")
    yield from _doubtful(report)
    files = report.files
    if files.only_copies:
        way_back = Action(
            Phrase("an undo brings them back"), "`longwatch goal undo {}` brings them back", report.goal
        )
        line = _listing(Phrase("Deleted or replaced files that git has no copy of"), files.only_copies)
        yield replace(line, aside=joined("; ", [line.aside, way_back]), tone="warn")
    told = {*files.manifests, *files.rules} if report.facts else ()
    tests = [file for file in files.tests if file not in told]
    gone = [file for file in tests if file.status == "deleted"]
    listings = {
        Phrase("Flaky checks, which failed after a pass on the same files"): [
            f.command for f in report.flaky
        ],
        Phrase("Existing tests deleted"): _paths(gone),
        Phrase("Existing tests changed"): _paths([file for file in tests if file not in gone]),
        Phrase("The dependencies changed, so your folder needs"): [files.install] if files.install else [],
        Phrase("Left out, because you had not committed them"): report.left_out,
        Phrase("Submodules and filtered files whose content the branch lacked"): report.unfilled,
        Phrase("Ignored files that are no part of the result"): files.ignored,
        Phrase("They are kept in"): [files.kept] if files.ignored and files.kept else [],
    }
    yield from (_listing(label, names, tone="warn") for label, names in listings.items() if names)


def _doubtful(report: Report) -> Iterator[Line]:
    for fact in report.facts:
        if fact.kind not in _TOLD_ANYWAY:
            yield _listing(Phrase("Note that {}", Phrase(fact.text)), fact.items, tone="warn")
    concerns = report.review.concerns if report.review else ()
    for each in concerns[:_LISTED]:
        place = [each.place] if each.path else []
        yield Line(
            Phrase("The reviewer's concern"), names=place, words=[each.text], tone="warn", file=each.path
        )
    if len(concerns) > _LISTED:
        yield Line(Phrase("The reviewer has {:,} more concerns", len(concerns) - _LISTED), tone="warn")


def _cost(report: Report) -> Iterator[Line]:
    if not report.manual:
        yield Line(spending(report.spent, report.budget))


def spending(spent: Spent, budget: Budget) -> Phrase:
    tokens = Phrase("{:,} of {:,} tokens", spent.tokens, budget.tokens)
    cost = describe_cost(spent.cost, spent.tokens)
    if budget.dollars:
        cost = Phrase("{} (of {})", cost or dollars(0), dollars(budget.dollars))
    parts = [
        Phrase("{} of {} turns", spent.turns, budget.turns),
        Phrase("{} ({:,} estimated)", tokens, spent.estimated) if spent.estimated else tokens,
        Phrase("{} of {}", format_duration(spent.seconds), format_duration(budget.seconds)),
        cost,
    ]
    return joined(", ", parts)


def _next(report: Report) -> Iterator[Line]:
    goal, changed = report.goal, report.files.total or report.files.outputs
    for need in (report.attention, *report.needs):
        if need and need.kind in ("gate", "stall"):
            yield Line(Action(Do.ANSWER, "Answer with `longwatch gate answer {} TEXT`", need.subject))
    if report.result in ("stopped", "failed"):
        yield Line(Action(Do.RESUME, "Go on with `longwatch goal resume {}`", goal))
    if report.outcome == "undone" and not _undone_todo(report):
        yield Line(Action(Do.REDO, "Bring its changes back with `longwatch goal undo {}`", goal))
    elif report.files.total:
        yield Line(Action(Do.SEE_DIFF, "Read the change with `longwatch goal diff {}`", goal))
    taken = report.applied or report.discarded or (report.pull and report.pull.state != "closed")
    if report.result == "done" and report.branch and changed and not taken:
        yield Line(Action(Do.APPLY, "Bring it in with `longwatch goal apply {}`", goal))
    if report.apply_refused and report.result == "done":
        yield Line(Action(Do.MEND, "Have it mend the merge with `longwatch goal mend {}`", goal))
    elif report.result in ("done", "cancelled") and not report.manual:
        yield Line(Action(Do.CONTINUE, "Ask for changes with `longwatch goal continue {} TEXT`", goal))


def _in_turn(id: str) -> Phrase:
    return Phrase("turn {}", id)


def _listing(label: Phrase, names: Sequence[str], total: int = 0, tone: Tone = "") -> Line:
    shown = [one_line(name, 500 if len(names) == 1 else 200) for name in names[:_LISTED]]
    more = max(total, len(names)) - len(shown)
    return Line(label, names=shown, aside=Phrase("and {:,} more", more) if more else "", tone=tone)


def _paths(files: Sequence[ChangedFile]) -> list[str]:
    return [file.path for file in files]
