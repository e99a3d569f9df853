"""Which todo is next, and why none is: priorities, dependencies, gates and monitors."""

from longwatch.core.base.actors import AGENT, SERVICE, STEWARD, Actor
from longwatch.core.base.values import Agent, Budget
from longwatch.core.goals import (
    assignments,
    brief,
    finishing,
    gates,
    goals,
    leases,
    monitors,
    notes,
    planning,
    todos,
)
from longwatch.core.imports import batches
from longwatch.core.imports.drafts import Draft
from longwatch.core.turns import budgets
from longwatch.store.transaction import Transaction, last_event
from tests.support.kernel import refusal


def do_next(kernel, goal):
    claim = kernel.as_owner(leases.claim, goal)
    return kernel.as_owner(finishing.finish_todo, claim.todo.id, claim.lease).id


def test_the_lowest_priority_number_goes_first_and_then_the_oldest(kernel):
    goal, *plain = kernel.add_goal(*"abcdefghijk", manual=True)
    urgent = kernel.add_todo(goal, "urgent", priority=-1)
    blocked = kernel.add_todo(goal, "blocked", priority=-5, after=plain[:2])

    assert [do_next(kernel, goal) for _ in range(13)] == [urgent, *plain[:2], blocked, *plain[2:]]


def test_a_cycle_is_refused_and_shown_and_nothing_changes(kernel):
    goal, c = kernel.add_goal("c")
    b = kernel.add_todo(goal, "b", after=[c])
    a = kernel.add_todo(goal, "a", after=[b])

    assert f"{c} → {a} → {b} → {c}" in refusal(kernel.as_owner, todos.edit_todo, c, "new", after=[a]).message
    assert f"{c} → {c}" in refusal(kernel.as_owner, todos.edit_todo, c, after=[c]).message
    assert kernel.next(goal).todo.title == "c"
    assert kernel.read(assignments.show_todo, a).waits_for == f"waits for {b} (open)"


def test_a_todo_waits_only_for_todos_of_its_own_goal(kernel):
    _, foreign = kernel.add_goal("a")
    (goal,) = kernel.add_goal()

    assert refusal(kernel.add_todo, goal, "b", after=[foreign]).code == "other_goal"
    assert refusal(kernel.as_owner, gates.open_gate, goal, "which?", [foreign]).code == "other_goal"


def test_a_dropped_todo_is_not_done_and_those_after_it_go_to_the_owner(kernel):
    goal, first = kernel.add_goal("a")
    second, third = (kernel.add_todo(goal, title, after=[first]) for title in "bc")
    kernel.add_todo(goal, "d", after=[third], priority=1)

    kernel.as_owner(todos.drop_todo, first)
    assert kernel.next(goal).reason == "dependency"
    assert f"{second}, {third} can't start: {first} was dropped" in kernel.next(goal).detail

    kernel.as_owner(todos.drop_todo, second)
    assert kernel.next(goal).detail.startswith(f"{third} can't start")
    assert (kernel.attention(), kernel.events("attention.raised")) == ([f"dropped:{first}"], 1)

    kernel.as_owner(todos.edit_todo, third, after=[])
    assert (kernel.attention(), kernel.next(goal).todo.id) == ([], third)


def test_a_todo_sent_back_behind_a_dropped_one_goes_to_the_owner(kernel):
    goal, first = kernel.add_goal("a", checks=("make",))
    second, last = kernel.add_todo(goal, "b", after=[first]), kernel.add_todo(goal, "c")
    kernel.finish(kernel.take(goal), "one")
    kernel.finish(kernel.take(goal), "two")
    kernel.as_owner(todos.reopen_todo, first)
    kernel.as_owner(todos.drop_todo, first)
    kernel.as_owner(todos.drop_todo, last)

    kernel.judge(kernel.take(goal), "two")

    assert (kernel.todo(second).waits, kernel.attention()) == ("dependency", [f"dropped:{first}"])


def test_a_gate_blocks_only_what_it_names_or_else_the_whole_goal(kernel):
    goal, first, second = kernel.add_goal("a", "b", manual=True)

    kernel.as_owner(gates.open_gate, goal, "this one?", [first])
    claim = kernel.as_owner(leases.claim, goal)
    assert claim.todo.id == second

    kernel.add_todo(goal, "c")
    whole = kernel.as_owner(gates.open_gate, goal, "go on at all?")
    assert kernel.next(goal).reason == "gate"
    assert (
        f"gate answer {whole.id}"
        in refusal(kernel.as_owner, finishing.finish_todo, second, claim.lease).message
    )


