"""Compares what the two programs answer. The new one may say more, but never less."""

from collections.abc import Iterator

# The fields that a script decides by. In two homes the others, such as ids and times, differ anyway.
_VERDICTS = {"status", "state", "outcome", "reason", "code", "kind", "result", "passed", "title", "body"}


def differences(old: object, new: object, path: str = "") -> Iterator[str]:
    """For answers about the same thing."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            yield from (
                differences(value, new[key], f"{path}.{key}") if key in new else [f"{path}.{key} is gone"]
            )
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for pair in zip(old, new, strict=True):
            yield from differences(*pair, f"{path}[]")
    elif old != new:
        yield _change(path, old, new)


def lacking(old: object, new: object, path: str) -> Iterator[str]:
    """For answers to the same step in two homes: each field keeps its type, and each verdict its value."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            yield from lacking(value, new[key], f"{path}.{key}") if key in new else [f"{path}.{key} is gone"]
    elif isinstance(old, list) and isinstance(new, list) and new:
        for item in old:
            kind = item.get("kind", "") if isinstance(item, dict) else ""
            alike = [each for each in new if not kind or each.get("kind") == kind]
            tries = [list(lacking(item, each, f"{path}[{kind}]")) for each in alike]
            yield from min(tries, key=len, default=[f"{path}[{kind}] is gone"])
    elif isinstance(old, bool | list) or path.rpartition(".")[2] in _VERDICTS or ".budget." in path:
        yield from differences(old, new, path)
    elif old is not None and type(old) is not type(new) and {type(old), type(new)} != {int, float}:
        yield _change(path, old, new)


def _change(path: str, old: object, new: object) -> str:
    return f"{path} was {old!r:.200}, and is {new!r:.200}"
