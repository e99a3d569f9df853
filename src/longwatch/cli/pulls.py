"""What the commands that reach GitHub share. GitHub's client is loaded only when one does."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, TypeVar

from longwatch.cli.session import Session
from longwatch.core.base.actors import OWNER
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Goal
from longwatch.errors import Code, LongwatchError
from longwatch.operations.add_goal import GoalRequest, PreparedGoal, prepare_goal

if TYPE_CHECKING:
    from longwatch.github.site import Site

T = TypeVar("T")


def at_github(session: Session, work: Callable[["Site"], Awaitable[T]]) -> T:
    import asyncio

    from longwatch.github.asking import with_site

    return asyncio.run(with_site(session, work))


def prepare(session: Session, request: GoalRequest) -> PreparedGoal:
    if not request.needs_github:
        return prepare_goal(session.home, session.store, session.settings, OWNER, request)
    from longwatch.github.asking import prepare_with_github

    return at_github(session, lambda site: prepare_with_github(site, OWNER, request))


async def publish_asking(
    session: Session,
    id: str,
    attempt: Awaitable[Goal],
    showing: Callable[[LongwatchError], AbstractAsyncContextManager[None]],
) -> Goal:
    """At a terminal, put each question that holds the pull request up to the owner, and try again."""
    from longwatch.cli.prompts import can_prompt, prompt
    from longwatch.github.asking import open_pull, with_site
    from longwatch.github.requests import PullRequest

    while True:
        try:
            return await attempt
        except LongwatchError as error:
            if error.code != Code.NEEDS_YES or session.json or not can_prompt():
                raise
            # Taken before asking: the owner may answer when `serve` has long since asked something else.
            pull = session.store.read(get, Goal, id).pull
            question = (pull.hold.question if pull and pull.hold else None) or ""
            async with showing(error):
                if (await prompt("Allow that now? [y/N] ", may_be_empty=True)).lower() not in ("y", "yes"):
                    raise
        attempt = with_site(session, open_pull, OWNER, id, PullRequest(yes=True, question=question))
