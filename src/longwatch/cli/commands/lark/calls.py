"""The `lark` commands that call Lark."""

import asyncio
import os
import sys

import click
import msgspec
import segno
from msgspec import Struct

from longwatch.channels.lark import inspection
from longwatch.channels.lark.api.brands import FEISHU, LARK, Brand
from longwatch.channels.lark.api.registration import register
from longwatch.cli.output import answer, answer_page, say
from longwatch.cli.session import Session
from longwatch.core.base.actors import OWNER
from longwatch.core.base.values import Page
from longwatch.core.channels import bindings, grants
from longwatch.core.channels.grants import App
from longwatch.errors import Code, Invalid, NotFound
from longwatch.secrets import read_secrets, write_secret

_SECRET = "LONGWATCH_LARK_APP_SECRET"


class Group(Struct, frozen=True):
    id: str
    name: str
    workspace: str | None


def scan(session: Session, base_url: str | None, accounts_url: str | None) -> None:
    def show(link: str) -> None:
        if sys.stderr.isatty():
            segno.make(link, error="L").terminal(sys.stderr, compact=True)
        say(f"Scan the code with Feishu or Lark, or open this link:\n{link}", err=True)
        say("If you have an App already, press Ctrl-C and run this again with --paste.", err=True)

    own = Brand(base_url, accounts_url) if base_url and accounts_url else None
    made = asyncio.run(register(show, own or FEISHU, own or LARK))
    # Lark shows the secret only this once, so it is kept whatever happens next.
    write_secret(session.home, grants.secret_name(made.app_id), made.secret)
    say(f"Created App {made.app_id}.", err=True)
    _add(session, made.app_id, made.owner or _ask("Your open_id (ou_…)"), made.secret, made.base_url)


def paste(session: Session, base_url: str | None) -> None:
    say("The App's id and secret are under Credentials in the developer console.", err=True)
    app_id = _ask("App ID (cli_…)")
    secret = os.environ.get(_SECRET) or _ask("App secret", hidden=True)
    _add(session, app_id, _ask("Your open_id (ou_…)"), secret, base_url)


def add(session: Session, app_id: str, owner: str, base_url: str | None) -> None:
    kept = read_secrets(session.home).get(grants.secret_name(app_id.strip()), "")
    secret = os.environ.get(_SECRET) or _ask("App secret", hidden=True, default=kept)
    _add(session, app_id, owner, secret, base_url)


def chats(session: Session, app_id: str | None, limit: int | None) -> None:
    app = session.store.read(bindings.choose_app, app_id)
    secret = read_secrets(session.home).get(app.secret_name)
    if secret is None:
        raise NotFound(Code.NO_SECRET, f"this machine lacks {app.id}'s secret; run `longwatch lark add` here")
    bound = {binding.chat: binding.workspace for binding in session.store.read(grants.bindings_of, app.id)}
    groups = [
        Group(id, name, bound.get(id))
        for id, name in asyncio.run(inspection.list_groups(app.id, secret, app.base_url)).items()
    ]
    answer_page(
        session,
        Page(groups[:limit], len(groups)),
        ("CHAT", "WORKSPACE", "NAME"),
        lambda group: (group.id, group.workspace or "-", group.name),
        "The bot is in no group; add it to one under the group's Settings, Bots.",
    )


def _add(session: Session, app_id: str, owner: str, secret: str, base_url: str | None) -> None:
    app_id = bindings.require_id("an App's id", app_id, "cli")
    owner, secret = bindings.require_id("a person's open_id", owner, "ou"), secret.strip()
    if not secret:
        raise Invalid(Code.NO_SECRET, f"the App's secret is missing; type it at the prompt, or set {_SECRET}")
    known = [app.base_url for app in session.store.read(grants.list_apps) if app.id == app_id]
    hosts = [base_url] if base_url else known or [FEISHU.base_url, LARK.base_url]
    base_url, bot = asyncio.run(inspection.identify(app_id, secret, hosts))
    app = App(id=app_id, base_url=base_url, owner=owner, bot=bot.open_id)
    write_secret(session.home, app.secret_name, secret)  # first, since the commit wakes the service
    app = session.store.write(bindings.add_app, OWNER, app)
    groups = session.store.read(grants.groups_of, app.id)
    findings = asyncio.run(inspection.inspect_app(app.id, secret, base_url, app.bot, groups))
    problems = [text for passed, text in findings if not passed]
    lines = [
        f"Added App {app.id}, whose bot is {bot.name}.",
        *(f"! {problem}" for problem in problems),
        "With `longwatch serve` running, send the bot a DM. For a group, see `longwatch lark chats`.",
    ]
    answer(session, {**msgspec.to_builtins(app), "problems": problems}, "\n".join(lines))


def _ask(question: str, hidden: bool = False, default: str | None = None) -> str:
    if not sys.stdin.isatty():
        return sys.stdin.readline().strip() or default or ""
    typed: str = click.prompt(
        question, default=default or None, hide_input=hidden, show_default=False, err=True
    )
    return typed
