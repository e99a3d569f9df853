"""Files of todos, as people save them."""

import json
from graphlib import TopologicalSorter
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from longwatch.core.goals import assignments, todos
from longwatch.core.imports import batches, todo_files
from longwatch.core.imports.todo_files import read_todos
from longwatch.errors import LongwatchError
from tests.support.kernel import refusal

CHECKLIST = "- [ ] parse\n- [x] 解析\n"
JSON_LINES = '{"title": "parse"}\n{"title": "解析", "done": true}\n'


def read(text):
    return [(draft.title, draft.state) for draft in read_todos(text.encode()).drafts]


def lines(*records):
    return "\n".join(map(json.dumps, records))


@pytest.mark.parametrize("clean", [CHECKLIST, JSON_LINES], ids=["checklist", "json"])
@pytest.mark.parametrize(
    "saved",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("\n", " \t\n\n").rstrip(),
        lambda text: "# The plan\n\nTick each `- [ ] box`.\n\n" + text,
        lambda text: "---\ntags:\n  - plan\n---\n" + text,
        lambda text: "<!--\n- [ ] not this --> \n" + text,
        lambda text: text.replace("[x]", "[X]").replace("title", "Title"),
    ],
    ids=["windows", "old mac", "blanks", "title", "front matter", "comment", "case"],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(clean, saved):
    assert read(saved(clean)) == [("parse", "open"), ("解析", "done")]


@pytest.mark.parametrize(
    "text",
    [
        "1. [ ] parse\n2) [x] 解析",
        "*[] parse\n+ [ x ] 解析\n- [ ] ",
        "☐ parse\n☑ 解析",
        "- 【 】parse\n- 【√】解析",
        "- Backend\n  - [ ] parse\n- Frontend\n  - [x] 解析",
        "```\n- [ ] an example\n{\n```\n- [ ] parse\n- [x] 解析",
    ],
)
def test_a_checklist_may_be_typed_in_many_ways(text):
    assert read(text) == [("parse", "open"), ("解析", "done")]


def test_a_list_with_no_boxes_is_all_open_and_a_link_is_no_box():
    assert read("- [x](a.md) first\n* * *\n- second") == [("[x](a.md) first", "open"), ("second", "open")]


def test_a_wrapped_line_is_more_of_the_title_and_the_rest_are_details_that_keep_their_shape():
    code = "```\nif a:\n    - [ ] b\n```"

    (draft,) = read_todos(("- [ ] parse\n  like this:\n  " + code.replace("\n", "\n  ")).encode()).drafts

    assert (draft.title, draft.details) == ("parse\nlike this:", code)


