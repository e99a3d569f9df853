"""Stalls, what an agent may do to the plan, and what the next worker is told."""

import pytest

from longwatch.core.base.actors import AGENT
from longwatch.core.dispatch import runners
from longwatch.core.goals import brief, gates, notes, planning, todos
from longwatch.core.goals.planning import Step
from longwatch.core.goals.review.brief import review_brief
from longwatch.core.imports import batches
from longwatch.core.imports.drafts import Draft
from tests.support.kernel import CHECK, refusal


def kinds_until_it_halts(kernel, goal, end_turn):
    kinds = []
    while kernel.next(goal).reason in ("ready", "monitor", "empty"):
        turn = kernel.take(goal)
        kinds.append(turn.kind)
        end_turn(turn)
    return kinds


def test_idle_turns_get_growing_gaps_one_replan_and_one_question_across_restarts(kernel):
    goal, todo = kernel.add_goal("a")
    starts = []

    def idle_and_restart(turn):
        starts.append(turn.started)
        kernel.leave(turn, "broken")
        kernel.write(runners.retire, kernel.runner)
        kernel.runner = kernel.new_runner()

    assert kinds_until_it_halts(kernel, goal, idle_and_restart) == ["work"] * 3 + ["replan"]
    assert 0 < starts[1] - starts[0] < starts[2] - starts[1] < starts[3] - starts[2]
    assert (kernel.attention(), kernel.events("attention.raised")) == (["stall:q1"], 1)
    kernel.as_owner(gates.answer_gate, "q1", "try the other library")
    assert (kernel.take(goal).kind, kernel.todo(todo).idle_turns) == ("work", 0)


def test_the_same_failure_is_a_stall_though_the_files_and_its_timings_change(kernel):
    goal, _ = kernel.add_goal("a")

    for number in range(3):
        failure = f"1 failed in 0.{number}s at 0x7f{number} in /tmp/pytest-{number}"
        kernel.leave(kernel.take(goal), f"try {number}", failure=failure)

    assert kernel.take(goal).kind == "replan"


def test_new_failures_on_new_files_are_progress(kernel):
    goal, _ = kernel.add_goal("a")

    for left in range(6, 0, -1):
        turn = kernel.advance(goal).turn if left < 6 else kernel.take(goal)
        assert turn.kind == "work"
        kernel.leave(turn, f"try {left}", failure=f"{left} failed")


def test_going_back_and_forth_between_two_states_is_a_stall(kernel):
    goal, _ = kernel.add_goal("a")
    states = iter("ababab")

    kinds = kinds_until_it_halts(kernel, goal, lambda turn: kernel.leave(turn, next(states)))

    assert kinds == ["work"] * 5 + ["replan"]


def test_a_reviewer_who_keeps_refusing_the_same_files_ends_in_a_question(kernel):
    goal, _ = kernel.add_goal("a")

    def end(turn):
        kernel.finish(turn) if turn.todo else kernel.judge(turn, accepted=False)

    assert kinds_until_it_halts(kernel, goal, end) == ["work", "review"] * 3 + ["replan", "review"]
    assert kernel.attention() == ["stall:q1"]


def test_a_replan_that_asks_the_owner_goes_on_afresh_with_the_answer(kernel):
    goal, _ = kernel.add_goal("a")
    for _ in range(3):
        kernel.end(kernel.take(goal))
    replan = kernel.take(goal)
    gate = kernel.write(planning.ask_owner, replan.id, "which?").id
    kernel.end(replan)

    kernel.as_owner(gates.answer_gate, gate, "that")

    assert kernel.take(goal).kind == "work"


@pytest.mark.parametrize("error", ["interrupted", "store_unreachable"])
def test_a_turn_cut_short_by_longwatch_itself_is_no_stall(kernel, error):
    goal, _ = kernel.add_goal("a")

    for _ in range(4):
        kernel.end(kernel.take(goal), error)

    assert kernel.advance(goal).turn.kind == "work"


def test_a_plan_adds_reorders_and_drops_and_repeating_it_changes_nothing(kernel):
    (goal,) = kernel.add_goal()
    turn = kernel.take(goal)
    long = "x" * 200
    steps = [Step(long + "b", after=(long + "a",)), Step(long + "a", check="make"), Step("c", priority=1)]

    (b, a, c), changed = kernel.write(planning.plan, turn.id, steps)

    assert (changed, b.waits, a.agent_checks) == (True, "dependency", ("make",))
    assert kernel.write(planning.plan, turn.id, steps) == ([b, a, c], False)
    kernel.write(planning.plan, turn.id, [Step("c", drop=True)])
    assert (kernel.todo(c.id).state, kernel.goal(goal).todos.total) == ("dropped", 4)


