"""A goal's report tells its story briefly, and never lets an agent's words pass for ours."""

import random

import msgspec
from markdown_it import MarkdownIt

from longwatch.cli.goal_report import goal_report
from longwatch.core.base.actors import SERVICE
from longwatch.core.base.goal_parts import Files
from longwatch.core.base.values import Budget, Spent
from longwatch.core.goals import gates, refusals
from longwatch.core.goals.report.facts import Report, gather
from longwatch.core.goals.report.markdown import as_markdown
from longwatch.texts import Phrase, Voice, literal, quote
from tests.support.kernel import CHECK


def shown(kernel, goal):
    return kernel.read(goal_report, kernel.goal(goal))


def finish(kernel, goal, summary, snapshot="good", refused=0):
    turn = kernel.take(goal)
    for _ in range(refused):
        kernel.write(refusals.record_finish, turn, "all is well", kernel.check(goal, "bad", [CHECK]))
    kernel.check(goal, snapshot, [CHECK], turn.todo)
    kernel.leave(turn, snapshot, summary=summary, files=Files())
    kernel.clock.advance(1)


def test_it_tells_what_each_todo_did_and_what_was_refused_but_no_output(kernel):
    goal, *_ = kernel.add_goal("parse", "print", checks=(CHECK,), review=True)
    finish(kernel, goal, "It parses.", "good1")
    assert "t2 is open: print" in shown(kernel, goal) and "g1 is not finished" in shown(kernel, goal)
    finish(kernel, goal, "It prints.", refused=1)
    kernel.judge(kernel.take(goal), accepted=False)
    finish(kernel, goal, "It really prints.", "good2")
    kernel.judge(kernel.take(goal), "good2", accepted=True)

    assert shown(kernel, goal).splitlines()[:13] == [
        "g1 is done and verified",
        "  Asked      fix it",
        "  Work       t1 is done: parse",
        "             │ It parses.",
        "             t2 is done: print (refused 2 times)",
        "             │ It really prints.",
        "  Refused    A finish of t2, in u3: all is well",
        "             │ The check `pytest -q` failed with exit status 1",
        "             A finish of t2, once done: It prints.",
        "             │ A reviewer refused the result:",
        "             │ it is hollow",
        "  Evidence   Check passed: pytest -q (e6, 0.1s)",
        "             A reviewer accepted it (turn u6)",
    ]
    assert kernel.goal(goal).summary == "- parse: It parses.\n- print: It really prints."
    chinese = kernel.read(
        lambda tx: Voice("zh", tx.recall).translate(as_markdown(gather(tx, kernel.goal(goal))))
    )
    assert "exit status" not in chinese and "1 failed" not in chinese


def test_a_huge_goal_fits_a_screen_and_says_what_is_left_out(kernel):
    goal, *_ = kernel.add_goal(*(f"step {n}" for n in range(40)), checks=(CHECK,))
    for number in range(20):
        finish(kernel, goal, "words\n" * 500, f"good{number}", refused=1)
    kernel.write(gates.open_gate, SERVICE, goal, "It is stuck.", ["t21"], stall=True)

    report = shown(kernel, goal)
    assert report.startswith("g1 is stalled and needs you") and len(report.splitlines()) < 32
    for fact in (
        "t20 is done",
        "t21 waits for your answer",
        "8 of 40 todos",
        "last 3 of 20",
        "gate answer q1",
    ):
        assert fact in report


def test_a_return_that_the_released_version_stored_still_reads():
    stored = {"goal": "g1", "workspace": None, "objective": "fix it", "result": "done", "outcome": "verified"}
    stored |= {"reason": None, "summary": "Fixed.", "checks": [{"command": "make", "state": "passed"}]}
    stored |= msgspec.to_builtins({"files": Files(), "branch": None, "spent": Spent(), "budget": Budget()})
    text = as_markdown(msgspec.convert(stored, Report))
    assert "> Fixed." in text and "- Check passed: `make`" in text


def test_markdown_shows_any_words_as_they_stand():
    parser, chance = MarkdownIt("commonmark").enable(["table", "strikethrough"]), random.Random(1)
    pieces = [
        *"\\`*_[]()<>|~#!&-+=.:1 \n\r",
        "a",
        "&amp;",
        "<b>",
        "![x](http://a.test)",
        "---",
        "1. ",
        "\n    ",
    ]
    for _ in range(2000):
        words = "x" + "".join(chance.choices(pieces, k=8))
        tokens = parser.parse(quote(literal(Phrase(words))))
        inner = [child for token in tokens for child in token.children or ()]
        assert {t.type for t in inner} <= {"text", "softbreak", "hardbreak"}, words
        assert {t.tag for t in tokens} <= {"blockquote", "p", ""}, words
        assert "".join("".join(t.content for t in inner).split()) == "".join(words.split()), words
