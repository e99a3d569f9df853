"""Request ids: a caller that never heard the answer can safely ask again."""

import hashlib
from contextlib import suppress
from types import UnionType
from typing import Any, NamedTuple, ParamSpec, TypeVar, get_args, get_type_hints

import msgspec

from longwatch.core.base.actors import Actor
from longwatch.errors import Conflict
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
    digest = _digest(*_HASHED_AS.get(request.name, [request.name]), args, kwargs)
    for first_digest, first in tx.rows("SELECT digest, result FROM replays WHERE id = ?", key):
        if first_digest != digest:
            raise Conflict(
                "request_reused", "that request id was used for a different request; use a new one"
            )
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


def _digest(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted", enc_hook=english)).hexdigest()
