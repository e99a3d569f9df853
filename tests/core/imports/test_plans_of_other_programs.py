"""The task files that spec-kit, Ralph, Task Master and their like keep."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from longwatch.core.goals import assignments, todos
from longwatch.core.imports import batches
from longwatch.core.imports.todo_files import read_todos
from tests.support.kernel import refusal

SPEC_KIT = """\
# Tasks: Shop
## Format
- **[P]**: may run side by side
## Phase 1: Set-up
- [X] T001 Make the folders
- [ ] T002 Add the table
## Phase 2: Baskets
**Goal**: A visitor keeps a basket
- [ ] T003 [P] [US1] Model the basket
- [ ] T004 [P] [US1] Model the line (depends on T006)
- [ ] T005 [US1] Add the route
  - in routes.py
- [ ] T006 Add the prices
## Notes
- [P] tasks touch different files
"""
TASK_MASTER = [
    {
        "id": 1,
        "title": "table",
        "status": "done",
        "subtasks": [{"id": 1, "title": "old", "status": "pending"}],
    },
    {"id": 2, "title": "idea", "status": "cancelled"},
    {"id": 3, "title": "form", "status": "in-progress", "priority": "high", "dependencies": [1, 2]},
    {
        "id": 4,
        "title": "page",
        "description": "Shows the form",
        "testStrategy": "Open it",
        "status": "pending",
        "complexity": 5,
        "dependencies": [3, 99],
        "subtasks": [
            {"id": 1, "title": "head", "status": "pending", "dependencies": []},
            {"id": 2, "title": "body", "status": "pending", "dependencies": [1]},
            {"id": 3, "title": "foot", "status": "deferred", "dependencies": ["4.2"]},
        ],
    },
]


def load(kernel, text, tag=None):
    """Import the text, and give the answer with each todo by its title."""
    (goal,) = kernel.add_goal()
    found = read_todos((text if isinstance(text, str) else json.dumps(text, indent=2)).encode(), tag)
    added = kernel.as_owner(batches.import_todos, goal, found.drafts, remarks=found.remarks)
    listed = kernel.read(todos.list_todos, goal).items
    return added, {todo.title: kernel.read(assignments.show_todo, todo.id) for todo in listed}


def states(text):
    return [(draft.title, draft.state) for draft in read_todos(text.encode()).drafts]


def test_list_items_with_no_box_are_notes_and_the_answer_says_that_they_were_skipped():
    text = "## Key\n- P means parallel\n## Phase 1\n- [ ] T1 Table\n- [ ] T2 Form\n## Notes\n- Keep it small"

    assert states(text) == [("T1 Table", "open"), ("T2 Form", "open")]
    assert read_todos(text.encode()).remarks == ("2 list items with no box were skipped (lines 2, 7).",)
    assert read_todos(b"- Backend\n  - [ ] a").remarks == ()


@pytest.mark.parametrize("text", ["- [x] a\n- [~] b\n  - [ ] c", "- [x] a\n  - [~] b", "- [~] b", "- [/] b"])
def test_work_in_progress_is_an_open_todo_wherever_it_stands(text):
    assert ("b", "open") in states(text)


def test_finished_work_in_a_plain_list_is_done():
    assert states("- a\n- ~~b~~\n## Completed\n- c") == [("a", "open"), ("~~b~~", "done"), ("c", "done")]


def test_the_answer_counts_each_state_and_an_optional_step_keeps_a_clean_title(kernel):
    added, found = load(kernel, "- [ ] 1. Accounts\n  - [-] 1.1 Add the form\n  - [ ]* 1.2 Test the form")

    assert (added.open, added.done, added.dropped, added.first_dropped) == (2, 0, 1, "t2")
    assert found["1.2 Test the form"].details == "Optional."


def test_spec_kits_tasks_come_in_their_order_with_what_their_phase_is_for(kernel):
    added, found = load(kernel, SPEC_KIT)

    assert [todo.after for todo in found.values()] == [[], [], ["t2"], ["t2", "t6"], ["t3"], ["t5"]]
    assert found["T005 [US1] Add the route"].details.splitlines() == [
        "- in routes.py",
        "Phase 2: Baskets",
        "**Goal**: A visitor keeps a basket",
    ]
    assert (added.open, added.done, len(added.remarks)) == (5, 1, 1)


@given(st.lists(st.tuples(st.booleans(), st.booleans(), st.booleans()), max_size=8), st.randoms())
def test_spec_kits_order_makes_no_cycle_with_what_its_tasks_name(shapes, random):
    rank = random.sample(range(len(shapes)), len(shapes))  # what a task names is earlier in this order
    lines = []
    for number, (parallel, names, nested) in enumerate(shapes):
        earlier = [other for other in range(len(shapes)) if names and rank[other] < rank[number]]
        needs = f" (depends on T{random.choice(earlier):03})" if earlier else ""
        lines += [f"- [ ] T{number:03} {'[P]' * parallel} do{needs}", "  - [ ] part" * nested]
    drafts = read_todos("\n".join([*lines, "- [ ] T100 a", "- [ ] T101 b"]).encode()).drafts

    assert batches._find_cycle(batches._links(None, "g1", drafts, 1), 1, len(drafts)) is None


@pytest.mark.parametrize(
    "file", [TASK_MASTER, {"tasks": TASK_MASTER}, {"master": {"tasks": TASK_MASTER}, "new": {"tasks": []}}]
)
def test_task_masters_tasks_keep_their_text_states_and_dependencies(kernel, file):
    added, found = load(kernel, file)

    assert {title: (todo.state, todo.after) for title, todo in found.items()} == {
        "table": ("done", []),
        "old": ("done", []),
        "idea": ("dropped", []),
        "form": ("open", ["t1"]),
        "page": ("open", ["t4", "t6", "t7"]),
        "head": ("open", ["t4"]),
        "body": ("open", ["t4", "t6"]),
        "foot": ("dropped", []),
    }
    assert found["page"].details == "Shows the form\n\nTest strategy:\nOpen it"
    assert "Shows the form" in found["head"].details
    assert found["form"].priority < found["page"].priority
    assert [remark.rpartition(": ")[2] for remark in added.remarks] == ["99.", "complexity."]


def test_subtasks_that_share_an_id_are_all_kept(kernel):
    task = {"id": 1, "title": "a", "subtasks": [{"id": 1, "title": "b"}, {"id": 1, "title": "c"}]}

    assert load(kernel, [task])[1]["a"].after == ["t2", "t3"]


def test_of_several_tags_one_must_be_named(kernel):
    file = {"master": {"tasks": TASK_MASTER}, "next": {"tasks": [{"id": 1, "title": "later"}]}}

    assert "the tags master, next" in refusal(load, kernel, file).message
    assert "the tags master, next" in refusal(load, kernel, file, "other").message
    assert list(load(kernel, file, "next")[1]) == ["later"]


def test_ralphs_stories_keep_their_criteria_and_those_that_pass_are_done(kernel):
    stories = [
        {"id": "US-1", "title": "a", "acceptanceCriteria": ["one", "two"], "priority": 2, "passes": False},
        {"id": "US-2", "title": "b", "priority": 1, "passes": True, "notes": ""},
    ]

    _, found = load(kernel, "\ufeff" + json.dumps({"project": "Shop", "userStories": stories}, indent=2))

    assert (found["a"].details, found["a"].priority) == ("Acceptance criteria:\n- one\n- two", 2)
    assert (found["a"].state, found["b"].state) == ("open", "done")


def test_an_issue_trackers_lines_keep_their_states_and_only_the_links_that_block(kernel):
    links = [{"depends_on_id": "a-2", "type": "blocks"}, {"depends_on_id": "a-1", "type": "related"}]
    issues = [
        {"id": "a-1", "title": "table", "description": "Two columns", "status": "closed"},
        {"id": "a-2", "title": "form", "status": "in_progress"},
        {"id": "a-3", "title": "page", "status": "open", "dependencies": links},
    ]

    _, found = load(kernel, "\n".join(map(json.dumps, issues)))

    assert (found["table"].state, found["table"].details) == ("done", "Two columns")
    assert found["page"].after == ["t2"]
