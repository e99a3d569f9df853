"""Showing a patch, or what an apply or a discard did, for a goal or a conversation."""

import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import click

from longwatch.cli.output import answer, say
from longwatch.cli.session import Session
from longwatch.core.base.model import Goal
from longwatch.text import one_line, storable

if TYPE_CHECKING:
    from longwatch.operations.discard import Discarded

squash_option = click.option("--squash", is_flag=True, help="Bring it all in as one commit.")


def answer_diff(session: Session, patch: str, files: Callable[[], object]) -> None:
    if session.json:
        answer(session, {"diff": storable(patch), "files": files()}, "")
    elif sys.stdout.isatty():
        say(patch or "No file was changed.")
    else:
        # It must still apply, so carriage returns and the like stay.
        sys.stdout.buffer.write(patch.encode(errors="surrogateescape"))


def warn_if_moved(session: Session, goal: Goal, err: bool = True) -> None:
    if goal.branch and goal.ended:
        from longwatch.operations.changes import moved_after_end

        if moved := moved_after_end(session.home, goal):
            say(f"{moved}." if err else f"\n{moved}.", err=err)


def answer_discarded(session: Session, gone: "Discarded") -> None:
    said = (
        f"Deleted {gone.branch}. For a while, `git branch {gone.branch} {gone.commit[:12]}` brings it back."
    )
    answer(session, gone, said)


def describe_applied(paths: Sequence[str], warning: str | None) -> str:
    lines = [f"updated {one_line(path, 200)}" for path in paths] or ["Your checkout has it all already."]
    return "\n".join([*lines, *([warning] if warning else [])])
