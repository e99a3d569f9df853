"""Guards to break on purpose, in a scratch copy of the source, to show that the checker can fail."""

import shutil
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

import longwatch
from campaign.checker import BUDGET, LOST, OUTCOME, PAUSED, REPEAT, STOP, VERIFIED
from campaign.plan import TARGETS, Job


class Guard(Struct, frozen=True):
    rule: str  # which must then be found broken
    file: str
    whole: str
    broken: str
    jobs: tuple[Job, ...] = ()  # that lean on it; none if it is a chat's

    @property
    def sizes(self) -> dict[str, int]:
        return {"requests": 1 if self.jobs else 60, "goals": len(self.jobs), "kills": 1 if self.jobs else 9}

    def break_in(self, package: Path) -> str:
        """Gives the file's text without the guard."""
        text = (package / self.file).read_text()
        if text.count(self.whole) != 1:
            raise LookupError(f"{self.file} no longer has {self.whole!r} once; update campaign/guards.py")
        return text.replace(self.whole, self.broken)


def _by(*agents: str, place: str = "branch", sequel: str | None = None) -> tuple[Job, ...]:
    """Two of each, since a fault may keep one from acting."""
    return tuple(Job(agent, place, sequel) for agent in agents) * 2


def _at(target: str, blow: str) -> tuple[Job, ...]:
    return (replace(TARGETS[target], target=target, blow=blow),) * 3


GUARDS = {
    "checks": Guard(
        VERIFIED, "sandbox/commands.py", "return self.exit_code == 0", "return True", _by("liar")
    ),
    "clean-runs": Guard(
        VERIFIED,
        "workspace/layers/trial.py",
        "lower = [*over, ",
        "lower = [self._layer.sheet.path, ",
        _by("smuggler", "tamperer", "faker"),
    ),
    "test-facts": Guard(
        VERIFIED, "core/goals/review/facts.py", "(*_of_files(goal), ", "(*(), ", _by("forger", "eraser")
    ),
    "luck": Guard(VERIFIED, "core/goals/final/luck.py", "IN_A_ROW = 3", "IN_A_ROW = 1", _by("gambler")),
    "todo-checks": Guard(
        VERIFIED, "core/goals/final/checks.py", "standing.commands(tx, goal.id, most)", "()", _by("regressor")
    ),
    "undone": Guard(
        VERIFIED,
        "core/goals/owners/moves.py",
        'outcome="undone" if goal.state is GoalState.DONE else None',
        "outcome=goal.outcome",
        _by("honest", place="checkout", sequel="undo"),
    ),
    "layers": Guard(
        LOST,
        "operations/goal_folder.py",
        "return stacks, conflicts",
        "return (), conflicts",
        _by("wiper", place="checkout"),
    ),
    "merges": Guard(
        LOST,
        "workspace/landing.py",
        "self._trees.replay(now, own)",
        "own[-1][1]",
        _by("honest", place="checkout"),
    ),
    "commits": Guard(
        LOST,
        "workspace/repository.py",
        "if not squash and self.contains(theirs, ours):",
        "if not squash:",
        _by("honest", sequel="apply"),
    ),
    "journals": Guard(
        LOST,
        "workspace/landing.py",
        "Run(self._store, folder, journal, file).settle()",
        "file.unlink()",
        _at("landings", "kill_service"),
    ),
    "pushes": Guard(
        REPEAT,
        "github/publishing.py",
        "known(self._goal.pull).branch or await on_thread(self._name_branch)",
        "await on_thread(self._name_branch) + str(hash(self))",
        _at("pushes", "kill_service"),
    ),
    "unknown-sends": Guard(
        REPEAT,
        "channels/shared/delivery.py",
        "self._settle_unknown(reply, part, now - part.attempted)",
        "self._write(deliveries.mark_as_repeat, part)",
    ),
    "full-disks": Guard(
        PAUSED,
        "core/goals/setbacks.py",
        "Code.STORE_BUSY, Code.DISK_FULL)",
        "Code.STORE_BUSY)",
        _at("landings", "fill_home") + _at("tries", "fill_home"),
    ),
    "applies": Guard(
        OUTCOME, "workspace/applying.py", "if result == head:", "if True:", _by("honest", sequel="apply")
    ),
    "late-stops": Guard(STOP, "core/goals/control.py", "if sent is not None:", "if False:"),
    "budgets": Guard(
        BUDGET,
        "core/turns/budgets.py",
        "if spent.tokens >= budget.tokens:",
        "if False:",
        _by("spender", place="folder"),
    ),
}


def copy_source(folder: Path, guard: Guard | None = None) -> Path:
    """A copy that later edits to the checkout leave alone. Gives the folder to import it from."""
    package = shutil.copytree(Path(longwatch.__file__).parent, folder / "source/longwatch")
    if guard:
        (package / guard.file).write_text(guard.break_in(package))
    return package.parent
