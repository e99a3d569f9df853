"""Request ids: a caller that never heard the answer can safely ask again."""

import hashlib
from typing import ParamSpec, TypeVar, get_type_hints

import msgspec

from longwatch.core.actors import Actor
from longwatch.errors import Conflict
from longwatch.store.database import Operation
from longwatch.store.transaction import Transaction
from longwatch.text import require_text

P = ParamSpec("P")
T = TypeVar("T")


def once(
    tx: Transaction,
    actor: Actor,
    request: str,
    operation: Operation[P, T],
    /,
    *args: P.args,
    **kwargs: P.kwargs,
) -> T:
    """Run the operation, unless this actor has used this request id before: then give the first result."""
    key = _digest(actor, require_text("request id", request))
    digest = _digest(operation.__module__, operation.__name__, args, kwargs)
    for first_digest, first in tx.rows("SELECT digest, result FROM replays WHERE id = ?", key):
        if first_digest != digest:
            raise Conflict(
                "request_reused", "that request id was used for a different request; use a new one"
            )
        result: T = msgspec.json.decode(first, type=get_type_hints(operation)["return"])
        return result
    result = operation(tx, *args, **kwargs)
    stored = msgspec.json.encode(result).decode()
    tx.run(
        "INSERT INTO replays (id, digest, result, created) VALUES (?, ?, ?, ?)", key, digest, stored, tx.now
    )
    return result


def _digest(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()
