"""Todos from JSON: longwatch's own lines, and the task lists of Task Master, Ralph and their like."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from typing import Any

import msgspec
from msgspec import Struct

from longwatch.core.base.model import DEFAULT_PRIORITY
from longwatch.core.imports.checklists import Line
from longwatch.core.imports.drafts import Draft, at_line, first_few
from longwatch.errors import Code, Invalid
from longwatch.text import one_line
from longwatch.texts import Action, Phrase

_LISTS = ("tasks", "userstories", "stories", "todos", "issues", "features", "items")
_SYNONYMS = {
    "name": "title",
    "state": "status",
    **dict.fromkeys(["passes", "passed", "completed", "checked"], "done"),
    **dict.fromkeys(["dependson", "blockedby", "deps"], "dependencies"),
}
# Fields that hold words for the worker, with the label that each gets in the details.
_PROSE = {
    "description": "",
    "details": "",
    "design": "Design:\n",
    "steps": "Steps:\n",
    "acceptancecriteria": "Acceptance criteria:\n",
    "teststrategy": "Test strategy:\n",
    "notes": "Notes:\n",
}
_STATES = {
    **dict.fromkeys(["pending", "open", "todo", "notstarted", "ready", "inprogress", "doing"], "open"),
    **dict.fromkeys(["review", "inreview", "blocked"], "open"),
    **dict.fromkeys(["done", "completed", "complete", "closed", "finished"], "done"),
    **dict.fromkeys(["cancelled", "canceled", "dropped", "skipped", "deferred", "tombstone"], "dropped"),
}
_PRIORITIES = {"critical": 10, "high": 50, "medium": DEFAULT_PRIORITY, "low": 150}
_Name = str | int | float


class _Link(Struct):
    """A dependency as beads writes it."""

    depends_on_id: str
    type: str = "blocks"


class _Record(Struct, rename={"check_once": "checkonce"}):
    title: str
    id: _Name | None = None
    check: str | tuple[str, ...] = ()
    checks: str | tuple[str, ...] = ()
    check_once: str | tuple[str, ...] = ()
    after: str | int | tuple[str | int, ...] = ()
    dependencies: _Name | tuple[_Name | _Link, ...] = ()
    priority: int = DEFAULT_PRIORITY
    done: bool = False
    status: str = ""
    subtasks: tuple[dict[str, Any], ...] = ()


class Records:
    """`after` must name a todo. `dependencies` is another program's, and may name one that it has lost."""

    def __init__(self) -> None:
        self._named: dict[str, Draft] = {}
        self._cancelled: set[str] = set()  # nothing waits for these, as in Task Master
        self._needs: list[tuple[Draft, _Name | _Link, Draft | None]] = []  # each with its subtask's parent
        self._subtasks: list[tuple[Draft, Draft]] = []
        self._left_out: dict[str, None] = {}

    def lines(self, lines: Iterable[Line]) -> Iterator[Draft]:
        begun = False
        for line in lines:
            if not (begun or line.text.startswith(("{", "[")) or '"title"' in line.text):
                continue  # a title on top
            begun = True
            try:
                given = msgspec.json.decode(line.text, type=dict[str, Any])
            except (msgspec.DecodeError, RecursionError) as error:
                problem = Phrase('{}; write one object a line, like {{"title": "…"}}', one_line(str(error)))
                raise at_line(line.number, problem) from None
            yield from self._read(given, Draft(line.number, ""), None)

    def tasks(self, tasks: list[Any]) -> Iterator[Draft]:
        for number, given in enumerate(tasks, 1):
            fields = given if isinstance(given, dict) else {"title": given}
            yield from self._read(fields, Draft(number, "", task=str(fields.get("id", number))), None)

    def link(self) -> list[str]:
        """Once all are read, give each draft what it waits for. Gives the remarks."""
        lost: list[str] = []
        for draft, needed, parent in self._needs:
            kind, name = (
                (needed.type, needed.depends_on_id) if isinstance(needed, _Link) else ("blocks", needed)
            )
            sibling = self._named.get(f"{parent.name}.{name}") if parent else None
            other = sibling or self._named.get(str(name))
            if other is None:
                lost.append(str(name))
            elif kind == "parent-child":
                _wait(other, draft)
            elif kind == "blocks" and other is not parent and other.name not in self._cancelled:
                draft.after += (str(other.name),) * (draft.state == "open" and other is not draft)
        inherited = {parent.name: parent.after for _, parent in self._subtasks}
        for draft, parent in self._subtasks:
            own = f"{parent.name}."
            if draft.state == "open":
                draft.after += tuple(name for name in inherited[parent.name] if not name.startswith(own))
            _wait(parent, draft)
        remarks = [
            (Phrase("Dependencies on tasks that the file lacks were left out: {}.", first_few(lost)), lost),
            (Phrase("These fields were left out: {}.", first_few([*self._left_out])), self._left_out),
        ]
        return [remark for remark, holds in remarks if holds]

    def _read(self, given: dict[str, Any], draft: Draft, parent: Draft | None) -> Iterator[Draft]:
        fields = {_plain(key): value for key, value in given.items() if value not in (None, "")}
        for synonym in _SYNONYMS.keys() & fields.keys():
            fields.setdefault(_SYNONYMS[synonym], fields.pop(synonym))
        self._sift(given, fields, draft)
        if "title" not in fields and "description" in fields:
            fields["title"] = fields.pop("description")
        if isinstance(priority := fields.get("priority"), str):
            fields["priority"] = _PRIORITIES.get(priority.lower(), priority.lower().removeprefix("p"))
        try:
            record = msgspec.convert(fields, _Record, strict=False)
            prose = [
                label + _listed(msgspec.convert(fields[field], str | tuple[str, ...]))
                for field, label in _PROSE.items()
                if fields.get(field)
            ]
        except msgspec.ValidationError as error:
            raise draft.refusal(one_line(str(error))) from None
        self._fill(draft, record, prose, parent)
        yield draft
        if record.subtasks and parent:
            raise draft.refusal(Phrase("a subtask has subtasks of its own; move them up one level"))
        for number, subtask in enumerate(record.subtasks, 1):
            draft.name = draft.name or f"task {draft.line}"
            name = f"{draft.name}.{str(subtask.get('id', number)).removeprefix(f'{draft.name}.')}"
            unique = f"{name} ({number})" if name in self._named else name  # Task Master can repeat an id
            yield from self._read(subtask, Draft(draft.line, "", unique, task=name), draft)

    def _fill(self, draft: Draft, record: _Record, prose: list[str], parent: Draft | None) -> None:
        status = _plain(record.status)
        if status and status not in _STATES:
            problem = "the status '{}' is not known; use pending, in-progress, done or cancelled"
            raise draft.refusal(Phrase(problem, one_line(record.status, 40)))
        draft.title, draft.priority, draft.after = record.title, record.priority, _several(record.after)
        draft.name = draft.name or (None if record.id is None else str(record.id))
        draft.checks = _several(record.check) + _several(record.checks)
        draft.check_once = _several(record.check_once)
        draft.state = "done" if record.done else _STATES.get(status, "open")
        if status in ("review", "inreview", "blocked", "deferred"):
            prose.append(f"Its status in the imported file: {record.status}.")
        if parent:
            draft.priority = parent.priority
            draft.state = parent.state if draft.state == "open" else draft.state
            prose.append(
                f'A step of "{one_line(parent.title, 200)}". {one_line(parent.details, 1000)}'.strip()
            )
            self._subtasks.append((draft, parent))
        draft.details = "\n\n".join(prose)
        if draft.name:
            self._named[draft.name] = draft
            self._cancelled.update([draft.name] * status.startswith("cancel"))
        needs = record.dependencies
        self._needs += [(draft, name, parent) for name in (needs if isinstance(needs, tuple) else [needs])]

    def _sift(self, given: dict[str, Any], fields: dict[str, Any], draft: Draft) -> None:
        """Another program's own fields are left out. In a file written for us, one is a slip."""
        foreign = "status" in fields or "passes" in given or "description" in fields
        for key, value in given.items():
            name = _plain(key)
            if name not in fields or name in _Record.__struct_encode_fields__ or name in _PROSE:
                continue
            is_new = key not in self._left_out
            if not foreign or (is_new and get_close_matches(name, ["check", "checkonce"], cutoff=0.8)):
                raise draft.refusal(Phrase("the field `{}` is not known", one_line(key, 40)))
            if value:
                self._left_out[key] = None


