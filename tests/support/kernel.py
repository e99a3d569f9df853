"""Works goals through the core alone, standing in for a runner, its agent and its checks."""

import pytest

from longwatch.core.base import attention
from longwatch.core.base.actors import OWNER
from longwatch.core.base.goal_parts import ChangedFile, Files, Review, Start
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Goal, GoalSpec, Todo, TurnKind
from longwatch.core.base.values import Problem
from longwatch.core.dispatch import dispatch, runners
from longwatch.core.goals import attempts, decision, evidence, finishing, goals, spans, todos
from longwatch.core.goals.attempts import Checked, Finished, Reviewed, Started, Unfinished
from longwatch.core.goals.evidence import CheckResult
from longwatch.core.goals.final import passes
from longwatch.core.goals.final.checks import final_checks, in_order
from longwatch.core.goals.review import baselines
from longwatch.core.turns.turns import Ending
from longwatch.errors import LongwatchError

CHECK = "pytest -q"
EDITED = Files(1, (ChangedFile("app.py", "modified"),))


def refusal(call, *args, **kwargs):
    """The error that the call must raise."""
    with pytest.raises(LongwatchError) as raised:
        call(*args, **kwargs)
    return raised.value


def _result(command, snapshot):
    passed = snapshot.startswith("good")
    return CheckResult(command, passed, int(not passed), "1 passed" if passed else "1 failed", 0.1)


class Kernel:
    """A snapshot is just a name. Every check passes on those that start with "good", and on no other."""

    def __init__(self, store, clock):
        self.store, self.clock = store, clock
        self.read, self.write = store.read, store.write
        self.runner = self.new_runner()
        self._folders = 0

    def new_runner(self, machine="here"):
        return self.write(runners.register, machine, 1, 0.0, True, ["codex"], 30).id

    def as_owner(self, operation, *args, **kwargs):
        return self.write(operation, OWNER, *args, **kwargs)

    def add_goal(self, *titles, **spec):
        """Gives the goal's id, and then each todo's."""
        self._folders += 1
        spec = {"objective": "fix it", "dir": f"/project{self._folders}", "machine": "here", **spec}
        id = self.as_owner(goals.add_goal, GoalSpec(**spec)).id
        return id, *(self.add_todo(id, title) for title in titles)

    def add_todo(self, goal, title, **options):
        return self.as_owner(todos.add_todo, goal, title, **options).id

    def edit_goal(self, id, **changes):
        return self.as_owner(goals.edit_goal, id, **changes)

    def goal(self, id):
        return self.read(get, Goal, id)

    def todo(self, id):
        return self.read(get, Todo, id)

    def next(self, goal):
        return self.read(decision.next_todo, goal)

    def attention(self):
        return [item.id for item in self.read(attention.list_attention).items]

    def events(self, kind):
        return self.read(lambda tx: tx.value("SELECT COUNT(*) FROM events WHERE kind = ?", kind))

    def advance(self, goal):
        return self.write(dispatch.advance_goal, self.runner, goal)

    def take(self, goal, start="broken"):
        """The next turn, once the start is recorded and any pause between retries is over."""
        step = self.advance(goal)
        if step.turn and self.goal(goal).start is None:
            self.record_start(step.turn, start)
            step = self.advance(goal)
        if step.wait and step.wait.reason == "monitor":
            self.clock.now = step.wait.until
            step = self.advance(goal)
        assert step.turn, step.wait
        return step.turn

    def record_start(self, turn, snapshot):
        if self.goal(turn.goal).worktree:
            self.write(attempts.place_goal, turn.id, f"/worktrees/{turn.goal}", "branch")
        self.end(turn, attempt=Started(Start(snapshot, checks_passed=snapshot.startswith("good"))))

    def check(self, goal, snapshot, checks, todo=None):
        """Run these checks with any repeats, and give the failure."""
        row, failure = self.goal(goal), None
        for command in checks:
            if row.start and not self.read(baselines.find, row, command):
                self.write(baselines.keep, row, command, [_result(command, row.start.snapshot)])
            found = self.write(evidence.record, goal, todo, None, snapshot, _result(command, snapshot))
            failure = None if found.passed else evidence.describe_failure(found)
        last = todo and self.todo(todo)
        final = self.read(final_checks, row, last)
        if final and not failure and set(final) <= set(checks):
            self.write(passes.record, row, snapshot, self.read(in_order, row, final, last), last)
        return failure

    def end(self, turn, error=None, resets=None, attempt=None):
        ending = Ending(error=error and Problem(error, f"it ended with {error}"), resets=resets)
        self.write(attempts.end_goal_turn, turn.id, ending, attempt)

    def leave(self, turn, snapshot, **seen):
        """End a turn that left the files like this. With a `summary`, its finish was accepted."""
        folder = self.goal(turn.goal).folder
        earlier = self.read(spans.list_spans, turn.goal, folder)
        first = earlier[-1].last if earlier else self.goal(turn.goal).start.snapshot
        self.write(spans.record_span, turn.goal, turn.id, folder, first, snapshot)
        self.end(turn, attempt=(Finished if "summary" in seen else Unfinished)(snapshot=snapshot, **seen))

    def finish(self, turn, snapshot="good", files=EDITED):
        """The agent claims that its todo is done."""
        required = self.read(finishing.required_checks, self.goal(turn.goal), self.todo(turn.todo))
        failure = self.check(turn.goal, snapshot, required, turn.todo)
        self.leave(turn, snapshot, files=files, **({"failure": failure} if failure else {"summary": "ok"}))

    def judge(self, turn, snapshot="good", accepted=None):
        """A closing turn: the goal's checks, and in a review a verdict if they pass."""
        goal = self.goal(turn.goal)
        failure = self.check(goal.id, snapshot, self.read(final_checks, goal))
        reviewing = not failure and turn.kind is TurnKind.REVIEW
        seen = {"snapshot": snapshot, "files": goal.files}
        if reviewing and accepted is not None:
            self.end(turn, attempt=Reviewed(review=Review(accepted, "it is hollow", turn=turn.id), **seen))
        else:
            self.end(turn, attempt=Checked(**seen))


@pytest.fixture
def kernel(store, clock):
    return Kernel(store, clock)
