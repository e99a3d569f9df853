"""Serves every App whose secret this machine has. Lark's client is loaded only once there is one."""

import asyncio
from contextlib import suppress
from typing import TYPE_CHECKING, NoReturn

from msgspec import Struct

from longwatch.channels.shared.lease import hold_channel
from longwatch.core.channels import grants
from longwatch.errors import LongwatchError
from longwatch.runner.loop import Runner
from longwatch.secrets import read_secrets
from longwatch.tasks import background, log

if TYPE_CHECKING:
    from longwatch.channels.lark.link import Link


class _Served(Struct, frozen=True):
    login: tuple[str, str]  # the base URL and the secret
    link: "Link"
    task: asyncio.Task[None]


async def serve_lark(runner: Runner) -> NoReturn:
    context, served = runner.context, dict[str, _Served]()
    async with asyncio.TaskGroup() as tasks:
        changes = context.feed.follow(context.feed.last)
        while True:
            try:
                apps, secrets = await context.store.aread(grants.list_apps), read_secrets(context.home)
            except LongwatchError as error:
                log.warning("%s", error)
                await asyncio.sleep(5)
                continue
            logins = {
                app.id: (app.base_url, secrets[app.secret_name]) for app in apps if app.secret_name in secrets
            }
            for id in served.keys() - logins.keys():
                del context.channels[served[id].link.channel]
                served.pop(id).task.cancel()
            for id, login in logins.items():
                if id not in served or served[id].login != login:
                    served[id] = _start(runner, tasks, id, login, served.get(id))
            runner.presence.announce()
            while not any(event.kind.startswith("app.") for event in await anext(changes)):
                pass
    raise AssertionError("unreachable")


def _start(
    runner: Runner, tasks: asyncio.TaskGroup, app: str, login: tuple[str, str], old: _Served | None
) -> _Served:
    from longwatch.channels.lark.api.client import Client
    from longwatch.channels.lark.api.errors import LarkError
    from longwatch.channels.lark.link import Link
    from longwatch.channels.lark.station import Station

    client = Client(app, login[1], login[0])
    link = old.link if old else Link(runner.context, client)
    link.client = client  # turns that are being verified go on with it
    runner.context.channels[link.channel] = link

    async def serve() -> None:
        async with client:
            if old:
                old.task.cancel()
                await asyncio.wait([old.task])
            holding = hold_channel(runner.context, link.channel, lambda: Station(link).run())
            async with background(holding):
                with suppress(LarkError):  # so that the first request need not wait for a token
                    await client.check_credentials()
                await link.run_errands()

    return _Served(login, link, tasks.create_task(serve()))