def task_list(document: object, tag: str | None) -> list[Any] | None:
    """The tasks of a whole JSON file, or None if it is one todo by itself."""
    if isinstance(document, list):
        return document
    fields = document if isinstance(document, dict) else {}
    for key, value in fields.items():
        if _plain(key) in _LISTS and isinstance(value, list):
            return value
    tags = {key: value["tasks"] for key, value in fields.items() if _is_tag(value)}
    if tags and tag not in tags and (tag or len(tags) > 1):
        names = ", ".join(one_line(name, 40) for name in [*tags][:30])
        choose = Action(Phrase("name the one to import"), "name the one to import with --tag")
        raise Invalid(Code.WHICH_TAG, "this Task Master file has the tags {}; {}", names, choose)
    if not tags and not {"title", "id"} & {*map(_plain, fields)}:
        message = 'this JSON file holds no list of tasks; put them in an array, or in one under "tasks"'
        raise Invalid(Code.NO_TODOS, message)
    return tags[tag or next(iter(tags))] if tags else None


def _is_tag(value: object) -> bool:
    return isinstance(value, dict) and isinstance(value.get("tasks"), list) and bool(value["tasks"])


def _wait(whole: Draft, part: Draft) -> None:
    if whole.state == part.state == "open" and part.name:
        whole.after += (part.name,)


def _plain(word: str) -> str:
    return word.lower().replace("_", "").replace("-", "").replace(" ", "")


def _listed(text: str | tuple[str, ...]) -> str:
    return text if isinstance(text, str) else "\n".join(f"- {line}" for line in text)


def _several(given: str | int | tuple[str | int, ...]) -> tuple[str, ...]:
    return tuple(map(str, given if isinstance(given, tuple) else [given]))
