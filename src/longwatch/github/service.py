"""GitHub's part of `serve`. Nothing more is loaded until there is something to follow."""

from longwatch.core.github import pulls, repos
from longwatch.runner.loop import Runner
from longwatch.store.kinds import EventKind

_BEGINNINGS = (
    EventKind.GOAL_DONE,
    EventKind.PULL_CHANGED,
    EventKind.GITHUB_CHANGED,
    EventKind.WORKSPACE_ADOPTED,
)


async def follow_github(runner: Runner) -> None:
    context = runner.context
    store, machine = context.store, context.home.machine
    while True:
        seen = context.feed.last
        if await store.aread(lambda tx: bool(pulls.followed(tx, machine) or repos.on_machine(tx, machine))):
            break
        await context.feed.wait_for(seen, lambda event: event.kind in _BEGINNINGS)
    from longwatch.github.following import Follower
    from longwatch.github.site import Site

    async with Site(context.home, store, context.settings, lasting=True) as site:
        await Follower(site, context.feed).run()
