import hashlib
import json
import sqlite3
from contextlib import closing
from urllib.parse import quote

import pytest

from longwatch.cli.commands.import_.loopx_files import read_project
from longwatch.core.base.actors import OWNER
from longwatch.core.base.model import GoalSpec
from longwatch.core.goals import gates, notes, todos
from longwatch.core.imports.loopx import carry
from longwatch.errors import LongwatchError
from longwatch.store.database import open_store
from tests.support.repositories import write

PAGE = ".loopx/goals/shop/ACTIVE_GOAL_STATE.md"
TODOS = {
    "Draw the cart": {"status": "done", "evidence": "It shows", "validation_command": "test -f cart"},
    "计算运费": {
        "priority": "P0",
        "claimed_by": "one",
        "note": "100% by weight",
        "validation_command": "grep $x *",
    },
    "Load test": {"status": "deferred", "done": True, "resume_when": "todo_done:todo_1"},
    "Launch": {"status": "blocked"},
    "Which domain?": {"role": "user", "task_class": "user_gate", "unblocks_todo_id": "todo_3"},
    "Watch the uptime": {"task_class": "continuous_monitor", "cadence": "1h"},
    "Upgrade the library": {"status": "deferred", "done": True, "resume_when": "pr_merged:#7"},
    "Spring sale": {"status": "deferred", "done": True, "resume_when": "resume_at:2100-03-01T00:00:00Z"},
    "May we track visitors?": {"role": "user", "status": "done", "decision_outcome": "reject"},
    "Add tracking": {"status": "deferred", "resume_when": "todo_done:todo_8"},
    "The old plan": {"status": "done", "superseded_by": "todo_1"},
}


def records():
    for number, (title, fields) in enumerate(TODOS.items()):
        record = {"todo_id": f"todo_{number}", "role": "agent", "status": "open", "priority": "P2"} | fields
        yield record | {"text": f"[{record['priority']}] {title}"}


def page():
    lines = ["---", "status: active", "---", "## Objective", "", "> Open the shop"]
    for role, heading in (("user", "User Todo / Owner Review Reading Queue"), ("agent", "Agent Todo")):
        lines += [f"## {heading}", f"<!-- loopx:todo-region-v0 role={role} begin -->"]
        for record in (record for record in records() if record.pop("role") == role):
            box = {"done": "x", "deferred": "-"}.get(record["status"], " ")
            lines.append(f"- [{box}] {record.pop('text')}")
            pairs = (f"{name}={quote(str(value))}" for name, value in record.items() if name != "priority")
            lines.append(f"  <!-- loopx:todo {' '.join(pairs)} -->")
    return "\n".join([*lines, "## Next Action", "- [ ] Not a todo", ""])


@pytest.fixture
def source(tmp_path):
    goal = {"id": "shop", "repo": "/moved/away", "state_file": PAGE, "guards": ["no production"]}
    registry = {"common_runtime_root": str(tmp_path / "source/runtime"), "goals": [goal]}
    return write(tmp_path / "source", {".loopx/registry.json": json.dumps(registry), PAGE: page()})


def database(source, todos):
    """Left open, so that its rows are still in the write-ahead log."""
    path = source / f"runtime/authority/sqlite-v0/authority-{hashlib.sha256(b'shop').hexdigest()}.sqlite"
    path.parent.mkdir(parents=True)
    connection = sqlite3.connect(path, isolation_level=None)
    connection.executescript("PRAGMA journal_mode = WAL; CREATE TABLE head (projection TEXT)")
    connection.execute("INSERT INTO head VALUES (?)", [json.dumps({"todos": todos})])
    return closing(connection)


def test_what_was_held_stays_held_and_the_rest_is_listed(source, home):
    [goal] = read_project(source)
    with closing(open_store(home)) as store:
        carried = store.write(
            carry, OWNER, goal, GoalSpec(objective=goal.objective, dir=goal.dir, machine="m")
        )
        found = {todo.title: todo for todo in store.read(todos.list_todos, carried.id).items}
        questions = [gate.question for gate in store.read(gates.list_gates).items]
        kept = " ".join(note.text for note in store.read(notes.list_notes, carried.id).items)

    assert (goal.objective, goal.dir) == ("Open the shop", str(source))
    assert {title: (todo.state, todo.waits) for title, todo in found.items()} == {
        "Draw the cart": ("done", None),
        "计算运费": ("open", None),
        "Load test": ("open", "dependency"),
        "Launch": ("open", "gate"),
        "Upgrade the library": ("open", "gate"),
        "Spring sale": ("open", "monitor"),
        "Add tracking": ("open", "gate"),
        "The old plan": ("dropped", None),
    }
    assert found["计算运费"].checks == ("grep '$x' '*'",)
    assert found["计算运费"].priority < found["Launch"].priority
    assert (found["Draw the cart"].checks, found["Draw the cart"].summary) == (("test -f cart",), "It shows")
    assert questions[0] == "Which domain?" and len(questions) == carried.gates == 3
    assert "100% by weight" in kept and "reject" in kept
    for lost in ("--every 1h", "pr_merged:#7", "one's claim", "no production", "LoopX's word"):
        assert lost in " ".join(carried.skipped)


def test_the_database_beats_the_page_the_source_is_untouched_and_a_second_run_adds_nothing(source, cli):
    declared = {"declaration": {"validation_command": None, "validation_command_argv": ["test", "-f", "a b"]}}
    write(source, {"runtime/goals/shop/todo-validation-declarations/todo_new.json": json.dumps(declared)})
    newer = [
        {"todo_id": "todo_new", "text": "[P1] Only in the database", "completion_validation_required": True}
    ]

    def files():
        # Reading the shared-memory file from here would drop this process's own locks on it.
        return {path: (path.stat().st_mtime_ns, path.stat().st_size) for path in source.rglob("*")}

    with database(source, newer):
        before = files()
        [first], [second] = (
            cli.json("import", "loopx", path)["items"] for path in (source, source / ".loopx")
        )
        assert files() == before

    assert (first["added"], second["added"], second["id"]) == (True, False, first["id"])
    assert [goal["state"] for goal in cli.json("goal", "list")["items"]] == ["paused"]
    [todo] = cli.json("todo", "list", first["id"])["items"]
    assert (todo["title"], todo["checks"]) == ("Only in the database", ["test -f 'a b'"])


def test_a_page_saved_on_windows_reads_the_same(source):
    clean = read_project(source)
    write(source, {PAGE: page().replace("\n", "\r\n").encode("utf-8-sig")})
    assert read_project(source) == clean


@pytest.mark.parametrize(
    ("name", "content", "code"),
    [
        (".loopx/registry.json", None, "no_project"),
        (".loopx/registry.json", '{"goals": [', "bad_project"),
        (".loopx/registry.json", '{"goals": [{}]}', "bad_project"),
        (PAGE, None, "no_state"),
        (PAGE, b"\xff\xfe#\0", "bad_project"),
        (PAGE, "## Agent Todo\n- [ ] a\n  <!-- loopx:todo validation_command=echo%20%22 -->", "bad_project"),
    ],
)
def test_a_damaged_project_is_refused_with_the_files_name(source, name, content, code):
    write(source, {name: content})
    with pytest.raises(LongwatchError) as refusal:
        read_project(source)
    assert refusal.value.code == code and name in refusal.value.message
