"""A small store with rows in every table.

`python -m tests.store.sample` writes it to `formats/` as the fixture of the present format. Once a format is
released its fixture must never change: it stands for the stores that people have.
"""

import re
import tempfile
from contextlib import closing
from importlib import import_module
from pathlib import Path
from pkgutil import walk_packages

import msgspec
from msgspec import inspect

import longwatch.core
from longwatch.core.base.actors import OWNER
from longwatch.core.base.model import ConversationSpec, GoalSpec
from longwatch.core.base.values import Route
from longwatch.core.dispatch import dispatch, runners
from longwatch.core.goals import evidence, finishing, gates, goals, leases, notes, todos
from longwatch.core.goals.evidence import CheckResult
from longwatch.core.turns import conversations
from longwatch.core.turns.turns import Ending, end_turn
from longwatch.store import schema
from longwatch.store.backup import back_up
from longwatch.store.database import Store, backend_at
from longwatch.store.tables import Meter, digests, tables_of
from longwatch.store.transaction import Row

FORMATS = Path(__file__).with_name("formats")
AWKWARD = 'tab\t, "quote", back\\slash, \\N, 100% ?\r\n\\.\n中文 🙂'
MACHINE = "old-machine"


def contents(store):
    """Each table's count and digest, even of a store that is fenced."""
    with store.transaction(write=False, fenced=True) as tx:
        return digests(tx.connection, tables_of(schema.VERSION), Meter(None, "", 0))


def row_kinds():
    """The struct of each table that has one."""
    for module in walk_packages(longwatch.core.__path__, "longwatch.core."):
        import_module(module.name)

    def below(kind):
        return [each for child in kind.__subclasses__() for each in (child, *below(child))]

    return {kind.table: kind for kind in below(Row) if "table" in vars(kind)}


def fill(tx):
    """A goal in mid-work and a chat, by the real operations; then one made-up row in each other table."""
    goal = goals.add_goal(
        tx, OWNER, GoalSpec(objective=AWKWARD, dir="/srv/shop", machine=MACHINE, manual=True)
    )
    for title in ("done", "claimed", "open"):
        todos.add_todo(tx, OWNER, goal.id, title)
    finishing.finish_todo(tx, OWNER, "t1", leases.claim(tx, OWNER, goal.id).lease, "all there")
    leases.claim(tx, OWNER, goal.id)
    notes.add_note(tx, OWNER, goal.id, AWKWARD)
    gates.open_gate(tx, OWNER, goal.id, "Which port?")
    evidence.record(tx, goal.id, "t1", None, "a" * 40, CheckResult("make", True, 0, AWKWARD, 0.1 + 0.2))
    runner = runners.register(tx, MACHINE, 1, 0.5, True, ["codex"], 30)
    runners.offer(tx, runner.id, ["codex"], ["phone"])
    chat = conversations.start_conversation(tx, OWNER, ConversationSpec(dir="/srv/shop", machine=MACHINE))
    turn = conversations.send(tx, OWNER, chat.id, "hello", route=Route("phone", "home"))
    dispatch.take_chat_turn(tx, runner.id, chat.id)
    end_turn(tx, turn.id, Ending(text=AWKWARD))
    kinds = row_kinds()
    for table in tables_of(schema.VERSION):
        if not tx.value(f"SELECT 1 FROM {table.name}"):
            _make_up_row(tx, table, kinds.get(table.name))


def _make_up_row(tx, table, kind):
    plain = {"TEXT": "sample", "BIGINT": 1, "DOUBLE PRECISION": 1.5, "BOOLEAN": True, "JSON": {}}
    row = {column: plain[type] for column, type in zip(table.columns, table.types, strict=True)}
    if kind:
        row |= msgspec.to_builtins(msgspec.convert(_example(inspect.type_info(kind)), kind))
    sql = "".join(script.read_text() for script in sorted(schema.MIGRATIONS.glob("*/*.sql")))
    definition = re.search(rf"CREATE TABLE {table.name} \((.*?)\n\);", sql, re.DOTALL)[1]
    for column, parent in re.findall(r"^ +(\w+) .*REFERENCES (\w+)", definition, re.MULTILINE):
        row[column] = tx.value(f"SELECT MIN(id) FROM {parent}")
    for column, value in re.findall(r"CHECK \((\w+) IN \('(\w+)'", definition):
        row[column] = value
    tx.run(f"INSERT INTO {table.name} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})", *row.values())


def _example(kind):
    match kind:
        case inspect.StructType():
            return {field.name: _example(field.type) for field in kind.fields if field.required}
        case inspect.UnionType():
            return _example(kind.types[0])
        case inspect.LiteralType():
            return kind.values[0]
        case inspect.EnumType():
            return next(iter(kind.cls))
    plain = {inspect.StrType: "sample", inspect.IntType: 1, inspect.FloatType: 1.5, inspect.BoolType: True}
    return (plain | {inspect.DictType: {}}).get(type(kind), [])


if __name__ == "__main__":
    fixture = FORMATS / f"{schema.VERSION}.jsonl"
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Store(backend_at(f"sqlite://{folder}/sample.db"), lambda: 1_790_000_000.0)) as sample,
    ):
        sample.write(fill)
        fixture.unlink(missing_ok=True)
        back_up(sample, fixture)
