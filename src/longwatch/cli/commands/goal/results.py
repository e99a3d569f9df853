"""Reading what came of a goal."""

import click

from longwatch.cli.changes import warn_if_moved
from longwatch.cli.commands.goal.group import command, goal_argument
from longwatch.cli.dead_runners import retire_dead_runners
from longwatch.cli.goal_report import goal_report
from longwatch.cli.options import between, paged
from longwatch.cli.output import answer, answer_page
from longwatch.cli.session import Session
from longwatch.core.base.actors import OWNER
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Evidence, Goal
from longwatch.core.goals import evidence
from longwatch.core.goals.report.facts import gather
from longwatch.text import format_duration


@command.command()
@goal_argument
@click.option("--markdown", is_flag=True, help="Write it as Markdown.")
def report(session: Session, goal: str, markdown: bool) -> None:
    """Tell what was asked, done and refused, the evidence, the cost and what to do next."""
    from longwatch.core.goals.report.markdown import as_markdown

    retire_dead_runners(session)
    with session.store.transaction(write=False) as tx:
        found = get(tx, Goal, goal)
        facts = gather(tx, found)
        answer(session, facts, lambda: as_markdown(facts) if markdown else goal_report(tx, found))
    warn_if_moved(session, found, err=session.json)  # a report gets forwarded, so this is part of its text


@command.command("evidence")
@click.argument("id", metavar="GOAL|EVIDENCE")
@paged
def evidence_(session: Session, id: str, limit: int | None) -> None:
    """List a goal's check results, or show the output of one."""
    if id.lower().startswith("e"):
        found = session.store.read(get, Evidence, id)
        ending = "did not finish" if found.exit_code is None else f"exit status {found.exit_code}"
        answer(session, found, f"$ {found.command}\n{found.output}\n[{ending}]")
        return
    answer_page(
        session,
        session.store.read(evidence.list_evidence, id, limit),
        ("ID", "RESULT", "TIME", "SNAPSHOT", "CHECK"),
        lambda e: (
            e.id,
            "passed" if e.passed else "FAILED",
            format_duration(e.seconds),
            e.snapshot[:8],
            e.command,
        ),
        "No check has run yet.",
    )


@command.command("hidden")
@goal_argument
@click.option("--runs", type=between(0, 10**15), default=1, metavar="N", help="Show the last N runs [1].")
def hidden_(session: Session, goal: str, runs: int) -> None:
    """Show a goal's hidden checks, and what they printed. No agent can read either."""
    from longwatch.core.goals.owners import hidden

    found = session.store.read(hidden.show, OWNER, goal, runs)
    parts = ["\n".join(found.checks) or "It has no hidden checks."]
    for index, run in enumerate(found.runs.items):
        ending = "did not finish" if run.exit_code is None else f"exit status {run.exit_code}"
        title = f"Run {found.runs.total - index} {'passed' if run.passed else 'FAILED'}:"
        parts.append(f"{title}\n$ {run.command}\n{run.output}\n[{ending}]")
    answer(session, found, "\n\n".join(parts))


@command.command("tries")
@goal_argument
@paged
def tries_(session: Session, goal: str, limit: int | None) -> None:
    """List the tries at a goal's measure, the newest first."""
    from longwatch.core.measures import tries, words

    measure = session.store.read(get, Goal, goal).measure
    unit = measure.unit if measure else ""
    answer_page(
        session,
        session.store.read(tries.list_tries, goal, limit),
        ("TRY", "TURN", "RESULT", "WHAT"),
        lambda t: (t.number, t.id, words.result_of(t.outcome, t.score, t.against, unit), t.summary),
        "No try yet." if measure else "It has no measure; a new goal gets one with --minimize or --maximize.",
    )
