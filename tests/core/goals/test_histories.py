"""Random histories of one goal, against a plain model of what each rule promises."""

import os
import sys
from contextlib import suppress
from dataclasses import dataclass, field

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from longwatch.core.base import attention
from longwatch.core.base.goal_parts import ChangedFile, Files
from longwatch.core.base.model import GoalState
from longwatch.core.base.values import Budget
from longwatch.core.dispatch import runners
from longwatch.core.goals import brief, control, finishing, gates, goals, leases, monitors, planning, todos
from longwatch.core.goals.planning import Step
from longwatch.core.imports import batches
from longwatch.core.imports.drafts import Draft
from longwatch.core.turns import spending, turns
from longwatch.errors import Conflict, LongwatchError
from tests.support.kernel import CHECK, Kernel

PICK = st.integers(0, 11)
SNAPSHOTS = st.sampled_from(["good 1", "good 2", "broken 1", "broken 2"])
ERRORS = st.sampled_from([None, "interrupted", "usage_limit", "rate_limit", "host_crashed", "not_logged_in"])
EDITED_TEST = Files(1, *[(ChangedFile("test_a.py", "modified"),)] * 2)


def pick(number, choices):
    choices = list(choices)
    return choices[number % len(choices)] if choices else None


@dataclass
class Item:
    """What the model knows of a todo. It stores nothing that can be worked out."""

    priority: int = 100
    checks: tuple = ()
    needs: set = field(default_factory=set)
    ended: str | None = None
    lease: tuple | None = None  # an outside worker's token, and when it expires


