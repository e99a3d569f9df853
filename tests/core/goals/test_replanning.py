"""Stalls, what an agent may do to the plan, and what the next worker is told."""

import pytest

from longwatch.core.base.actors import AGENT
from longwatch.core.base.goal_parts import Review
from longwatch.core.dispatch import runners
from longwatch.core.goals import brief, gates, notes, planning, todos
from longwatch.core.goals.attempts import Assessed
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


@pytest.mark.parametrize(
    "failure", ["1 failed in 0.{0}s at 0x7f{0} in /tmp/pytest-{0}", "an error at line {0}", None]
)
def test_files_that_change_while_the_checks_show_nothing_new_get_a_reviewer_a_replan_and_a_gate(
    kernel, failure
):
    goal, _ = kernel.add_goal("a")
    numbers = iter(range(99, 0, -9))

    def end(turn):
        if turn.todo:
            kernel.leave(turn, f"try {(number := next(numbers))}", failure=failure and failure.format(number))
        else:
            kernel.end(turn, attempt=Assessed(Review(False, "it pads a file")))

    kinds = kinds_until_it_halts(kernel, goal, end)

    assert kinds == ["work", "work", "work", "assess", "replan", "work", "work", "assess"]
    assert (kernel.attention(), kernel.goal(goal).spent.turns) == (["stall:q1"], 6)


def test_work_goes_on_while_a_reviewer_sees_progress(kernel):
    goal, _ = kernel.add_goal("a")

    for number in range(12):
        turn = kernel.take(goal)
        assert turn.kind == ("assess" if number % 4 == 3 else "work")
        if turn.todo:
            kernel.leave(turn, f"try {number}", failure="the same")
        else:
            kernel.end(turn, attempt=Assessed(Review(True, "half of it is ported")))


def test_a_time_that_keeps_falling_is_progress(kernel):
    goal, _ = kernel.add_goal("a")

    for time in ("1.8 s", "1600 ms", "1400 ms", "1200 ms", "1000 ms", "800 ms"):
        turn = kernel.take(goal)
        assert turn.kind == "work"
        kernel.leave(turn, f"try {time}", failure=f"took {time}, over the limit of 500 ms")


def test_making_up_todos_and_finishing_them_is_no_progress_for_ever(kernel):
    (goal,) = kernel.add_goal(checks=(CHECK,))

    while (turn := kernel.take(goal)).todo:
        kernel.write(planning.plan, turn.id, [Step(f"after {turn.id}")])
        kernel.leave(turn, turn.id, summary="planned", planned=True)

    assert (turn.kind, kernel.goal(goal).spent.turns) == ("assess", 5)


def test_an_agent_cannot_drop_what_another_todo_waits_for(kernel):
    (goal,) = kernel.add_goal()
    turn = kernel.take(goal)
    (first, second), _ = kernel.write(planning.plan, turn.id, [Step("a"), Step("b", after=("a",))])

    error = refusal(kernel.write, planning.plan, turn.id, [Step("a", drop=True)])

    assert f"{second.id} could never start" in error.message and kernel.todo(first.id).state == "open"
    kernel.write(planning.plan, turn.id, [Step("a", drop=True), Step("b", after=())])
    assert refusal(kernel.write, planning.plan, turn.id, [Step("b", after=(first.id,))]).code == "bad_plan"


def test_no_worker_starts_on_a_plan_before_its_planner_has_ended(kernel):
    (goal,) = kernel.add_goal(workers=3)
    planner = kernel.take(goal)
    kernel.write(planning.plan, planner.id, [Step("a"), Step("b")])
    assert kernel.advance(goal).turn is None

    kernel.leave(planner, "broken", summary="two steps", planned=True)

    told = kernel.read(brief.work_brief, kernel.take(goal).todo)
    assert "Up to 3 agents" in told and "An earlier turn: two steps" in told and "Done:" not in told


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
