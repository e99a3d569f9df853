"""`longwatch token`."""

import time

import click

from longwatch.cli.options import paged
from longwatch.cli.output import Group, answer, answer_page
from longwatch.cli.session import Session
from longwatch.core.base import tokens
from longwatch.core.base.actors import OWNER
from longwatch.operations import login


@click.group("token", cls=Group, invoke_without_command=True)
@click.pass_context
def command(context: click.Context) -> None:
    """Show the API token, log a browser in, or manage workers' tokens."""
    if context.invoked_subcommand is None:
        context.invoke(show)


@command.command()
def show(session: Session) -> None:
    """Print the owner's token."""
    token = session.store.write(login.owner_token, OWNER, session.home)
    answer(session, {"url": session.home.web_url, "token": token}, token)


@command.command()
@click.option("--url", metavar="URL", help="Where the browser reaches `serve` [where it last listened].")
def link(session: Session, url: str | None) -> None:
    """Print a link that logs one browser in. It lasts a day."""
    code = session.store.write(tokens.add_link, OWNER)
    made = login.link((url or session.home.web_url).rstrip("/"), code)
    answer(session, {"link": made}, made)


@command.command()
def rotate(session: Session) -> None:
    """Replace the owner's token, and log every browser out.

    Every link and open page ends too.
    """
    token = session.store.write(login.rotate, OWNER, session.home)
    answer(session, {"url": session.home.web_url, "token": token}, token)


@command.command()
@click.argument("name")
def add(session: Session, name: str) -> None:
    """Print a new worker's token. It is shown only this once."""
    issued = session.store.write(tokens.add_worker, OWNER, name)
    answer(session, issued, issued.token)


@command.command("list")
@paged
def list_workers(session: Session, limit: int | None) -> None:
    """List the workers that have a token."""
    answer_page(
        session,
        session.store.read(tokens.list_workers, limit),
        ("WORKER", "ADDED"),
        lambda worker: (worker.name, time.strftime("%Y-%m-%d %H:%M", time.localtime(worker.created))),
        "No worker has a token. Add one with `longwatch token add NAME`.",
    )


@command.command()
@click.argument("name")
def revoke(session: Session, name: str) -> None:
    """End a worker's token at once, with its open streams."""
    from longwatch.core.upkeep import revoking

    worker = session.store.write(revoking.revoke_worker, OWNER, name)
    answer(session, worker, f"Revoked the token of {worker.name}.")
