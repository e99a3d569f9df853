"""A request id that the first release stored still gives its first answer.

`1-requests.jsonl` is that release's backup after it had run `COMMANDS` and the HTTP request below.
"""

from contextlib import closing

import pytest
from msgspec import defstruct

from longwatch.core.base.actors import OWNER
from longwatch.core.base.replays import RequestId, once
from longwatch.core.base.values import Budget
from longwatch.store.backup import restore
from longwatch.store.database import open_store
from tests.store.sample import FORMATS, MACHINE, contents
from tests.support.api import Service
from tests.support.kernel import refusal

PLACE = ("--dir", "/usr/share")
ENV = {"PATH": "/usr/bin:/bin"}
COMMANDS = [  # each with a field of its first answer
    (("goal", "add", "tidy up", "--manual", *PLACE), "id", "g1"),
    (("todo", "add", "g1", "sweep"), "id", "t1"),
    (("todo", "import", "g1", "-"), "last", "t3"),
    (("todo", "claim", "g1"), "reason", "ready"),
    (("todo", "note", "t1", "mind the step"), "id", "n1"),
    (("gate", "add", "g1", "Which broom?"), "id", "q1"),
    (("gate", "answer", "q1", "the red one"), "state", "answered"),
    (("steer", "g1", "start upstairs"), "id", "n2"),
    (("stop", "g1"), "id", "x1"),
    (("schedule", "add", "dust", "--every", "87600h", "--tz", "UTC", *PLACE), "id", "s1"),
]
TODOS = "- [ ] mop\n- [ ] dry\n"


@pytest.fixture
def released(home):
    (home.state / "machine").symlink_to(MACHINE)
    with closing(open_store(home)) as store:
        restore(store, FORMATS / "1-requests.jsonl", lambda tx: None)
        yield store


def test_each_command_repeats_its_first_answer_and_changes_nothing(cli, released, default_review):
    before = contents(released)

    for number, (words, field, value) in enumerate(COMMANDS):
        assert cli.json(*words, "--request-id", number, env=ENV, input=TODOS)[field] == value, words

    assert contents(released) == before
    reused = cli.json("todo", "add", "g1", "another", "--request-id", 1, status=1)
    assert reused["error"]["code"] == "request_reused"


@pytest.mark.parametrize("words", [("goal", "add", "a"), ("schedule", "add", "a", "--every", "1h")])
def test_no_review_makes_another_request_than_the_default(cli, words, default_review):
    words = (*words, *PLACE, "--request-id", 1)
    assert cli.json(*words)["id"] == cli.json(*words)["id"]
    assert cli.json(*words, "--no-review", status=1)["error"]["code"] == "request_reused"


def test_an_idempotency_key_repeats_its_first_answer(cli, released):
    service = Service(cli)
    assert service.owner.post("/goals/g1/todos", key="first", title="polish")["id"] == "t4"
    assert service.owner.get("/goals/g1/todos")["total"] == 4
    service.close()


def test_a_new_field_or_keyword_counts_only_once_it_is_given(store):
    def ask(budget, **more):
        return store.write(once, OWNER, RequestId("1", "spend"), spend, budget, **more)

    def spend(tx, budget, quickly=False) -> int:
        return tx.number("g")

    later = defstruct("Budget", [("dollars", int, 0)], bases=(Budget,), frozen=True)

    assert ask(Budget()) == ask(later()) == ask(later(), quickly=False)
    assert refusal(ask, later(dollars=5)).code == refusal(ask, later(), quickly=True).code == "request_reused"
