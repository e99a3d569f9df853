"""`longwatch premerge`."""

import os
from pathlib import Path

import click

from longwatch.cli.output import Command, answer, fail, say
from longwatch.cli.session import Session
from longwatch.errors import Code
from longwatch.text import require_text

# Git sets these for a hook. They would turn the git commands of a check's tests on the user's repository.
_HOOK_VARIABLES = ("GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX")


@click.command("premerge", cls=Command)
@click.option("--base", metavar="REF", help="What the change would be merged into [the main branch].")
@click.option("--verify", is_flag=True, help="Run nothing; say whether the last receipt still holds.")
@click.option("--committed", is_flag=True, help="With --verify: HEAD must be exactly what was tested.")
@click.option("--proves", metavar="CMD", help="A new test that must fail on the base and pass now.")
@click.option("--markdown", is_flag=True, help="Write the report for a pull request.")
@click.option("--init", is_flag=True, help="Propose a longwatch.toml from what the repository has.")
@click.option(
    "--dir",
    "folder",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    default=".",
    metavar="PATH",
    help="A folder of the repository [this one].",
)
def command(
    session: Session,
    base: str | None,
    verify: bool,
    committed: bool,
    proves: str | None,
    markdown: bool,
    init: bool,
    folder: Path,
) -> int:
    """Say whether this exact change is fit to merge.

    Runs the checks of longwatch.toml that the change calls for, scans it for what must never be published,
    and keeps a receipt that holds until a byte changes.
    """
    if verify + init + (proves is not None or markdown) > 1 or (markdown and session.json):
        raise click.UsageError("--verify and --init stand alone, and --markdown does not go with --json")
    if committed and not verify:
        raise click.UsageError("--committed goes with --verify")
    if init:
        return _init(session, folder.resolve())
    if verify:
        return _verify(session, folder.resolve(), base, committed)
    if proves is not None:
        require_text("--proves command", proves)
    return _run(session, folder.resolve(), base, proves, markdown)


def _init(session: Session, folder: Path) -> int:
    from longwatch.premerge.propose import write_proposal

    file = write_proposal(folder)
    text = file.read_text()
    answer(session, {"path": str(file), "text": text}, f"{text}\nWrote {file}; adjust it and commit it.")
    return 0


def _verify(session: Session, folder: Path, base: str | None, committed: bool) -> int:
    from longwatch.premerge.receipts import verify
    from longwatch.premerge.render import findings_as_text

    verdict = verify(session.home, folder, base)
    document = {
        "passed": verdict.passes(committed),
        "receipt": verdict.state,
        "summary": verdict.summary,
        "findings": verdict.findings,
        "uncommitted": verdict.uncommitted,
    }
    if committed and verdict.uncommitted:
        message = "the receipt is for files that HEAD lacks; commit or ignore all that `git status` shows"
        return fail(session, Code.UNCOMMITTED_WORK, message, 1, document)
    if verdict.passes(committed):
        rest = " Not all of it is committed." if verdict.uncommitted else ""
        answer(session, document, f"The receipt is valid: {verdict.summary}.{rest}")
        return 0
    if verdict.findings and not session.json:
        say(findings_as_text(verdict.findings))
    message = f"receipt {verdict.state}: {verdict.summary}; run `longwatch premerge`"
    return fail(session, Code(f"receipt_{verdict.state}"), message, 1, document)


def _run(session: Session, folder: Path, base: str | None, proves: str | None, markdown: bool) -> int:
    import asyncio
    from functools import partial

    from longwatch.premerge.render import as_markdown, as_text
    from longwatch.premerge.run import premerge, time_limit
    from longwatch.sandbox.commands import run_unconfined
    from longwatch.workspace.project import read_project
    from longwatch.workspace.repository import Repository

    root = Repository.require(folder).root
    project = read_project(root)
    for name in _HOOK_VARIABLES:
        os.environ.pop(name, None)
    run = partial(run_unconfined, folder=root, timeout=time_limit(project))
    report = asyncio.run(premerge(session.home, root, base, project, run, proves=proves))
    if not session.json:
        say(as_markdown(report) if markdown else as_text(report) + "\n")
    if report.passed:
        answer(session, report, "" if markdown else f"Passed: {report.summary}.")
        return 0
    return fail(
        session, Code.PREMERGE_FAILED, f"{report.summary}; fix that and run premerge again", 1, report
    )
