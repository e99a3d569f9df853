"""Request ids: a caller that never heard the answer can safely ask again."""

import hashlib
from contextlib import suppress
from functools import cache
from inspect import signature
from types import UnionType
from typing import Any, NamedTuple, ParamSpec, TypeVar, get_args, get_type_hints

import msgspec

from longwatch.core.base.actors import Actor
from longwatch.errors import Code, Conflict
from longwatch.store.database import Operation
from longwatch.store.transaction import Transaction
from longwatch.text import require_text
from longwatch.texts import english

P = ParamSpec("P")
T = TypeVar("T")

# What stores of format 1 hashed in place of these names. It is stored data now, and names no module.
_HASHED_AS = {
    "gate add": ("longwatch.core.gates", "open_gate"),
    "gate answer": ("longwatch.core.gates", "answer_gate"),
    "goal add": ("longwatch.cli.goal", "add_goal"),
    "http": ("longwatch.web.caller", "answer"),
    "schedule add": ("longwatch.core.schedules", "add_schedule"),
    "steer": ("longwatch.core.control", "steer"),
    "stop": ("longwatch.core.control", "stop"),
    "todo add": ("longwatch.core.todos", "add_todo"),
    "todo claim": ("longwatch.core.leases", "claim"),
    "todo import": ("longwatch.core.imports", "import_todos"),
    "todo note": ("longwatch.core.notes", "add_note"),
}
# A field or keyword argument at its default is left out of a digest, so that adding one keeps the stored
# ids valid. These fields are the exceptions, which format 1 hashed.
_ALWAYS_HASHED = {
    "Access": "write network allow_write env guest",
    "Agent": "host model provider",
    "Budget": "turns tokens seconds turn_seconds check_seconds",
    "Draft": "name checks after priority state",
    "GoalRequest": "dir workspace host model provider network allow_write env checks protect review "
    "review_host review_model workers worktree premerge manual max_turns max_tokens max_seconds "
    "turn_seconds check_seconds",
    "GoalSpec": "checks protect workspace dir path machine agent reviewer access budget workers worktree "
    "review premerge manual pool",
    "ScheduleSpec": "cron zone every when skip_missed",
}
_IN_PLACE_OF_NONE = {"checks": (), "protect": ()}  # format 1 could not leave these unsaid


class RequestId(NamedTuple):
    """A caller's id, with the public name of what it asked for. Moving code changes neither."""

    id: str
    name: str


def once(
    tx: Transaction,
    actor: Actor,
    request: RequestId,
    operation: Operation[P, T],
    /,
    *args: P.args,
    **kwargs: P.kwargs,
) -> T:
    """Run the operation, unless this actor has used this request id before: then give the first result."""
    key = _digest(actor, require_text("request id", request.id))
    parameters = signature(operation).parameters
    named = {name: value for name, value in kwargs.items() if value != parameters[name].default}
    name = _HASHED_AS.get(request.name, [request.name])
    digest, released = (_digest(*name, _hashed(args, old), _hashed(named, old)) for old in (False, True))
    for first_digest, first in tx.rows("SELECT digest, result FROM replays WHERE id = ?", key):
        if first_digest not in (digest, released):
            message = "that request id was used for a different request; use a new one"
            raise Conflict(Code.REQUEST_REUSED, message)
        result: T = decode_result(first, get_type_hints(operation)["return"])
        return result
    result = operation(tx, *args, **kwargs)
    stored = msgspec.json.encode(result, enc_hook=english).decode()
    tx.run(
        "INSERT INTO replays (id, digest, result, created) VALUES (?, ?, ?, ?)", key, digest, stored, tx.now
    )
    return result


def decode_result(stored: str, kind: Any) -> Any:
    """A stored result as `kind`. For a union, that is the first member that fits, as structs have no tags."""
    *others, last = get_args(kind) if isinstance(kind, UnionType) else [kind]
    for member in others:
        with suppress(msgspec.ValidationError):
            return msgspec.json.decode(stored, type=member)
    return msgspec.json.decode(stored, type=last)


def _hashed(value: object, released: bool) -> object:
    """What a digest covers of an argument: all but the later fields of structs that have their defaults."""
    if isinstance(value, list | tuple):
        return [_hashed(each, released) for each in value]
    if isinstance(value, dict):
        return {name: _hashed(each, released) for name, each in value.items()}
    if not isinstance(value, msgspec.Struct):
        return value
    optional = _optional_fields(type(value))
    fields = {
        name: _IN_PLACE_OF_NONE.get(name) if each is None else _hashed(each, released)
        for name, each in msgspec.structs.asdict(value).items()
        if name not in optional or each != optional[name]
    }
    # Format 1 hashed False for a review that nobody asked for, which is not what `--no-review` means.
    if "review" in fields and (released or fields["review"] is False):
        fields["review"] = False if released else "on doubt"
    return fields


@cache
def _optional_fields(kind: type[msgspec.Struct]) -> dict[str, object]:
    always = _ALWAYS_HASHED.get(kind.__name__, "").split()
    return {
        field.name: field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()
        for field in msgspec.structs.fields(kind)
        if field.name not in always
    }


def _digest(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted", enc_hook=english)).hexdigest()
