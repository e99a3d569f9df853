"""Options that several commands share. Their values are named as the fields of the operations' requests."""

import sys
from collections.abc import Callable
from functools import reduce, wraps
from typing import Any, TypeVar

import click

from longwatch.core.base.lookup import PAGE
from longwatch.errors import Code, Invalid
from longwatch.text import TEXT_LIMIT, parse_duration

F = TypeVar("F", bound=Callable[..., Any])


def between(low: int, high: int) -> Callable[[str], int]:
    """An integer option's type, with a range that only fits the store and so stays out of `--help`."""
    return lambda given: click.IntRange(low, high).convert(int(given), None, None)


_COUNT = between(1, 10**15 - 1)
_EMPTY = {"max_cost": 0, "target": ""}  # for the fields that are not lists


def _seconds(given: str | float) -> float:
    try:
        return parse_duration(given) if isinstance(given, str) else given
    except Invalid as error:
        raise click.BadParameter(error.message) from None


def _dollars(given: str) -> float:
    return click.FloatRange(0, 10**9, min_open=True).convert(
        float(given.strip().removeprefix("$")), None, None
    )


def typed(text: str) -> str:
    """Give the argument, or standard input for `-`, since arguments are limited to far under 1 MB."""
    if text != "-":
        return text
    data = sys.stdin.buffer.read(TEXT_LIMIT + 1)
    if len(data) > TEXT_LIMIT:
        raise Invalid(Code.TOO_LARGE, "the text is over the limit of 1 MB; put it in a file and name that")
    return data.decode(errors="surrogateescape")  # as for an argument: the core refuses what is not UTF-8


def duration(*names: str, **settings: Any) -> Callable[[F], F]:
    return click.option(*names, type=_seconds, metavar="TIME", **settings)


