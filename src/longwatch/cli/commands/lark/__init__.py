"""`longwatch lark`."""

from typing import Any

import click
import msgspec

from longwatch.cli.options import between, given, paged
from longwatch.cli.output import Group, answer, table
from longwatch.cli.session import Session
from longwatch.core.base.actors import OWNER
from longwatch.core.channels import bindings, deliveries
from longwatch.core.channels.grants import Binding
from longwatch.secrets import write_secret

_which_app = click.option("--app-id", metavar="ID", help="Which App, if there are several.")


@click.group("lark", cls=Group)
def command() -> None:
    """Reach your agents from Lark or Feishu."""


@command.command()
@click.option("--paste", is_flag=True, help="Paste the credentials of an App that exists already.")
@click.option("--base-url", metavar="URL", help="Lark's API, if it is not Feishu's or Lark's own.")
@click.option("--accounts-url", metavar="URL", help="Where Apps are registered; give it with --base-url.")
def setup(session: Session, paste: bool, base_url: str | None, accounts_url: str | None) -> None:
    """Create an App with a QR code, or paste one's credentials."""
    from longwatch.cli.commands.lark import calls

    if paste:
        calls.paste(session, base_url)
    elif (base_url is None) != (accounts_url is None):
        raise click.UsageError("--base-url and --accounts-url go together, unless you --paste")
    else:
        calls.scan(session, base_url, accounts_url)


@command.command()
@click.option("--app-id", required=True, metavar="ID", help="From the developer console: cli_…")
@click.option("--owner", required=True, metavar="OPEN_ID", help="Your own id under this App: ou_…")
@click.option("--base-url", metavar="URL", help="Lark's API [Feishu's, or else Lark's].")
def add(session: Session, app_id: str, owner: str, base_url: str | None) -> None:
    """Add an App, or replace its secret. That comes from a prompt, or LONGWATCH_LARK_APP_SECRET."""
    from longwatch.cli.commands.lark import calls

    calls.add(session, app_id, owner, base_url)


@command.command()
@click.argument("chat", metavar="CHAT_ID")
@click.option(
    "--workspace", metavar="NAME", help="Where its agents work. Left out, your own DM goes to the steward."
)
@click.option("--write", is_flag=True, help="Let each conversation write on a branch of its own.")
@click.option("--allow", multiple=True, metavar="OPEN_ID|all", help="Who else may use it [nobody].")
@click.option("--daily-tokens", type=between(1, 10**15 - 1), metavar="N", help="Its daily cap [5000000].")
@_which_app
def bind(
    session: Session,
    chat: str,
    workspace: str | None,
    write: bool,
    allow: tuple[str, ...],
    daily_tokens: int | None,
    app_id: str | None,
) -> None:
    """Tie a chat to a workspace, or replace its grant. A person's open_id stands for their DM."""
    old = session.store.read(bindings.standing_grant, app_id, chat)
    bound = session.store.write(bindings.bind, OWNER, app_id, chat, workspace, write, allow, daily_tokens)
    _answer_bound(session, bound, old if old and old.workspace and _grant(old) != _grant(bound) else None)


@command.command()
@click.argument("chat", metavar="CHAT_ID")
@click.option("--workspace", metavar="NAME", help="Where its agents work.")
@click.option("--write/--no-write", default=None, help="Let each conversation write on a branch of its own.")
@click.option("--allow", multiple=True, metavar="OPEN_ID|all", help="Who else may use it. Replaces the list.")
@click.option("--no-allow", is_flag=True, help="Nobody else may use it.")
@click.option("--daily-tokens", type=between(1, 10**15 - 1), metavar="N", help="Its daily cap.")
@_which_app
def edit(session: Session, /, chat: str, app_id: str | None, **options: Any) -> None:
    """Change part of a chat's grant, and keep the rest."""
    change = bindings.BindingChange(**given(options))
    _answer_bound(session, session.store.write(bindings.edit_binding, OWNER, app_id, chat, change))


def _answer_bound(session: Session, bound: Binding, replaced: Binding | None = None) -> None:
    from longwatch.operations.check_binding import binding_problems

    problems = session.store.read(binding_problems, session.home, bound)
    lines = [f"Bound {bound.chat} to {_grant(bound)}."]
    if replaced:
        lines.append(f"That replaces its grant to {_grant(replaced)}. To change a part, use `lark edit`.")
    answer(session, _shown(bound) | {"problems": problems}, "\n! ".join(lines + problems))


def _grant(binding: Binding) -> str:
    return f"{binding.workspace or 'the steward'}: {_access(binding)}, for {_people(binding)}"


@command.command()
@click.argument("chat", metavar="CHAT_ID")
@_which_app
def unbind(session: Session, chat: str, app_id: str | None) -> None:
    """Revoke a chat's binding. Its turns stop, and nothing more is sent for it."""
    removed = session.store.write(bindings.unbind, OWNER, app_id, chat)
    answer(session, _shown(removed), f"Unbound {removed.chat}.")


@command.command("list")
@paged
def list_(session: Session, limit: int | None) -> None:
    """List the Apps and their bindings."""
    apps, page = session.store.read(
        lambda tx: (bindings.describe_apps(tx), bindings.list_bindings(tx, limit))
    )
    lines = []
    for listed in apps:
        app, state = listed.app, f"runner {listed.runner} listens" if listed.runner else "nobody listens"
        rows = [
            (each.chat, each.workspace or "(steward)", _access(each), f"{each.daily_tokens:,}", _people(each))
            for each in page.items
            if each.app == app.id
        ]
        heading = ("CHAT", "WORKSPACE", "ACCESS", "TOKENS A DAY", "FOR")
        lines += [f"{app.id} at {app.base_url}: {state}", *listed.troubles, table([heading, *rows], "  ")]
    document = {"items": [*map(_shown, page.items)], "total": page.total, "apps": apps}
    answer(session, document, "\n".join(lines) or "No App yet; run `longwatch lark setup`.")


@command.command()
@_which_app
@paged
def chats(session: Session, app_id: str | None, limit: int | None) -> None:
    """List the groups that the bot is in, with their ids."""
    from longwatch.cli.commands.lark import calls

    calls.chats(session, app_id, limit)


@command.command()
@click.argument("app_id", metavar="APP_ID")
def remove(session: Session, app_id: str) -> None:
    """Remove an App with its bindings and its secret."""
    app = session.store.write(bindings.remove_app, OWNER, app_id)
    write_secret(session.home, app.secret_name, None)
    answer(session, app, f"Removed App {app.id}.")


@command.command()
@click.argument("reply", metavar="REPLY_ID")
def retry(session: Session, reply: str) -> None:
    """Send again a reply that `status` lists as not delivered."""
    owed = session.store.write(deliveries.retry, OWNER, reply)
    answer(session, owed, f"{owed.id} is owed again; `longwatch serve` sends it.")


@command.command()
@click.argument("reply", metavar="REPLY_ID")
def withdraw(session: Session, reply: str) -> None:
    """Give up a reply that `status` lists as not delivered."""
    withdrawn = session.store.write(deliveries.withdraw, OWNER, reply)
    answer(session, withdrawn, f"{withdrawn.id} is withdrawn.")


def _shown(binding: Binding) -> dict[str, object]:
    return {**msgspec.to_builtins(binding), "allow": list(binding.allow)}


def _access(binding: Binding) -> str:
    return "writable" if binding.write else "read-only"


def _people(binding: Binding) -> str:
    return ", ".join(["the owner", *binding.allow])