def test_only_the_owner_answers_once_and_no_time_does_and_other_todos_go_on(kernel):
    goal, asking, other = kernel.add_goal("a", "b")
    turn = kernel.take(goal)
    gate = kernel.write(planning.ask_owner, turn.id, "May I drop the table?").id
    kernel.end(turn)
    kernel.finish(kernel.take(goal))
    assert kernel.todo(other).state == "done"

    for actor in (AGENT, SERVICE, STEWARD, Actor("worker", "owner"), Actor("member", "owner")):
        assert refusal(kernel.write, gates.answer_gate, actor, gate, "yes").code == "forbidden"
    kernel.as_owner(notes.add_note, goal, f"{gate}: yes")
    for _ in range(8):
        kernel.clock.advance(3600)
        assert kernel.advance(goal).wait.reason == "gate"
    assert kernel.events("attention.raised") == 1

    kernel.as_owner(gates.answer_gate, gate, "No, rename it")
    assert refusal(kernel.as_owner, gates.answer_gate, gate, "yes").code == "gate_answered"
    assert kernel.take(goal).todo == asking
    assert "No, rename it" in kernel.read(brief.work_brief, asking)


def test_a_gate_is_withdrawn_with_the_last_todo_that_it_blocks(kernel):
    goal, first, second = kernel.add_goal("a", "b")
    gate = kernel.as_owner(gates.open_gate, goal, "which?", [first, second]).id

    kernel.as_owner(todos.drop_todo, first)
    assert kernel.attention() == [f"gate:{gate}"]
    kernel.as_owner(todos.drop_todo, second)
    assert (kernel.attention(), kernel.read(gates.list_gates).total) == ([], 0)


def test_an_idle_goal_starts_no_turn_and_writes_nothing_until_a_todo_is_ready(kernel):
    goal, todo = kernel.add_goal("a")
    kernel.as_owner(gates.open_gate, goal, "which?", [todo])
    before = kernel.read(last_event)

    for _ in range(100):
        kernel.clock.advance(60)
        assert kernel.advance(goal).turn is None

    assert (kernel.read(last_event), kernel.goal(goal).spent.turns) == (before, 0)
    ready = kernel.add_todo(goal, "b")
    assert kernel.take(goal).todo == ready


def test_the_reason_is_the_first_that_applies_and_names_what_would_end_the_wait(kernel):
    goal, parked, claimed, gated, dropped = kernel.add_goal(*"abcd")
    stranded = kernel.add_todo(goal, "e", after=[dropped])
    turn = kernel.take(goal)
    kernel.write(planning.wait, turn.id, None, "test -e ready")
    kernel.end(turn)
    kernel.as_owner(leases.claim, goal, name="a script")
    kernel.as_owner(todos.drop_todo, dropped)
    kernel.as_owner(gates.open_gate, goal, "which?", [gated])
    kernel.edit_goal(goal, budget=Budget(turns=1))
    kernel.as_owner(goals.pause_goal, goal)

    def resume():
        kernel.as_owner(goals.resume_goal, goal)  # which would lift an earlier limit
        kernel.write(budgets.hit_usage_limit, Agent(), kernel.clock.now + 10)

    for reason, named, mend in [
        ("paused", f"goal resume {goal}", resume),
        ("budget", "--max-turns", lambda: kernel.edit_goal(goal, budget=Budget())),
        ("usage_limit", "until", lambda: kernel.clock.advance(10)),
        ("gate", "gate answer", lambda: kernel.as_owner(todos.drop_todo, gated)),
        ("claimed", "a script until", lambda: kernel.as_owner(todos.drop_todo, claimed)),
        ("monitor", "test -e ready", lambda: kernel.as_owner(todos.drop_todo, parked)),
        ("dependency", "was dropped", lambda: kernel.as_owner(todos.drop_todo, stranded)),
        ("empty", "todo add", lambda: kernel.as_owner(goals.cancel_goal, goal)),
        ("cancelled", "another round", lambda: None),
    ]:
        decided = kernel.next(goal)
        assert (decided.todo, decided.reason) == (None, reason)
        assert named in decided.detail
        mend()