def test_a_plan_cannot_weaken_what_the_owner_wrote_and_is_applied_whole_or_not_at_all(kernel):
    goal, mine = kernel.add_goal("a")
    owners = kernel.add_todo(goal, "b", checks=[CHECK], after=[mine])
    _, foreign = kernel.add_goal("elsewhere")
    turn = kernel.take(goal)

    for step, code in [
        (Step(id=owners, drop=True), "forbidden"),
        (Step("something easier", id=owners), "forbidden"),
        (Step(id=foreign, priority=1), "forbidden"),
        (Step(id=mine, after=(owners,)), "cycle"),
        (Step("never planned", drop=True), "not_found"),
        (Step(), "empty_text"),
    ]:
        assert refusal(kernel.write, planning.plan, turn.id, [Step("new"), step]).code == code
    kernel.write(planning.plan, turn.id, [Step(id=owners, check="true", after=())])

    assert kernel.goal(goal).todos.total == 2
    assert (kernel.todo(owners).checks, kernel.todo(owners).waits) == ((CHECK,), "dependency")


def test_dropping_a_todo_of_the_owners_needs_a_reviewer_who_is_told(kernel):
    goal, _, hard = kernel.add_goal("easy", "the hard part", checks=(CHECK,))
    turn = kernel.take(goal)
    kernel.write(planning.plan, turn.id, [Step(id=hard, drop=True)])

    kernel.finish(turn)

    assert kernel.take(goal).kind == "review"
    assert "# Todos dropped\n> - the hard part" in kernel.read(review_brief, goal, "")


def test_a_dropped_todo_cannot_be_parked(kernel):
    (goal,) = kernel.add_goal()
    turn = kernel.take(goal)
    kernel.write(planning.plan, turn.id, [Step(id=turn.todo, drop=True)])

    assert refusal(kernel.write, planning.wait, turn.id, None, "false").code == "todo_dropped"


def test_a_brief_is_enough_to_take_over_and_says_what_it_left_out(kernel):
    objective = "the objective, 目标\n" * 2000
    goal, todo, other = kernel.add_goal("mine", "another", objective=objective, checks=(CHECK,))
    kernel.as_owner(batches.import_todos, goal, [Draft(1, "x" * 500)] * 100)
    kernel.leave(kernel.take(goal), "one", failure="the failure " * 1000)

    def talk_about(id, words):
        kernel.as_owner(
            gates.answer_gate, kernel.as_owner(gates.open_gate, goal, "?", [id]).id, f"answer {words}"
        )
        kernel.write(notes.add_note, AGENT, id, f"rejected {words}")
        kernel.as_owner(notes.add_note, id, f"advice {words}")

    talk_about(todo, "for mine")
    for _ in range(25):
        talk_about(other, "for another " * 30)

    text = kernel.read(brief.work_brief, todo)

    for part in (objective, CHECK, "the failure", "answer for mine", "rejected for mine", "advice for mine"):
        assert part in text
    for left_out in (
        "bytes left out",
        "More answers were left out",
        "More notes were left out",
        "and 96 more",
    ):
        assert left_out in text
    assert f"On {other}: advice" in text
    assert len(text.encode()) - len(objective.encode()) < 16_000


def test_a_todo_that_the_owner_reopens_starts_afresh(kernel):
    goal, todo, _ = kernel.add_goal("a", "b")
    for _ in range(3):
        kernel.end(kernel.take(goal, "good"))
        kernel.clock.advance(60)
    kernel.finish(kernel.take(goal))

    kernel.as_owner(todos.reopen_todo, todo)

    assert kernel.take(goal).kind == "work"


def test_a_todos_details_reach_its_worker_whole_and_only_their_author_or_the_owner_changes_them(kernel):
    goal, _ = kernel.add_goal("a")
    details = "Keep the old names.\n" * 500
    owners = kernel.add_todo(goal, "b", details=details)
    turn = kernel.take(goal)

    (planned,), _ = kernel.write(planning.plan, turn.id, [Step("c", details="Start in cli.py")])

    assert details in kernel.read(brief.work_brief, owners)
    assert "Start in cli.py" in kernel.read(brief.work_brief, planned.id)
    assert refusal(kernel.write, planning.plan, turn.id, [Step(id=owners, details="")]).code == "forbidden"
    assert kernel.as_owner(todos.edit_todo, planned.id, details="").details == ""
