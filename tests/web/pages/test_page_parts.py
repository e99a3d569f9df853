"""The parts that pages are drawn from, with no browser."""

import re
from html.parser import HTMLParser
from itertools import combinations
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from longwatch.core.base.model import Todo
from longwatch.core.views.overview import _MILESTONE, Plan
from longwatch.store.kinds import EventKind
from longwatch.texts import Action, Phrase, joined
from longwatch.texts.actions import Do
from longwatch.web.pages.charts import Amount, bar_chart
from longwatch.web.pages.graph import lay_out
from longwatch.web.pages.patches import read_part
from longwatch.web.pages.prose import markdown
from longwatch.web.pages.templating import amount, environment
from longwatch.web.wording import PageVoice
from tests.support.repositories import git, repository, write

PIECES = [
    *"[]()!<>`*|\"'\n :-",
    "![a]",
    "(https://example.com/a)",
    "(javascript:x)",
    "(/api/x)",
    "<script>",
    "```",
]


@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_markdown_runs_nothing_and_fetches_nothing(text):
    class Inspector(HTMLParser):
        def handle_starttag(self, tag, attributes):
            assert re.fullmatch("a|p|br|hr|em|strong|code|pre|blockquote|ul|li|h[1-6]|t[a-z]+", tag)
            assert dict(attributes).keys() <= {"href", "rel", "target", "title", "class"}
            assert dict(attributes).get("href", "https://").startswith("https://")

    Inspector().feed(markdown(text))


@given(
    st.sets(
        st.tuples(st.integers(0, 11), st.integers(0, 11)).filter(lambda link: link[0] > link[1]), min_size=1
    )
)
def test_a_todo_is_drawn_right_of_those_that_it_needs_and_on_top_of_none(links):
    todos = [Todo(id=f"t{number}", number=number, goal="g1", title="", created=0) for number in range(12)]
    graph = lay_out(Plan(todos, [(f"t{todo}", f"t{needs}") for todo, needs in sorted(links)]))
    boxes = {box.todo.number: box for box in graph.boxes}
    assert all(boxes[todo].x > boxes[needs].x + boxes[needs].width for todo, needs in links)
    assert all(a.x != b.x or abs(a.y - b.y) >= a.height for a, b in combinations(graph.boxes, 2))
    assert all(
        box.x + box.width <= graph.width and 0 <= box.y <= graph.height - box.height for box in graph.boxes
    )


@given(st.lists(st.integers(0, 10**12), max_size=90), st.none() | st.integers(1, 10**15))
def test_every_bar_and_the_budget_fit_the_chart(values, limit):
    chart = bar_chart([Amount("", value) for value in values], limit)
    assert all(0 <= bar.top <= 100 and bar.x + bar.width <= 100 for bar in chart.bars)
    assert 2 <= len(chart.levels) <= 5
    assert chart.limit is None or 0 <= chart.limit.y <= 100


def test_a_message_whose_buttons_are_left_out_ends_at_its_cause():
    ways = Phrase(
        "{}, or {}",
        Action(Do.PUBLISH, "`longwatch goal pr {}`", "g1"),
        Action(Do.MEND, "`longwatch goal mend {}`", "g1"),
    )
    for language in ("en", "zh"):
        assert PageVoice(language, without=("publish", "mend")).plain(joined("; ", ["X", ways])) == "X"


def test_amounts_keep_three_figures():
    assert list(map(amount, (0, 950, 12_440, 999_600, 5_000_000))) == ["0", "950", "12.4k", "1M", "5M"]


def test_a_patch_is_numbered_by_its_headers_and_never_by_its_content(tmp_path):
    repository(tmp_path, {"list": "one\n-- two\nthree\n"})
    write(tmp_path, {"list": "one\n++ b/x\ndiff --git a/x b/x\nthree\n"})
    lines = read_part(git(tmp_path, "diff").encode().splitlines(keepends=True)).lines
    assert [(line.old, line.new, line.text) for line in lines[1:]] == [
        (1, 1, "one"),
        (2, None, "-- two"),
        (None, 2, "++ b/x"),
        (None, 3, "diff --git a/x b/x"),
        (3, 4, "three"),
    ]


def test_the_timeline_has_words_for_each_kind_of_a_goals_events():
    source = Path(environment("en").get_template("goal/timeline.html").filename).read_text()
    of_goals = r"(agent|check|finish|gate|goal|headway|measure|note|pull|review|todo|try)\..*|schedule.fired"
    shown = [kind for kind in EventKind if re.fullmatch(of_goals, kind) and f"'{kind}'" not in _MILESTONE]
    assert [kind for kind in shown if f'"{kind}"' not in source] == []
