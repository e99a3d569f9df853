"""Reading a LoopX 2 project's files. Nothing is written there, not even by SQLite."""

import hashlib
import re
import shlex
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import msgspec
from msgspec import Struct

from longwatch.core.imports.loopx import Item, Source
from longwatch.core.imports.todo_files import FILE_LIMIT
from longwatch.errors import Code, Invalid, NotFound

Record = dict[str, Any]
_BOX = re.compile(r"\s*[-*] \[([ xX-])\] +(.+)")
_COMMENT = re.compile(r"\s*<!--\s*loopx:todo\s+(.*?)\s*-->\s*")
_PRIORITY = re.compile(r"(?s)(?:\[(P[0-4])\]\s*)?(.*)")
_STATUSES = {" ": "open", "-": "deferred", "x": "done", "X": "done"}
_ROLES = {"user todo": "user", "agent todo": "agent", "completed work archive": "agent"}


class _Goal(Struct, frozen=True):
    id: str
    display_name: str | None = None
    repo: str | None = None
    state_file: str | None = None
    parent_goal_id: str | None = None
    guards: list[Any] = []


class _Registry(Struct, frozen=True):
    goals: list[_Goal]
    common_runtime_root: str | None = None


class _Projection(Struct, frozen=True):
    todos: list[Record]


class _Declaration(Struct, frozen=True):
    declaration: Record


def read_project(path: Path) -> list[Source]:
    """Read the goals at `path`: a project's folder, its `.loopx`, or the registry in that."""
    path = path.expanduser().resolve()
    choices = (path / ".loopx/registry.json", path / "registry.json", path)
    file = next((choice for choice in choices if choice.is_file()), None)
    if file is None:
        raise NotFound(
            Code.NO_PROJECT, f"{path} has no .loopx/registry.json; name the LoopX project's folder"
        )
    with _reading(file):
        registry = msgspec.json.decode(_text(file), type=_Registry)
    runtime = Path(registry.common_runtime_root or "~/.loopx").expanduser()
    runtime = runtime if runtime.is_dir() else Path.home() / ".loopx"
    return [_read_goal(goal, file.parent.parent, runtime) for goal in registry.goals]


def _read_goal(goal: _Goal, project: Path, runtime: Path) -> Source:
    # A project that was copied or moved still names its old place, where no work must land.
    repo = project / (goal.repo or "")
    folder = repo if repo.is_dir() and not (repo / ".loopx/registry.json").exists() else project
    page = folder / (goal.state_file or f".loopx/goals/{goal.id}/ACTIVE_GOAL_STATE.md")
    digest = hashlib.sha256(goal.id.encode()).hexdigest()
    database = runtime / "authority/sqlite-v0" / f"authority-{digest}.sqlite"
    if not (page.is_file() or database.is_file()):
        raise NotFound(
            Code.NO_STATE, f"goal {goal.id} has neither {page} nor a database; restore one of them"
        )
    with _reading(page):
        sections = _sections(_text(page) if page.is_file() else "")
    shown = {record["todo_id"]: record for record in _page_records(sections)}
    # The database is the truth and the page a view of it, but only the page has a todo's check.
    records = _database_records(database) if database.is_file() else list(shown.values())
    declarations = runtime / "goals" / goal.id / "todo-validation-declarations"
    with _reading(database if database.is_file() else page):
        items = [_item(record, shown.get(record.get("todo_id"), {}), declarations) for record in records]
    objective = "\n".join(line.removeprefix(">").strip() for line in sections.get("objective", [])).strip()
    skipped = [f"the guard: {guard}" for guard in goal.guards]
    if goal.parent_goal_id:
        skipped.append(f"its place under the goal {goal.parent_goal_id}")
    skipped.append("its run history, quota, registered agents and their write scopes")
    return Source(goal.id, objective or goal.display_name or goal.id, str(folder.resolve()), items, skipped)


def _item(record: Record, shown: Record, declarations: Path) -> Item:
    priority, title = _PRIORITY.findall(record.get("text") or record.get("title") or "")[0]
    declared = declarations / f"{record.get('todo_id')}.json"
    if declared.is_file():
        with _reading(declared):
            check = _command(msgspec.json.decode(_text(declared), type=_Declaration).declaration)
    else:
        check = _command(record) or _command(shown)
    fields = record | {"title": title, "priority": record.get("priority") or priority, "check": check}
    return msgspec.convert(fields, Item, strict=False)


def _command(record: Record) -> str | None:
    """Turn a LoopX check into a shell command. LoopX uses no shell, so each word is quoted."""
    words = record.get("validation_command_argv") or shlex.split(record.get("validation_command") or "")
    words = msgspec.json.decode(words) if isinstance(words, str) else words
    return shlex.join(msgspec.convert(words, list[str])) or None


def _sections(page: str) -> dict[str, list[str]]:
    """Group lines by their heading, in lower case and cut at any slash."""
    sections: dict[str, list[str]] = {}
    lines: list[str] = []
    for line in page.split("\n"):
        if line.startswith("## "):
            lines = sections.setdefault(line[3:].partition("/")[0].strip().lower(), [])
        else:
            lines.append(line)
    return sections


def _page_records(sections: dict[str, list[str]]) -> list[Record]:
    records: list[Record] = []
    for heading, role in _ROLES.items():
        record: Record = {}
        for line in sections.get(heading, []):
            if box := _BOX.fullmatch(line):
                record = {"todo_id": f"line_{len(records)}", "role": role, "text": box[2].strip()}
                record["status"] = _STATUSES[box[1]]
                record["archive_state"] = "archive" if "archive" in heading else "active"
                records.append(record)
            elif comment := _COMMENT.fullmatch(line):
                pairs = (word.partition("=") for word in comment[1].split())
                record.update({name: unquote(value) for name, _, value in pairs})
            elif record and line.startswith("  ") and line.strip() and not line.lstrip().startswith("<!--"):
                record["text"] += " " + line.strip()
    return records


def _database_records(database: Path) -> list[Record]:
    """Read a copy of the database, since even a reader leaves files beside a write-ahead log."""
    with _reading(database), tempfile.TemporaryDirectory() as folder:
        for part in (database, database.with_name(f"{database.name}-wal")):
            if part.exists():
                shutil.copyfile(part, Path(folder, part.name))
        with closing(sqlite3.connect(Path(folder, database.name))) as copy:
            heads = copy.execute("SELECT projection FROM head").fetchall()
        return [todo for (head,) in heads for todo in msgspec.json.decode(head, type=_Projection).todos]


def _text(file: Path) -> str:
    if file.stat().st_size > FILE_LIMIT:
        raise Invalid(Code.TOO_LARGE, f"{file} is over the limit of 100 MB; archive its finished todos")
    return file.read_text(encoding="utf-8-sig")


@contextmanager
def _reading(file: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, msgspec.DecodeError, sqlite3.Error) as error:
        message = f"{file} is not as LoopX 2 writes it ({error}); stop LoopX, repair it and try again"
        raise Invalid(Code.BAD_PROJECT, message) from None
