"""The rule that keeps a try, in a seeded simulation; and briefs and reports as a goal's history grows."""

from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial

from benchmarks.harness import Row, amount, at_most, longwatch, median, scratch_home, time_call
from longwatch.core.base.goal_parts import Measure
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Goal, Todo, TurnKind
from longwatch.core.base.values import Budget
from longwatch.core.goals import notes
from longwatch.core.goals.brief import work_brief
from longwatch.core.goals.report.facts import gather
from longwatch.core.goals.report.markdown import as_markdown
from longwatch.core.goals.review.brief import review_brief
from longwatch.core.measures import tries
from longwatch.core.turns import turns
from longwatch.home import Home
from longwatch.store.database import Store, backend_at
from longwatch.store.transaction import Transaction
from tests.core.measures.test_noise import TRIES, drifting, normal, outliers, simulate
from tests.support.kernel import CHECK, Kernel
from tests.support.stores import Clock

GOALS, ROUNDS, SHORT, LONG = 2000, 200, 10, 10_000
ENOUGH = Budget(turns=10 * LONG, tokens=10**12, seconds=10**8)
MACHINES = {
    "5% noise": normal,
    "5% noise, and 1% faster at each measurement": drifting(-0.01),
    "3% noise, and one in ten three times as slow": outliers,
}


def noise() -> Iterator[Row]:
    for name, machine in MACHINES.items():
        (useless, cost), (gains, dearer) = (simulate(machine, gain, goals=GOALS) for gain in (0, 15))
        yield at_most(f"{name}: useless tries kept, of {GOALS * TRIES:,}", 100 * useless, 5, unit="%")
        yield Row(f"{name}: gains of 15% kept", amount(100 * gains, "%"), "", "at least 90 %", gains >= 0.9)
        yield at_most(f"{name}: a useless try costs", cost, 8, unit="measurements")
        yield at_most(f"{name}: a gain costs", dearer, 8, unit="measurements")
    yield at_most("no noise: a try costs", simulate(lambda _: float, 15)[1], 2, unit="measurements")


def todos(kernel: Kernel, count: int) -> str:
    """Each todo has a refused finish and then an accepted one, and leaves a note."""
    goal, *_ = kernel.add_goal(budget=ENOUGH, checks=(CHECK,))
    for number in range(count // 2 + 2):
        kernel.add_todo(goal, f"Step {number}", checks=[f"test step {number}"])
    for number in range(count // 2):
        kernel.finish(kernel.take(goal), f"broken {number}")
        turn = kernel.take(goal)
        kernel.as_owner(notes.add_note, turn.todo, f"What step {number} taught")
        kernel.finish(turn, f"good {number}")
    return goal


def measured(kernel: Kernel, count: int) -> str:
    """One try in five is kept."""

    def add_try(tx: Transaction, number: int) -> None:
        turn = turns.queue_turn(tx, TurnKind.CHECK, goal=goal, todo=todo, started=tx.now)
        outcome, scores = "worse" if number % 5 else "kept", (1e6 - number,)
        tries.record(tx, turn, tries.Finding(outcome=outcome, summary=f"Idea {number}", scores=scores))
        tries.settled(tx, turn.id)
        turns.end_turn(tx, turn.id, turns.Ending())

    goal, todo = kernel.add_goal("Try", budget=ENOUGH, measure=Measure("bench", "minimize"))
    for number in range(count):
        kernel.write(add_try, number)
    return goal


def _times(history: Callable[[Kernel, int], str], count: int) -> dict[str, float]:
    clock = Clock()
    with scratch_home(), closing(Store(backend_at(f"sqlite://{Home.open().database}"), clock)) as store:
        goal = history(Kernel(store, clock), count)
        todo = store.read(lambda tx: tx.first(Todo, "state = 'open'")).id
        works = {
            "a worker's brief": lambda tx: work_brief(tx, todo),
            "a reviewer's brief": lambda tx: review_brief(tx, goal, ""),
            "the report": lambda tx: as_markdown(gather(tx, get(tx, Goal, goal))),
        }
        return {
            **{
                name: median(time_call(partial(store.read, work)) for _ in range(ROUNDS))
                for name, work in works.items()
            },
            "`goal report`, whole": median(longwatch("goal", "report", goal).ms for _ in range(20)),
        }


def run() -> Iterator[Row]:
    yield from noise()
    for what, history in (("turns", todos), ("tries", measured)):
        short, long = _times(history, SHORT), _times(history, LONG)
        for name, time in long.items():
            work = f"{name} after {LONG:,} {what}; {amount(short[name])} after {SHORT}"
            yield at_most(work, time, 1.5 * short[name])