class Machine(RuleBasedStateMachine):
    def __init__(self, store, clock):
        super().__init__()
        self.k, self.clock = Kernel(store, clock), clock
        self.items, self.gates, self.running, self.tokens = {}, {}, {}, []
        self.turns = self.spent_tokens = 0
        self.stopped, self.accepted, self.hollow = set(), set(), False
        self.id = None

    @initialize(
        kind=st.sampled_from([{}, {}, {"workers": 2}, {"manual": True}]),
        checks=st.sampled_from([(CHECK,), ()]),
        budget=st.sampled_from([50, 3]),
        start=SNAPSHOTS,
        steps=st.integers(0, 4),
    )
    def begin(self, kind, checks, budget, start, steps):
        self.clock.advance(86400)  # past the usage limits of earlier histories
        (self.id,) = self.k.add_goal(
            checks=checks, budget=Budget(budget, 1000), dir=f"/{os.urandom(8).hex()}", **kind
        )
        self.start, self.hollow = start, bool(checks) and start.startswith("good")
        for _ in range(steps):
            self.items[self.k.add_todo(self.id, "step")] = Item()
        self.dispatch()

    def teardown(self):
        if self.id and sys.exception() is None:
            self.finish_the_job()
        self.k.write(runners.retire, self.k.runner)

    # What the model works out

    @property
    def goal(self):
        return self.k.goal(self.id)

    def live(self):
        return self.id and not self.goal.ended

    def unfinished(self):
        return [id for id, item in self.items.items() if not item.ended]

    def state(self, id):
        item = self.items[id]
        held = (item.lease and item.lease[1] > self.clock.now) or id in self.running.values()
        return item.ended or ("claimed" if held else "open")

    def parked(self):
        return self.k.read(lambda tx: tx.column("SELECT id FROM monitors WHERE goal = ?", self.id))

    def waits(self, id, parked):
        if self.items[id].ended:
            return None
        if any(id in named for named in self.gates.values()):
            return "gate"
        if id in parked:
            return "monitor"
        return "dependency" if any(self.items[n].ended != "done" for n in self.items[id].needs) else None

    def first_ready(self):
        parked = self.parked()
        ready = [id for id in self.items if self.state(id) == "open" and not self.waits(id, parked)]
        return min(ready, key=lambda id: (self.items[id].priority, int(id[1:])), default=None)

    def reaches(self, start, target):
        return start == target or any(self.reaches(need, target) for need in self.items[start].needs)

    def end(self, id, how):
        self.items[id].ended, self.items[id].lease = how, None
        self.running = {turn: None if todo == id else todo for turn, todo in self.running.items()}
        self.gates = {g: ids for g, ids in self.gates.items() if not ids or set(ids) & set(self.unfinished())}

    def learn(self, may_reopen=False):
        """Take in what the service did by itself, if it had the right to."""
        idle = not self.unfinished()
        for todo in self.k.read(todos.list_todos, self.id, limit=None).items:
            if todo.id not in self.items:
                assert idle, "the service added a todo while there was work"
                self.items[todo.id] = Item()
            elif self.items[todo.id].ended == "done" and not todo.ended and may_reopen:
                self.items[todo.id].ended = None
        for gate in self.k.read(gates.list_gates, self.id, limit=None).items:
            named = "SELECT todo FROM gated_todos WHERE gate = ?"
            self.gates.setdefault(gate.id, self.k.read(lambda tx, g: tx.column(named, g), gate.id))  # noqa: B023

    # The owner

    @precondition(live)
    @rule(
        after=st.lists(PICK, max_size=2),
        priority=st.sampled_from([100, 1]),
        check=st.booleans(),
        bulk=st.booleans(),
    )
    def add_todo(self, after, priority, check, bulk):
        needs, checks = {pick(n, self.items) for n in after} - {None}, ("make",) if check else ()
        if bulk:
            draft = Draft(1, "step", None, checks, tuple(needs), priority)
            id = self.k.as_owner(batches.import_todos, self.id, [draft]).first
        else:
            id = self.k.add_todo(self.id, "step", after=sorted(needs), priority=priority, checks=checks)
        self.items[id] = Item(priority, checks, needs)

    @precondition(lambda self: self.live() and self.unfinished())
    @rule(which=PICK, after=st.lists(PICK, max_size=2))
    def link(self, which, after):
        id, needs = pick(which, self.unfinished()), {pick(n, self.items) for n in after}
        cycle = any(self.reaches(need, id) for need in needs)
        try:
            self.k.as_owner(todos.edit_todo, id, after=sorted(needs))
        except Conflict as error:
            assert (cycle, error.code) == (True, "cycle")
        else:
            assert not cycle
            self.items[id].needs = needs

    @precondition(lambda self: self.live() and self.items)
    @rule(which=PICK)
    def drop_or_reopen(self, which):
        id = pick(which, self.items)
        at_work = {turn.id for turn in self.k.read(turns.running_turns, self.id) if turn.todo == id}
        if not self.items[id].ended:
            self.k.as_owner(todos.drop_todo, id)
            self.stopped |= at_work
            self.end(id, "dropped")
        elif not at_work:
            self.k.as_owner(todos.reopen_todo, id)
            self.items[id].ended = None

    @precondition(live)
    @rule(named=st.lists(PICK, max_size=2))
    def ask(self, named):
        ids = sorted({pick(n, self.unfinished()) for n in named} - {None})
        self.gates[self.k.as_owner(gates.open_gate, self.id, "which?", ids).id] = ids

    @precondition(lambda self: self.live() and self.gates)
    @rule(which=PICK)
    def answer(self, which):
        gate = pick(which, self.gates)
        self.k.as_owner(gates.answer_gate, gate, "that")
        del self.gates[gate]

    @precondition(live)
    @rule(what=st.sampled_from(["resume", "pause", "raise", "stop", "crash"]))
    def intervene(self, what):
        if what == "pause":
            self.k.as_owner(goals.pause_goal, self.id)
            self.stopped |= self.running.keys()
        elif what == "stop" and self.running:
            self.k.as_owner(control.stop, next(iter(self.running)))
            self.stopped |= self.running.keys()
        elif what == "crash":
            self.k.write(runners.retire, self.k.runner)
            self.k.runner, self.running = self.k.new_runner(), {}
        else:
            self.k.as_owner(goals.raise_budget if what == "raise" else goals.resume_goal, self.id)

    @precondition(live)
    @rule(seconds=st.sampled_from([1, 100, 90_000]), passed=st.booleans())
    def time_passes(self, seconds, passed):
        self.clock.advance(min(seconds, 100) if self.running else seconds)
        for probe in self.dispatch().probes:
            self.k.write(monitors.report, probe, passed, "")
        self.learn()

    @precondition(lambda self: not self.live())
    @rule()
    def an_ended_goal_takes_no_work(self):
        assert self.k.advance(self.id).turn is None
        assert self.k.as_owner(leases.claim, self.id).reason == "done"

    # Outside workers

    @precondition(live)
    @rule()
    def claim(self):
        expected = None if self.held() else self.first_ready()
        claim = self.k.as_owner(leases.claim, self.id, 100)
        assert (claim.todo and claim.todo.id) == expected or claim.reason in ("budget", "usage_limit")
        if claim.todo:
            self.items[claim.todo.id].lease = (claim.lease, self.clock.now + 100)
            self.tokens.append((claim.todo.id, claim.lease))

    @precondition(lambda self: self.live() and self.tokens)
    @rule(which=PICK, action=st.sampled_from(["done", "done", "renew", "release"]), snapshot=SNAPSHOTS)
    def use_token(self, which, action, snapshot):
        id, token = pick(which, reversed(self.tokens))
        item = self.items[id]
        allowed = bool(item.lease and item.lease[0] == token and item.lease[1] > self.clock.now)
        operation, more = {"renew": leases.renew, "release": leases.release}.get(action), ()
        if action == "done":
            checks = item.checks + (self.goal.checks if self.unfinished() == [id] else ())
            self.k.check(self.id, snapshot, checks, id)
            allowed &= not ((checks and "broken" in snapshot) or self.held() or self.waits(id, self.parked()))
            operation, more = finishing.finish_todo, (None, snapshot)
        try:
            self.k.as_owner(operation, id, token, *more)
        except Conflict:
            assert not allowed
            return
        assert allowed
        item.lease = (token, self.clock.now + 100) if action == "renew" else None
        if action == "done":
            self.end(id, "done")

    def held(self):
        return self.goal.state is GoalState.PAUSED or [] in self.gates.values()

    # The runner and its agents

    @precondition(live)
    @rule()
    def look(self):
        self.dispatch()

    def dispatch(self):
        before, held = self.goal, self.held()
        step = self.k.advance(self.id)
        self.learn()
        if step.turn:
            assert not held
            assert not before.manual
            if step.turn.todo:
                assert step.turn.todo == self.first_ready()
            if step.turn.kind != "check":
                assert self.spent_tokens < before.budget.tokens
            if step.turn.todo:
                assert self.turns < before.budget.turns
                self.turns += 1
            self.running[step.turn.id] = step.turn.todo
            if before.start is None:
                self.k.record_start(step.turn, self.start)
                del self.running[step.turn.id]
                return self.dispatch()
        elif step.wait and step.idle:
            self.nothing_hangs(step.wait, bool(step.probes))
        if step.wait and step.wait.until is not None:
            assert step.wait.until > self.clock.now, "the runner would spin"
        return step

    def nothing_hangs(self, wait, probing):
        assert wait.reason == self.k.next(self.id).reason, "`run` would wait for ever"
        told = any(item.goal == self.id for item in self.k.read(attention.list_attention, None).items)
        pause = self.goal.pause
        assert wait.until or probing or told or (pause and pause.code == "paused"), wait

    def working(self):
        return self.live() and self.running

    def turn(self, which):
        return pick(which, self.k.read(turns.running_turns, self.id))

    @precondition(working)
    @rule(which=PICK, tool=st.sampled_from(["add", "drop", "ask", "sleep", "watch", "spend"]), other=PICK)
    def use_tool(self, which, tool, other):
        turn, target = self.turn(which), pick(other, self.items)
        if tool == "spend" and turn.kind != "check":
            self.k.write(spending.charge, turn.id, 400)
            self.spent_tokens += 400
        if turn.todo is None or tool == "spend":
            return
        with suppress(LongwatchError):  # a refusal must leave no trace, which the invariants see
            if tool == "add":
                step = Step(f"step {len(self.items)}", after=(target,))
                self.items[self.k.write(planning.plan, turn.id, [step])[0][0].id] = Item(needs={target})
            elif tool == "drop":
                self.k.write(planning.plan, turn.id, [Step(id=target, drop=True)])
                assert not self.items[target].checks
                self.hollow |= self.k.todo(target).author == "owner"
                self.end(target, "dropped")
            elif tool == "ask":
                self.gates[self.k.write(planning.ask_owner, turn.id, "which?").id] = [turn.todo]
            else:
                waiting = (self.clock.now + 90, None) if tool == "sleep" else (None, "test -e ready")
                self.k.write(planning.wait, turn.id, *waiting)
            assert turn.id not in self.stopped

    @precondition(working)
    @rule(which=PICK, error=ERRORS)
    def turn_gives_up(self, which, error):
        turn = self.turn(which)
        error = "interrupted" if turn.kind == "check" else error
        self.k.end(turn, error)
        if turn.todo and turn.id not in self.stopped:
            self.turns -= error == "rate_limit"  # an outage costs no turn
        self.stopped |= self.running.keys() if self.goal.pause else set()
        del self.running[turn.id]
        self.learn()
        self.dispatch()

    @precondition(working)
    @rule(which=PICK, snapshot=SNAPSHOTS, accept=st.booleans(), edit_test=st.booleans())
    def turn_finishes(self, which, snapshot, accept, edit_test):
        turn = self.turn(which)
        todo, counts = self.running.pop(turn.id), turn.id not in self.stopped
        if turn.todo:
            checks = todo and self.items[todo].checks + (
                self.goal.checks if self.unfinished() == [todo] else ()
            )
            done = (
                todo
                and counts
                and not (checks and "broken" in snapshot)
                and not self.waits(todo, self.parked())
            )
            self.k.finish(turn, snapshot, EDITED_TEST if edit_test else Files())
            if done:
                self.end(todo, "done")
        else:
            self.k.judge(turn, snapshot, accept)
            if counts and accept and turn.kind == "review":
                self.accepted.add(snapshot)
        refused = not accept and turn.kind == "review"
        self.learn(may_reopen=turn.todo is None and (refused or not self.unfinished()))
        if counts and turn.kind == "check" and self.live() and not self.held():
            assert self.unfinished() or self.goal.closing.doubts, "a free turn would run again and again"
        if self.live():
            self.dispatch()

    def finish_the_job(self):
        """From any state, an owner who does as status says and an agent who does the work end the goal."""
        for _ in range(500):
            if self.goal.ended or self.goal.manual:
                return
            if self.running:
                self.turn_finishes(0, "good 3", accept=True, edit_test=False)
            elif (wait := self.dispatch().wait) is None:
                continue
            elif wait.reason == "gate":
                self.answer(0)
            elif wait.reason == "dependency":
                self.drop_or_reopen(
                    list(self.items).index(wait.detail.split("todo reopen ")[1].split("`")[0])
                )
            elif wait.until:
                self.time_passes(90_000, passed=True)
            else:
                self.intervene("raise" if wait.reason == "budget" else "resume")
            self.nothing_is_done_unchecked()
        raise AssertionError(f"the goal never ends: {self.k.next(self.id)}")

    # What always holds

    @invariant()
    def todos_are_as_the_model_says(self):
        def look(tx):
            stored = dict(tx.rows("SELECT state, COUNT(*) FROM todos WHERE goal = ? GROUP BY state", self.id))
            leased = tx.value("SELECT COUNT(*) FROM leases WHERE goal = ?", self.id)
            shown = [todos.list_todos(tx, self.id, state, None) for state in todos.TodoState]
            for id in self.unfinished()[:1]:
                assert id in brief.work_brief(tx, id)
            return stored, leased, shown

        (stored, leased, shown), goal, parked = self.k.read(look), self.goal, self.parked()
        assert goal.todos == type(goal.todos)(**stored)
        assert leased == goal.todos.claimed
        assert [page.total for page in shown] == [len(page.items) for page in shown]
        assert {todo.id: (todo.state, todo.waits) for page in shown for todo in page.items} == {
            id: (self.state(id), self.waits(id, parked)) for id in self.items
        }
        assert (goal.spent.turns, goal.spent.tokens) == (self.turns, self.spent_tokens)

    @invariant()
    def each_cause_is_one_item_for_the_owner(self):
        items = [item for item in self.k.read(attention.list_attention, None).items if item.goal == self.id]
        needed = {need for id in self.unfinished() for need in self.items[id].needs}
        expected = {id for id in needed if self.items[id].ended == "dropped"} | self.gates.keys()
        assert sorted(item.subject for item in items if item.subject != self.id) == sorted(expected)

    @invariant()
    def nothing_is_done_unchecked(self):
        goal = self.goal
        if goal.state is not GoalState.DONE:
            return
        final = goal.closing.snapshot
        assert not self.unfinished()
        assert not self.gates
        if goal.checks or goal.outcome == "verified":
            assert goal.outcome == "verified"
            assert final.startswith("good")
            assert goal.checks or any(item.checks and item.ended == "done" for item in self.items.values())
        if not goal.manual and (self.hollow or goal.files.tests or goal.outcome == "reviewed"):
            assert final in self.accepted


def test_no_history_breaks_a_rule_or_leaves_a_goal_stuck(store, clock):
    examples = settings().max_examples // (5 if store.backend.shared else 1)

    run_state_machine_as_test(
        lambda: Machine(store, clock), settings=settings(max_examples=examples, stateful_step_count=40)
    )
