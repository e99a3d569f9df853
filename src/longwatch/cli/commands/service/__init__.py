"""`longwatch service`."""

import re

import click

from longwatch.cli.commands.serve import address_options
from longwatch.cli.output import Group, answer
from longwatch.cli.session import Session


@click.group("service", cls=Group)
def command() -> None:
    """Run `serve` in the background, under systemd or launchd."""


@command.command()
@address_options
@click.option("--env", "names", multiple=True, metavar="NAME", help="Give the service this variable too.")
@click.option("--start/--no-start", default=True, help="Start it now, and at each login [yes].")
def install(
    session: Session, port: int, listen: str, allowed: tuple[str, ...], names: tuple[str, ...], start: bool
) -> None:
    """Install or update the service. It gets this shell's PATH and model keys."""
    from longwatch import deferred
    from longwatch.cli import service_variables
    from longwatch.cli.commands.service import managers

    _require_address(listen)
    manager = managers.of_this_system()
    variables = service_variables.collect(session.settings, names)
    flags = [f"--port={port}", f"--listen={listen}", *(f"--allow-host={name}" for name in allowed)]
    deferred.add("web")  # here, where a failure is seen
    manager.write(session.home, flags)
    service_variables.keep(session.home, variables)
    refusal = manager.start() if start else None
    started = start and not refusal
    lines = [
        f"Wrote {manager.file}.",
        variables and f"Kept for it, among longwatch's secrets: {', '.join(variables)}.",
        refusal and f"It was not started: {refusal}",
        "It is starting. Log in to the web page with `longwatch token link`."
        if started
        else f"Start it with `{manager.start_command}`.",
        manager.advice,
    ]
    document = {"file": str(manager.file), "started": started, "variables": list(variables)}
    answer(session, document, "\n".join(line for line in lines if isinstance(line, str) and line))


def _require_address(listen: str) -> None:
    """Only its form: a name or an interface may be up later, but nobody would see the service fail."""
    if not re.fullmatch(r"[\w.-]*|(?i:[0-9a-f]*:[0-9a-f]*:[0-9a-f:.]*)(%\S+)?", listen):
        raise click.BadParameter("give an address or a host's name, without a port", param_hint="--listen")


@command.command()
def uninstall(session: Session) -> None:
    """Stop the service and remove it. Goals and conversations are kept."""
    from longwatch.cli import service_variables
    from longwatch.cli.commands.service import managers

    manager = managers.of_this_system()
    installed = manager.file.exists()
    refusal = manager.remove() if installed else None
    service_variables.keep(session.home, {})
    said = f"Removed {manager.file}." if installed else "The service was not installed."
    document = {"file": str(manager.file), "removed": installed}
    answer(session, document, f"{said} If it was running, it still is: {refusal}" if refusal else said)
