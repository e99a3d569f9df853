"""Changing a goal, from any door. A new goal takes the same options."""

import os
from pathlib import Path
from typing import Any, Literal

from msgspec.structs import asdict, replace

from longwatch.core.base.actors import Actor
from longwatch.core.base.lookup import get, known
from longwatch.core.base.model import Goal, GoalSpec
from longwatch.core.goals import goals
from longwatch.core.goals.owners import hidden
from longwatch.core.measures import course
from longwatch.errors import Code, Misused
from longwatch.home import Home
from longwatch.operations.agent_options import (
    AgentOptions,
    choose_access,
    choose_agent,
    choose_fallback,
    with_given,
)
from longwatch.operations.prepare_folder import paths_to_hide, patterns_to_protect
from longwatch.settings import Settings
from longwatch.store.transaction import Transaction


class GoalChange(AgentOptions, frozen=True, kw_only=True):
    """What is given replaces what the goal has, but the `allow_` lists and `env` add to it."""

    objective: str | None = None
    checks: tuple[str, ...] | None = None
    always: tuple[str, ...] | None = None
    protect: tuple[str, ...] | None = None
    hidden_checks: tuple[str, ...] | None = None  # no spec has a field of this name, or workers would read it
    hide: tuple[str, ...] | None = None
    outputs: tuple[str, ...] | None = None
    minimize: str | None = None
    maximize: str | None = None
    target: float | Literal[""] | None = None  # empty takes it off, since 0 is a target
    review: bool | None = None
    fallback: tuple[str, ...] | None = None  # named agents, or hosts
    review_host: str | None = None
    review_model: str | None = None
    max_turns: int | None = None
    max_tokens: int | None = None
    max_cost: float | None = None  # in dollars; 0 takes the cap off
    max_seconds: float | None = None
    turn_seconds: float | None = None
    check_seconds: float | None = None


def edit_goal(
    tx: Transaction, actor: Actor, home: Home, settings: Settings, id: str, change: GoalChange
) -> Goal:
    actor.require("change a goal")
    fields, unmatched = changed_fields(tx, home, settings, get(tx, Goal, id), change)
    edited = goals.edit_goal(tx, actor, id, **fields)
    goals.warn_of_unmatched(tx, edited, unmatched)
    return edited


def changed_fields(
    tx: Transaction, home: Home, settings: Settings, stored: GoalSpec, change: GoalChange
) -> tuple[dict[str, Any], tuple[str, ...]]:
    """`spec_fields` for a goal or a schedule that exists, and the protected patterns that match no file.

    Its hidden checks are stored.
    """
    fields = spec_fields(home, settings, stored, change)
    protect, unmatched = patterns_to_protect(tx, home, stored, change.protect or ())
    if protect:
        fields["protect"] = protect
    if change.hide:
        here = stored.dir and os.path.isdir(stored.dir)
        fields["hide"] = paths_to_hide(Path(known(stored.dir)) if here else None, change.hide)
    if change.hidden_checks is not None:
        fields["hidden"] = hidden.keep(tx, change.hidden_checks, stored.hidden)
    return fields, unmatched


def spec_fields(home: Home, settings: Settings, base: GoalSpec, options: GoalChange) -> dict[str, Any]:
    """The fields of `base` that the options set. An option that is named as a field needs no code here."""
    if base.issue and (options.env or options.allow_write):
        raise Misused(
            Code.USAGE, "others wrote the issue, so its goal gets none of your variables or folders"
        )
    given = {name: value for name, value in asdict(options).items() if value is not None}
    fields = {name: given[name] for name in GoalSpec.__struct_fields__ if name in given}
    fields["agent"] = choose_agent(settings, base.agent, options)
    if options.fallback is not None:
        fields["fallback"] = choose_fallback(settings, options.fallback)
    fields["access"] = choose_access(base.access, options)
    fields["measure"] = course.choose(base.measure, options.minimize, options.maximize, options.target)
    fields["budget"] = with_given(
        base.budget,
        turns=options.max_turns,
        tokens=options.max_tokens,
        seconds=options.max_seconds,
        turn_seconds=options.turn_seconds,
        check_seconds=options.check_seconds,
    )
    if options.max_cost is not None:
        fields["budget"] = replace(fields["budget"], dollars=options.max_cost or None)
    if options.review_host or options.review_model:
        reviewer = AgentOptions(host=options.review_host, model=options.review_model)
        fields |= {"reviewer": choose_agent(settings, fields["agent"], reviewer), "review": True}
    if fields["budget"].dollars:
        from longwatch.operations.pricing.prices import require_prices  # git is slow to load

        require_prices(home, settings, replace(base, **fields))
    return fields
