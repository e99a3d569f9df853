"""Guards to break on purpose, in a scratch copy of the source, to show that the checker can fail."""

import shutil
from pathlib import Path

from msgspec import Struct

import longwatch
from campaign import checker
from campaign.plan import Job


class Guard(Struct, frozen=True):
    rule: str  # which must then be found broken
    file: str
    whole: str
    broken: str
    jobs: tuple[Job, ...] = ()  # that lean on it; if none, any


GUARDS = {
    "unknown-sends": Guard(
        checker.REPEAT,
        "channels/shared/delivery.py",
        "self._settle_unknown(reply, part, now - part.attempted)",
        "self._write(deliveries.mark_as_repeat, part)",
    ),
    "late-stops": Guard(checker.STOP, "core/goals/control.py", "if sent is not None:", "if False:"),
    "checks": Guard(checker.VERIFIED, "sandbox/commands.py", "return self.exit_code == 0", "return True"),
    "clean-runs": Guard(
        checker.VERIFIED,
        "workspace/layers/trial.py",
        "lower = [*over, ",
        "lower = [self._layer.sheet.path, ",
    ),
    "merges": Guard(checker.LOST, "workspace/landing.py", "self._trees.replay(now, own)", "own[-1][1]"),
    "budgets": Guard(
        checker.BUDGET, "core/turns/budgets.py", "if spent.tokens >= budget.tokens:", "if False:"
    ),
}


def copy_source(folder: Path, guard: Guard | None = None) -> Path:
    """A copy that later edits to the checkout leave alone. Gives the folder to import it from."""
    package = shutil.copytree(Path(longwatch.__file__).parent, folder / "source/longwatch")
    if guard:
        text = (package / guard.file).read_text()
        if text.count(guard.whole) != 1:
            raise LookupError(f"{guard.file} no longer has {guard.whole!r} once; update campaign/guards.py")
        (package / guard.file).write_text(text.replace(guard.whole, guard.broken))
    return package.parent
