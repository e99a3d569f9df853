"""Turning a goal into a pull request."""

import click

from longwatch.cli.commands.goal.group import command, goal_argument
from longwatch.cli.options import repo_option
from longwatch.cli.output import answer, say
from longwatch.cli.session import Session
from longwatch.core.base.actors import OWNER
from longwatch.core.base.lookup import known
from longwatch.core.base.model import Goal
from longwatch.errors import LongwatchError


@command.command()
@goal_argument
@repo_option
@click.option("--base", metavar="BRANCH", help="The branch to merge into [the one that it began on].")
@click.option("--include", multiple=True, metavar="PATH", help="Publish this uncommitted file of yours too.")
@click.option("--yes", is_flag=True, help="Allow what the last try asked you about.")
@click.option("--stop", is_flag=True, help="Push and follow it no more. What is on GitHub stays.")
def pr(
    session: Session,
    goal: str,
    repo: str | None,
    base: str | None,
    include: tuple[str, ...],
    yes: bool,
    stop: bool,
) -> None:
    """Open a pull request on GitHub, if the checks pass on top of its base. `serve` follows it."""
    from longwatch.core.github import pulls

    if stop:
        if repo or base or include or yes:
            raise click.UsageError("--stop takes no other option")
        answer(session, session.write(pulls.let_go, OWNER, goal), "It is pushed and followed no more.")
        return
    import asyncio
    from contextlib import nullcontext

    from longwatch.cli.pulls import publish_asking
    from longwatch.github.asking import open_pull, with_site
    from longwatch.github.requests import PullRequest

    def showing(error: LongwatchError) -> nullcontext[None]:
        say(error.message, err=True)
        return nullcontext()

    if not session.json:
        say("Checking the change on top of the remote's newest commit…", err=True)
    attempt = with_site(session, open_pull, OWNER, goal, PullRequest(repo, base, include, yes))
    opened = asyncio.run(publish_asking(session, goal, attempt, showing))
    answer(session, opened, _describe(opened))


def _describe(goal: Goal) -> str:
    from longwatch.core.goals.report.pulls import describe_pull

    pull = known(goal.pull)
    lines = [f"The pull request of {goal.id} is {describe_pull(pull)}{': ' + pull.url if pull.url else '.'}"]
    if goal.ended is None:
        lines.append(
            f"It needs round {goal.round_number} first, which `serve` or `run --goal {goal.id}` works."
        )
    elif not pull.ended:
        lines += [f"It leaves out {pull.left_out}."] if pull.left_out else []
        lines.append("While `longwatch serve` runs, failed CI, reviews and conflicts are mended.")
    return "\n".join(lines)