def _all_of(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    return lambda command: reduce(lambda wrapped, option: option(wrapped), reversed(options), command)


def paged(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add `--limit` and `--all`. The command gets `limit`, which is None for everything."""

    @click.option("--limit", type=between(0, 10**15), default=PAGE, metavar="N", help="Show this many [50].")
    @click.option("--all", "everything", is_flag=True, help="Show them all.")
    @wraps(command)
    def with_limit(*args: Any, limit: int, everything: bool, **kwargs: Any) -> Any:
        return command(*args, limit=None if everything else limit, **kwargs)

    return with_limit


def repeatable(command: F) -> F:
    """Add `--request-id`, to a command that changes the store through `Session.write`."""

    def remember(context: click.Context, _: click.Parameter, id: str | None) -> None:
        if id is not None:
            context.obj.request = id, context.command_path.partition(" ")[2]

    about = "Makes it safe to repeat: the same id gives the first answer."
    return click.option("--request-id", expose_value=False, callback=remember, metavar="ID", help=about)(
        command
    )


def folder_options(command: F) -> F:
    return _all_of(
        click.option("--dir", type=click.Path(), metavar="PATH", help="The folder to work in [this one]."),
        click.option("--workspace", metavar="NAME", help="A workspace, instead of a folder."),
    )(command)


def agent_options(command: F) -> F:
    return _all_of(
        click.option("--agent", metavar="NAME", help="An agent that config.toml names."),
        click.option("--host", metavar="HOST", help="codex, claude or acp:NAME [codex]."),
        click.option("--model", metavar="NAME", help="The model [the host's own]."),
        click.option("--provider", metavar="NAME", help="The model provider [the host's own]."),
        click.option("--effort", metavar="LEVEL", help="How hard it thinks, such as low or high."),
        click.option("--network/--no-network", default=None, help="Let commands reach the network [no]."),
        click.option("--allow-domain", multiple=True, metavar="NAME", help="Let commands reach this name."),
        click.option(
            "--allow-port", multiple=True, type=int, metavar="N", help="Let commands reach this local port."
        ),
        click.option("--allow-write", multiple=True, metavar="PATH", help="Let commands write here too."),
        click.option("--env", multiple=True, metavar="NAME", help="Pass this variable on to commands."),
        click.option("--take-back", is_flag=True, help="First drop the stored paths and variables."),
    )(command)


def fallback_options(command: F) -> F:
    return _all_of(
        click.option(
            "--fallback",
            multiple=True,
            metavar="NAME",
            help="An agent or host that takes over at a usage limit, an outage or a stall.",
        ),
        click.option("--no-fallback", is_flag=True, help="Have none, whatever is stored."),
    )(command)


def _done_options(command: F) -> F:
    """What counts as done, and what may be spent. These can change later, unlike a goal's place."""
    return _all_of(
        click.option("--check", "checks", multiple=True, metavar="CMD", help="A command that must pass."),
        click.option("--no-checks", is_flag=True, help="Have none, whatever is stored."),
        click.option("--always", multiple=True, metavar="CMD", help="One that must pass after every todo."),
        click.option(
            "--hidden-check",
            "hidden_checks",
            multiple=True,
            metavar="CMD",
            help="One that only you can read.",
        ),
        click.option("--hide", multiple=True, metavar="PATH", help="Tests that only hidden checks see."),
        click.option("--protect", multiple=True, metavar="GLOB", help="Files that the agent can't change."),
        click.option(
            "--output",
            "outputs",
            multiple=True,
            metavar="GLOB",
            help="Ignored files that are part of the result.",
        ),
        click.option(
            "--minimize", metavar="CMD", help="Keep only tries that lower the last number it prints."
        ),
        click.option("--maximize", metavar="CMD", help="The same, for a number that should rise."),
        click.option("--target", type=float, metavar="N", help="Be done when that number gets here."),
        click.option(
            "--review/--no-review",
            default=None,
            help="A fresh agent must accept the result: always, or only on doubt [always].",
        ),
        click.option("--review-host", metavar="HOST", help="Review on this host."),
        click.option("--review-model", metavar="NAME", help="Review with this model."),
        click.option("--max-turns", type=_COUNT, metavar="N", help="Budget of turns [50]."),
        click.option("--max-tokens", type=_COUNT, metavar="N", help="Budget of uncached tokens [5000000]."),
        click.option("--max-cost", type=_dollars, metavar="DOLLARS", help="Budget of estimated cost [none]."),
        duration("--max-time", "max_seconds", help="Budget of agent time [8h]."),
        duration("--turn-time", "turn_seconds", help="Time limit of one turn [1h]."),
        duration("--check-time", "check_seconds", help="Time limit of one check [30m]."),
    )(command)


def goal_options(command: F) -> F:
    return _all_of(
        folder_options,
        _done_options,
        click.option("--plan-first", is_flag=True, help="Have its plan approved before any file changes."),
        click.option("--premerge", is_flag=True, help="Done also needs a valid premerge receipt."),
        click.option("--workers", type=_COUNT, default=1, metavar="N", help="Work on N todos at once."),
        click.option("--worktree", is_flag=True, help="Work on a new branch, not in the folder itself."),
        click.option("--base", metavar="REF", help="Start that branch here [HEAD]. Implies --worktree."),
        click.option(
            "--issue", metavar="URL", help="Take the objective from this GitHub issue, on a branch."
        ),
        click.option("--pr", is_flag=True, help="Open a pull request on GitHub when it is done."),
        agent_options,
        fallback_options,
    )(command)


repo_option = click.option("--repo", metavar="OWNER/NAME", help="Where the pull request goes [the remote's].")


def objective_of(objective: str | None, options: dict[str, Any]) -> str:
    if objective is None and options["issue"] is None:
        raise click.UsageError("Missing argument 'OBJECTIVE'")
    return typed(objective or "")


def clearing_options(command: F) -> F:
    return _all_of(
        click.option("--no-always", is_flag=True, help="Remove those that must pass after every todo."),
        click.option("--no-hidden-checks", is_flag=True, help="Remove the hidden checks."),
        click.option("--no-hide", is_flag=True, help="Hide no file any more."),
        click.option("--no-protect", is_flag=True, help="Protect no file any more."),
        click.option("--no-outputs", is_flag=True, help="Remove the goal's outputs."),
        click.option("--no-target", is_flag=True, help="Remove the measure's target."),
        click.option("--no-max-cost", is_flag=True, help="Take the cap on its cost off."),
    )(command)


def change_options(command: F) -> F:
    return _all_of(_done_options, clearing_options, agent_options, fallback_options)(command)


def given(options: dict[str, Any]) -> dict[str, Any]:
    """The options that were typed, as a request's fields. `--no-NAME` gives NAME as empty."""
    cleared = [name.removeprefix("no_") for name in options if name.startswith("no_") and options[name]]
    emptied: dict[str, Any] = {name: _EMPTY.get(name, ()) for name in cleared}
    return emptied | {
        name: value
        for name, value in options.items()
        if value not in (None, ()) and not name.startswith("no_")
    }


def here(options: dict[str, Any]) -> dict[str, Any]:
    """Make the current folder the place, if the options name none."""
    return options if options.get("workspace") else {"dir": ".", **options}
