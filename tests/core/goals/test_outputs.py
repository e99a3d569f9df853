"""Which ignored files the owner's answers and checks make a part of the result."""

import pytest

from longwatch.core.goals import gates, outputs, todos
from tests.support.kernel import CHECK


@pytest.mark.parametrize(
    ("answer", "globs"), [("Yes.", ("/.env",)), ("no", ()), ("ok, but leave my .env alone", ())]
)
def test_only_a_plain_yes_lets_a_file_replace_the_owners(kernel, answer, globs):
    (goal,) = kernel.add_goal(checks=(CHECK,))
    kernel.write(outputs.ask_about, kernel.take(goal).id, CHECK, [".env"])
    kernel.as_owner(gates.answer_gate, "q1", answer)
    assert kernel.read(outputs.output_globs, goal) == globs


def test_the_paths_that_checks_name_are_read_again_only_once_a_check_may_have_changed(kernel):
    goal, todo, _ = kernel.add_goal("a", "b")
    first = kernel.read(outputs.checks_version, goal)
    kernel.finish(kernel.take(goal))
    assert kernel.read(outputs.checks_version, goal) == first

    versions = {first}
    for change in (
        lambda: kernel.as_owner(todos.edit_todo, todo, checks=["test -s a.csv"]),
        lambda: kernel.add_todo(goal, "c", checks=["test -s b.csv"]),
        lambda: kernel.edit_goal(goal, checks=("test -s c.csv",)),
        lambda: kernel.edit_goal(goal, always=("test -s d.csv",)),
    ):
        change()
        versions.add(kernel.read(outputs.checks_version, goal))
    assert len(versions) == 5