@pytest.mark.parametrize(
    ("data", "named"),
    [
        (b"- [ ] a\n- b\n- [ ] c", "line 2: this list item has no [ ] box"),
        (b"- [ ] a\n- [?] b", "line 2: the mark [?] is not known"),
        (b"- [x] a\n  - [WIP] b", "line 2: the mark [WIP] is not known"),
        (b"- [!] a", "line 1: the mark [!] is not known"),
        (b"- [ ] a\n```\n- [ ] b", "line 2: what begins here is never closed"),
        (b"- [ ] a\n<!-- b\n- [ ] c", "line 2: what begins here is never closed"),
        (b'{"title": "a"}\n{"title": "b", "chek": "make"}', "line 2: the field `chek` is not known"),
        (b'{"title": "a", "status": "open", "chek": "make"}', "line 1: the field `chek` is not known"),
        (b'[{"id": 4, "title": "a", "status": "shipped"}]', "task 4: the status 'shipped' is not known"),
        (b'{"title": "a"}\n{"title": "b"', "line 2"),
        (b'{\n"tasks": [{"title": "a"},]\n}', "the JSON that begins at line 1 is not valid"),
        (b'{\n"version": "1.0"\n}', "holds no list of tasks"),
        (b"tasks:\n  - title: a\n    status: done", "this file is YAML; convert it"),
        (b"Id,Title,Status\n1,a,done", "this file is a table"),
        (b"* Plan\n** DONE a", "this file is Org mode"),
        (b"PK\x03\x04\0", "this file is a zip or office file"),
        (b"# Task ID: 1\n# Title: a\n- a step", "one task of Task Master"),
        (b'{"title": ' + b"[" * 100_000, "line 1"),
        ("- [ ] a".encode("utf-16"), "save it as UTF-8"),
        ("- [ ] 解析".encode("gbk"), "save it as UTF-8"),
        (b"- [ ] a\n> - [ ] b", "line 2: something stands before this item"),
        (b"\x1b[32m- [ ] a\x1b[0m\n- [ ] b", "line 1: something stands before this item"),
        (b'```json\n{"title": "a"}\n```', "no todo outside code blocks"),
        (b"just some words", "holds no todo"),
        (b"[" + b" " * 300_000 + b"!", "holds no todo"),
        (b"- [ ] a\n" + b"  more\n" * 300_000, "line 1: the todo is over the limit of 1 MB"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_file_that_might_be_misread_is_refused_with_the_cause(data, named):
    assert named in refusal(read_todos, data).message


def test_reading_stops_at_the_first_todo_past_the_limit(monkeypatch):
    monkeypatch.setattr(todo_files, "TODO_LIMIT", 3)

    assert len(read("- a\n" * 3)) == 3
    assert refusal(read, "- a\n" * 4 + "```").code == "too_many"


@given(
    st.lists(st.sampled_from(["- ", "[ ]", "[x]", "a", "  ", "\n", "```", "<!--", "-->", "---", "{", "\t"]))
)
def test_any_file_is_read_or_refused(pieces):
    try:
        drafts = read("".join(pieces))
    except LongwatchError as error:
        assert "\n" not in error.message
    else:
        assert all(title.strip() for title, _ in drafts)


def load(kernel, goal, text):
    return kernel.as_owner(batches.import_todos, goal, read_todos(text.encode()).drafts)


def test_an_item_waits_for_those_nested_under_it(kernel):
    (goal,) = kernel.add_goal()

    load(kernel, goal, "- [ ] a\n  - [ ] b\n\t- [ ] c\n  - [-] d\n- [ ] e\n  - [x] f")

    found = kernel.read(todos.list_todos, goal).items
    assert [kernel.read(assignments.show_todo, todo.id).after for todo in found] == [
        ["t2"],
        ["t3"],
        [],
        [],
        [],
        [],
    ]
    assert [todo.waits or todo.state for todo in found] == ["dependency"] * 2 + [
        "open",
        "dropped",
        "open",
        "done",
    ]


def test_after_names_an_id_or_title_in_the_file_or_a_todo_of_the_goal(kernel):
    goal, older = kernel.add_goal("older")
    kernel.as_owner(todos.drop_todo, older)
    records = [
        {"title": "a", "after": [7, "c", older.upper()], "check": "make", "priority": "3"},
        {"title": "b", "id": 7, "done": True},
        {"title": "c", "after": 7},
    ]

    load(kernel, goal, lines(*records))

    first = kernel.read(assignments.show_todo, "t2")
    assert (first.after, first.checks, first.priority) == (["t1", "t3", "t4"], ("make",), 3)
    assert first.waits_for == "waits for t1 (dropped), t4 (open)"
    assert (kernel.next(goal).todo.title, kernel.attention()) == ("c", [f"dropped:{older}"])


@pytest.mark.parametrize("field", ["check_once", "checkOnce", "check-once"])
def test_an_imported_check_can_hold_once(kernel, field):
    (goal,) = kernel.add_goal()

    load(kernel, goal, lines({"title": "write a failing test", "check": "lint", field: "! make test"}))

    todo = kernel.todo("t1")
    assert (todo.checks, todo.lasting_checks) == (("lint", "! make test"), ("lint",))


def test_an_import_is_all_or_nothing(kernel, monkeypatch):
    (goal,) = kernel.add_goal()
    monkeypatch.setattr(todos, "TODO_LIMIT", 3)
    good = {"title": "a"}

    for records, named in [
        ([good, {"title": " "}], "line 2: the todo is empty"),
        ([good, {"title": "b", "after": "c\0"}], "fits no todo"),
        ([good, good, {"title": "b", "after": "a"}], "fits several todos"),
        ([good, {"title": "b", "check": "make", "done": True}], "only by passing it"),
        ([good, {"title": "b", "check_once": "make", "done": True}], "only by passing it"),
        (
            [good, {"title": "b", "check": "make", "check_once": "make"}],
            "line 2: the check `make` can't both",
        ),
        ([{"title": "b", "status": "open", "check_onse": "make"}], "`check_onse` is not known"),
        ([{"title": "a", "after": "b"}, {"title": "b", "after": "a"}], "(line 2) → "),
        ([{"title": "a", "after": "a"}], "a (line 1) → a (line 1)"),
        ([good] * 4, "at most 3 todos"),
    ]:
        assert named in refusal(load, kernel, goal, lines(*records)).message

    assert kernel.read(todos.list_todos, goal).items == []


@given(st.lists(st.sets(st.integers(0, 5), max_size=2), min_size=6, max_size=6))
def test_an_import_finds_a_cycle_exactly_when_there_is_one(needs):
    links = {number: tuple(needed) for number, needed in enumerate(needs) if number}  # 0 is an older todo
    cycle = batches._find_cycle(links, 1, 5)

    if cycle:
        assert cycle[0] == cycle[-1]
        assert all(needed in links[number] for number, needed in pairwise(cycle))
    else:
        TopologicalSorter(links).prepare()