def test_the_runner_and_the_decision_agree_when_only_free_checks_are_left(kernel):
    goal, _, last = kernel.add_goal("a", "b", checks=("make",), budget=Budget(turns=1))
    kernel.finish(kernel.take(goal))
    kernel.as_owner(todos.drop_todo, last)
    gate = kernel.as_owner(gates.open_gate, goal, "ship it?").id

    assert kernel.advance(goal).wait.reason == kernel.next(goal).reason == "gate"

    kernel.as_owner(gates.answer_gate, gate, "yes")
    kernel.judge(kernel.take(goal))
    assert kernel.goal(goal).outcome == "verified"


def park(kernel, goal, until=None, command=None):
    turn = kernel.take(goal)
    kernel.write(planning.wait, turn.id, until, command)
    kernel.end(turn)


def test_a_todo_that_waits_for_a_time_wakes_then_and_once(kernel):
    goal, todo = kernel.add_goal("a")
    due = kernel.clock.now + 600
    park(kernel, goal, until=due)

    kernel.clock.now = due - 1
    assert kernel.advance(goal).wait.until == due
    kernel.clock.now = due
    assert kernel.advance(goal).turn.todo == todo
    assert kernel.events("todo.woken") == 1


def test_a_command_is_tried_with_growing_gaps_and_wakes_its_todo_once(kernel):
    goal, todo = kernel.add_goal("a")
    park(kernel, goal, command="test -e ready")
    gaps = []

    for _ in range(14):
        (probe,) = kernel.advance(goal).probes
        assert kernel.advance(goal).probes == ()
        kernel.write(monitors.report, probe, False, "not yet")
        gaps.append(kernel.next(goal).until - kernel.clock.now)
        kernel.clock.advance(gaps[-1])
    (probe,) = kernel.advance(goal).probes
    for _ in range(2):
        kernel.write(monitors.report, probe, True, "there")

    assert gaps == sorted(gaps)
    assert (gaps[0], gaps[-1]) == (1, 600)
    assert (kernel.events("todo.woken"), kernel.goal(goal).spent.turns) == (1, 1)
    assert "`test -e ready` succeeded" in kernel.read(brief.work_brief, todo)


def test_a_command_that_has_failed_for_a_day_becomes_a_question(kernel):
    goal, _ = kernel.add_goal("a")
    park(kernel, goal, command="test -e ready")
    kernel.clock.advance(86400)

    kernel.write(monitors.report, *kernel.advance(goal).probes, False, "not yet")

    assert (kernel.next(goal).reason, kernel.next(goal).until) == ("gate", None)


def test_a_wait_whose_turn_is_still_ending_sets_no_timer_in_the_past(kernel):
    goal, _ = kernel.add_goal("a", workers=2)
    kernel.write(planning.wait, kernel.take(goal).id, None, "test -e ready")

    step = kernel.advance(goal)

    assert (step.probes, step.wait.until) == ((), None)


def test_an_options_number_stands_for_it_unless_it_is_an_option_itself(kernel):
    (goal,) = kernel.add_goal()

    for typed, meant in [(" 2", "4"), ("1", "1"), ("3", "1"), ("7", "7")]:
        gate = kernel.as_owner(gates.open_gate, goal, "how many?", options=["8", "4", "1"]).id
        assert kernel.as_owner(gates.answer_gate, gate, typed).answer == meant


def test_linking_at_either_end_of_a_long_chain_does_not_walk_it(kernel, monkeypatch):
    goal, loose = kernel.add_goal("loose")
    chain = [Draft(line, "step", str(line), after=(str(line - 1),) * (line > 0)) for line in range(200)]
    added = kernel.as_owner(batches.import_todos, goal, chain)
    asked, rows = [], Transaction.rows
    monkeypatch.setattr(Transaction, "rows", lambda *arguments: asked.append(1) or rows(*arguments))

    kernel.as_owner(todos.edit_todo, added.first, after=[loose])
    tail = kernel.add_todo(goal, "tail", after=[added.last])

    assert len(asked) < 50
    assert (
        f"{loose} → {tail} → {added.last} → "
        in refusal(kernel.as_owner, todos.edit_todo, loose, after=[tail]).message
    )
