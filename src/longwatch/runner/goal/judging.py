"""Everything that stands between a worker's claim of "done" and its acceptance."""

from msgspec import Struct
from msgspec.structs import replace

from longwatch.core.base.lookup import get, known
from longwatch.core.base.model import Goal, Todo
from longwatch.core.goals import evidence, finishing, outputs
from longwatch.core.goals.final import blame
from longwatch.core.goals.final.checks import describe_failure, listed_checks
from longwatch.core.turns import turns
from longwatch.operations.checking import Checker, Verdict
from longwatch.operations.clean_run import find_cause, run_on_still_files
from longwatch.operations.goal_folder import GoalFolder
from longwatch.operations.verifying.bisecting import trace_failure
from longwatch.operations.verifying.final_run import run_final
from longwatch.operations.verifying.landing_guard import guard_landing
from longwatch.runner.goal.merging import Merger
from longwatch.store.transaction import Transaction
from longwatch.tasks import on_thread
from longwatch.texts import Phrase, joined
from longwatch.workspace.git import listed
from longwatch.workspace.layers.layer import Conflicts
from longwatch.workspace.layers.result import Result

_INSIST = "If the objective really needs them, finish again, and the owner will be asked."


class Ruling(Struct, frozen=True):
    snapshot: str  # the result that it is about
    failure: str | None = None
    ends_turn: bool = False  # the agent can mend it only in a new turn


def conflict_failure(paths: list[bytes]) -> str:
    return Phrase("These changes conflict with the owner's, so they have not landed: {}.", listed(paths))


def blocked_failure(paths: list[bytes]) -> str:
    message = (
        "These must stay folders, since they hold files of the owner's that you can't remove: {}. "
        "Do without that change, or ask the owner to move those files."
    )
    return Phrase(message, listed(paths))


def conversion_note(paths: list[bytes]) -> str:
    message = "It passed until git had stored {}: it converts line endings, and refuses a few names."
    return Phrase(message, listed(paths))


def conflicts_note(conflicts: Conflicts) -> str:
    """A last section for the brief, if an earlier turn's changes could not land."""
    lines = []
    if conflicts.marked:
        lines.append(
            f"Both versions are in {listed(conflicts.marked)}. Resolve the markers; keep both intents."
        )
    if conflicts.lost:
        lines.append(f"These are as the owner has them, so make your change anew: {listed(conflicts.lost)}.")
    if conflicts.blocked:
        lines.append(blocked_failure(conflicts.blocked))
    return "\n".join(["\n\n# The owner changed the same files meanwhile", *lines]) if lines else ""


class Judge:
    """For one turn."""

    def __init__(self, folder: GoalFolder, turn: str, todo: str, merger: Merger | None) -> None:
        self._folder, self._turn, self._todo, self._merger = folder, turn, todo, merger
        self._store = folder.store
        self._last_failure: str | None = None

    def current(self, tx: Transaction) -> tuple[Goal, Todo]:
        turns.live(tx, self._turn)
        return get(tx, Goal, self._folder.goal.id), get(tx, Todo, self._todo)

    async def rule(self, summary: str) -> Ruling:
        folder, merger = self._folder, self._merger
        goal, todo = await self._store.aread(self.current)
        # Git is to read the files, or a final check may ask it which the branch has. It can't see the layer.
        if merger or goal.premerge or (goal.worktree and goal.todos.unfinished == 1):
            await on_thread(folder.land, self._turn, last=False)
        result = await on_thread(folder.result)
        if blocked := list(result.blocked):
            return Ruling(result.snapshot, blocked_failure(blocked))
        if result.conflicts:
            unresolved = set(result.conflicts) <= folder.layer.marked
            advice = " Resolve their markers." if unresolved else " Your next turn will show both versions."
            return Ruling(result.snapshot, conflict_failure(list(result.conflicts)) + advice, not unresolved)
        if breach := folder.breach(result):
            return Ruling(result.snapshot, breach)
        moved = False
        if merger:
            conflict, before = await merger.catch_up(todo.id, summary), result.present
            result = await on_thread(folder.result)
            moved = result.present != before  # and a mounted layer would not show that
            if conflict:
                return Ruling(result.snapshot, conflict, moved)
        verdict = await self._check(goal, todo, result)
        if verdict.failure is None:
            return Ruling(verdict.snapshot)
        checks = await self._store.aread(finishing.required_checks, goal, todo)
        failure, asked = await self._explain(goal, todo, checks, result, verdict)
        self._last_failure = failure
        if known(verdict.failed).flaky:
            asked = (await self._store.aread(self.current))[1].waits == "gate"
        return Ruling(result.snapshot, failure, moved or asked)

    async def _check(self, goal: Goal, todo: Todo, result: Result) -> Verdict:
        """A final check that another todo broke is no fault of this one: that todo is given back next."""
        folder, own = self._folder, finishing.todo_checks(goal, todo)
        checker = Checker(folder.home, self._store, goal, todo.id, self._turn)
        landed = self._merger.landed if self._merger else None
        if goal.todos.unfinished > 1:
            verdict = await run_on_still_files(folder, checker, own, result)
        else:
            verdict = await run_final(folder, checker, result, todo)
            if (failed := verdict.failed) is None or failed.command in own:
                return verdict
            await trace_failure(folder, goal, result, failed, todo, landed)
            if not await self._store.aread(blame.to_give_back, failed):
                return replace(verdict, failure=await self._store.aread(describe_failure, goal, failed))
            ran = await self._store.aread(evidence.all_passed, goal.id, result.snapshot, own)
            verdict = await run_on_still_files(folder, checker, () if ran else own, result)
        guarding = listed_checks(goal)
        if landed and not verdict.failure and tuple(filter(guarding.__contains__, own)) != guarding:
            return await guard_landing(folder, checker, result, landed)
        return verdict

    async def _explain(
        self, goal: Goal, todo: Todo, checks: tuple[str, ...], result: Result, verdict: Verdict
    ) -> tuple[str, bool]:
        """The failure with its cause, and whether the owner has been asked about that."""
        failure, check = known(verdict.failure), known(verdict.failed).command
        if check not in checks:  # it guards the landing
            checks = listed_checks(goal)
        if (cause := await find_cause(self._folder, checks, result, verdict)) is None:
            return failure, False
        advice, asked = None, False
        if cause.ignored and check in (*goal.checks, *goal.always, *todo.checks):
            advice = _INSIST
            if cause.text in (self._last_failure or todo.failure or ""):
                asked = await self._store.awrite(outputs.ask_about, self._turn, check, cause.ignored)
                advice = (
                    "The owner is being asked about them." if asked else "The owner has not agreed to them."
                )
        return joined("\n\n", [failure, cause.text, advice]), asked
