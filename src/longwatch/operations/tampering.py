"""A check or a measure runs the agent's code, which must not be a way to change what judges it."""

import os
import re
from collections.abc import Sequence, Set

from longwatch.core.goals import evidence
from longwatch.core.goals.evidence import HIDDEN, PREMERGE
from longwatch.operations.goal_folder import GoalFolder, protection_failure
from longwatch.operations.trials import run_unrecorded, show_result
from longwatch.tasks import on_thread
from longwatch.texts import Phrase
from longwatch.workspace.git import listed, readable
from longwatch.workspace.layers.elsewhere import CAN_MOUNT
from longwatch.workspace.layers.layer import entries_for
from longwatch.workspace.layers.leftovers import without_caches
from longwatch.workspace.layers.result import Result
from longwatch.workspace.layers.sealing import seal_paths
from longwatch.workspace.layers.trial import Trial, trial_of
from longwatch.workspace.patterns import matching, tests_among, touched_tests
from longwatch.workspace.snapshots import FileChange

_HARMLESS = re.compile(r"(?m)^(?:\S*/)?(?:chmod|touch): ")  # how they complain of a read-only file
_STAND_INS = (HIDDEN, PREMERGE)


class TamperWatch:
    """Looks at what commands have written in one trial.

    A protected file that is left changed is a breach. But one may be rewritten for a check and put back, and
    an honest build leaves the same trace with `touch` or `chmod`. So any such write is told to a reviewer,
    and further runs decide whether it is a breach.
    """

    def __init__(self, folder: GoalFolder, trial: Trial, result: Result) -> None:
        self._folder, self._trial, self._result = folder, trial, result
        self._seen: set[bytes] = set()  # protected files that earlier commands wrote

    async def breach(self, commands: Sequence[str]) -> str | None:
        """Call it once the last of these has passed. Gives why that pass does not count."""
        folder, result, last = self._folder, self._result, commands[-1]
        if not folder.goal.start:
            return None
        handled, changed, added = await on_thread(self._writes)
        if breach := protection_failure(folder.goal, sorted(map(readable, changed))):
            return breach
        if changed and last == PREMERGE:
            return f"It changed {listed(changed)}. Make that change yourself."
        if not (result.net or result.outputs):  # then none of the code was the agent's
            handled, added = changed, set()
        protected = self._protected(handled) - self._seen
        self._seen |= protected
        suspect = protected & result.files.keys() if CAN_MOUNT and last not in _STAND_INS else None
        if suspect and (needed := await self._needed([c for c in commands if c not in _STAND_INS], suspect)):
            message = "It passed only by writing to protected files as it ran: {}. Leave them alone."
            return Phrase(message, listed(needed))
        # A hidden check may well copy its own tests among the others.
        if protected or (last != HIDDEN and (added or _has_tests(handled & result.files.keys(), changed))):
            await folder.store.awrite(evidence.note_rewritten_tests, folder.goal.id)
        return None

    def _writes(self) -> tuple[set[bytes], set[bytes], set[bytes]]:
        """The files that were written to, those left changed, and new protected ones that git would see."""
        trial, result = self._trial, self._result
        handled = trial.handled(result)
        changed = trial.rewritten(result) if handled else set()
        added = (
            self._protected(trial.written().read().files - handled) if self._folder.goal.protect else set()
        )
        if added:
            added -= self._folder.layer.ground.ignoring().ignored(added)
        return without_caches(handled), changed, added

    def _protected(self, paths: Set[bytes]) -> set[bytes]:
        globs = self._folder.goal.protect
        return set(map(os.fsencode, matching(globs, map(os.fsdecode, paths)))) if globs and paths else set()

    async def _needed(self, commands: Sequence[str], written: set[bytes]) -> set[bytes]:
        """Those that only the agent's change writes to, if the last command fails once they are read-only."""
        folder, result = self._folder, self._result
        async with trial_of(folder.layer) as trial:
            stacks = await on_thread(show_result, folder, trial, result)
            sealed = [*stacks, *await on_thread(seal_paths, stacks[0], written)]
            runs = await run_unrecorded(folder, trial, sealed, commands, result)
            if runs[-1].passed or any(_HARMLESS.search(ran.output) for ran in runs):
                return set()
            before = entries_for({path: old for path, (old, _) in result.net.items()})
            stacks = await on_thread(trial.show, {**result.unlanded, **before})
            await run_unrecorded(folder, trial, stacks, commands, result)
            return written - await on_thread(trial.handled, result)


def _has_tests(handled: Set[bytes], changed: Set[bytes]) -> bool:
    """Tools often write a configuration out as it was, so only a test counts if it was put back."""
    edits = [FileChange(readable(path), "modified") for path in changed]
    return bool(touched_tests(edits) or (handled and tests_among(map(readable, handled))))
