"""Error codes and event kinds are named by their enums, and a store may hold others."""

import ast
import re

import msgspec

from longwatch.core.base import events
from longwatch.core.base.values import Problem
from longwatch.errors import Code
from longwatch.store.kinds import EventKind
from tests.texts.sources import PACKAGE, modules


def test_a_stored_kind_or_code_that_is_not_listed_still_opens(store):
    sql = "INSERT INTO events (id, at, kind, data) VALUES (1, 0, 'goal.unheard_of', '{}')"
    store.write(lambda tx: tx.run(sql))
    [event] = store.read(events.list_events)
    assert isinstance(event.kind, EventKind) and event.kind == "goal.unheard_of"

    stored = b'{"code":"unheard_of","message":"it failed"}'
    problem = msgspec.json.decode(stored, type=Problem)
    assert isinstance(problem.code, Code) and msgspec.json.encode(problem) == stored


def test_no_code_or_kind_is_compared_as_a_bare_string():
    """Mypy refuses a bare string as an argument, but allows it beside `==` or `in`."""
    bare, kinds = [], set(EventKind)
    for path, module in modules().items():
        for node in ast.walk(module) if path.parts[0] != "testing" and path.name != "kinds.py" else ():
            if isinstance(node, ast.Compare) and isinstance(node.left, ast.Attribute):
                compared = getattr(node.comparators[0], "elts", node.comparators)
                is_bare = node.left.attr == "code" and any(map(is_string, compared))
            else:
                is_bare = is_string(node) and node.value in kinds
            bare += [f"{path}:{node.lineno}"] if is_bare else []
    assert not bare


def is_string(node):
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


def test_the_kinds_that_sql_and_pages_name_exist():
    families = "|".join({kind.partition(".")[0] for kind in EventKind})
    named = set()
    for path in [*PACKAGE.rglob("*.py"), *PACKAGE.rglob("*.sql")]:
        named.update(re.findall(rf"'((?:{families})\.[a-z_]+)'", path.read_text("utf-8")))
    for path in PACKAGE.rglob("*.html"):
        named.update(re.findall(rf'"((?:{families})\.[a-z_]+)"', path.read_text("utf-8")))
    assert named and named <= set(EventKind)
