"""A throwaway layer, for commands whose writes must reach neither the owner nor the agent."""

import fcntl
import os
import time
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager
from itertools import count
from pathlib import Path
from tempfile import mkdtemp

from longwatch.sandbox.confinement import Stack
from longwatch.tasks import on_thread
from longwatch.workspace.checkouts import delete
from longwatch.workspace.folders import Entry, Folder, ancestors, folders_above
from longwatch.workspace.layers.layer import Layer
from longwatch.workspace.layers.leftovers import is_tools
from longwatch.workspace.layers.result import Result
from longwatch.workspace.layers.screens import Copy, Screen
from longwatch.workspace.layers.sheets import Sheet
from longwatch.workspace.layers.staleness import Age
from longwatch.workspace.layers.writes import sort_writes
from longwatch.workspace.trees import File

_SECOND = 10**9
_TICK = 1000  # nanoseconds
_OLDEST = max(Age) * _TICK
_SCRATCH = "own"


class Trial:
    """It has a numbered folder beside the layer's to itself until `close`. Later ones reuse its copies.

    A `private` one has a new folder, of which nothing is left.
    """

    def __init__(self, layer: Layer, private: bool = False) -> None:
        self._layer, self._ground, self._store, self._held = layer, layer.ground, layer.store, ExitStack()
        if private:
            self._place = Path(mkdtemp(prefix="private-", dir=layer.place.parent))
            self._held.callback(delete, self._place)
        else:
            self._place = next(filter(self._hold, (layer.place.parent / str(number) for number in count())))
        self._changes, self._sheet = Sheet(self._place / "changes"), Sheet(self._place / "written")
        self._dated = 0  # the time that changed files are shown with
        self._older: dict[bytes, int] = {}  # those that are shown as older, and by how many nanoseconds

    @property
    def _screen(self) -> Screen:
        return self._layer.screens(self._place, self._ground.path)

    def show(
        self,
        changes: Mapping[bytes, Entry | None],
        *,
        write: bool = True,
        over: Sequence[Path] = (),
        outputs: Collection[bytes] = (),
        ages: Mapping[bytes, Age] | None = None,
        built: Mapping[bytes, int] | None = None,
    ) -> tuple[Stack, ...]:
        """The ground with these changes. Lent files are the owner's, but for the sheets in `over`.

        The `outputs` among them look older than the rest: they may have been built before the last edit.
        So do those with `ages`. `built` is the ground's, if the caller has just asked for it.
        """
        self._wipe()
        self._lay(_latest(self._ground.built() if built is None else built))
        lower = [*over, *self._ground.lower(self._place, clean=not over)]
        entries = {path: entry for path, entry in changes.items() if entry}
        needed = folders_above(entries) | entries.keys()
        self._changes.hide(changes.keys() - entries.keys(), lower, needed)
        self._changes.put(self._store, entries, self._dated)
        self._older = {path: age * _TICK for path, age in (ages or {}).items() if path in entries}
        self._older |= dict.fromkeys(outputs, _SECOND)
        self._date(self._older)
        return self._stacks([self._changes.path, *lower], self._sheet if write else None, self._place)

    def reveal(self) -> tuple[Stack, ...]:
        """Of a private one: what `show` gave and commands have written since, with the hidden files."""
        marks = (sheet := self.written()).read()
        sheet.forget(self._ground.hiding.among(marks.files | marks.gone | marks.opaque))
        lower = [self._changes.path, *self._ground.lower(self._place, clean=True)]
        lower += self._ground.held_back(self._place)
        stack = self._screen.show(self._ground.path, lower, sheet)
        return stack, *self._ground.around(self._place, self._layer.screens, self._place)

    def outdate_builds(self) -> None:
        """Between commands: an overlay shows what the owner has built since, which must hide no change."""
        if (built := _latest(self._ground.built())) >= self._dated - _OLDEST:
            self._lay(built)
            self._date(self._changes.read().files)

    def show_layer(self) -> tuple[Stack, ...]:
        """What the agent would see, read-only, and with the owner's files as they are now."""
        laid = self._layer.place
        return self._stacks([self._layer.sheet.path, *self._ground.lower(laid)], None, laid)

    def scratch(self, seed: Path | None = None) -> Path:
        """A fresh folder for temporary files and caches, which starts as a copy of `seed`."""
        delete(place := self._place / _SCRATCH)
        return Copy(place).show(place, [seed], None).lower[0] if seed else Sheet(place / "empty").path

    def written(self) -> Sheet:
        self._layer.screens.collect(self._place, self._ground.path, self._sheet)
        return self._sheet

    def handled(self, result: Result) -> set[bytes]:
        """The result's files and the lent ones that commands have written to, if only to put them back.

        A new time or mode leaves the same trace, and so, in an overlay, does opening one for writing.
        """
        marks, owners = self.written().read(), bytes(self._ground.path) + b"/"
        found = {path for path in marks.files if path in result.files or os.path.lexists(owners + path)}
        if gone := marks.gone | marks.opaque:
            found.update(path for path in result.files if not gone.isdisjoint((path, *ancestors(path))))
        return found

    def rewritten(self, result: Result) -> set[bytes]:
        """Those of the result's files that commands have changed or removed."""
        handled = self.handled(result) & result.files.keys()
        with Folder(self._sheet.path) as folder:
            return {path for path in handled if File.of(folder.read(path)) != result.files[path]}

    def rewritten_hidden(self) -> set[bytes]:
        """The owner's hidden files and folders that commands have written or removed, caches aside."""
        marks = self.written().read()
        held = self._ground.hiding.among(marks.files | marks.gone | marks.opaque)
        return {
            path
            for path in held
            if os.path.lexists(self._ground.path / os.fsdecode(path))
            and not (is_tools(path) or is_tools(path + b"/"))
        }

    def keep(self, base: str, target: Path) -> None:
        """Make what was written the sheet at `target`, less any change to the snapshot `base`."""
        sheet = self.written()
        sheet.forget(sort_writes(self._store, sheet, base, self._ground).stale)
        delete(target)
        sheet.path.rename(target)

    def close(self) -> None:
        with self._held:
            self._wipe()
            delete(self._place / _SCRATCH)

    def _stacks(self, lower: Sequence[Path], sheet: Sheet | None, laid: Path) -> tuple[Stack, ...]:
        stack = self._screen.show(self._ground.path, self._ground.hiding.mask(self._place, lower), sheet)
        return stack, *self._ground.around(self._place, self._layer.screens, laid)

    def _lay(self, built: int) -> None:
        self._dated = max(time.time_ns(), built + _OLDEST + _TICK)
        self._ground.lay(self._place, self._dated)

    def _date(self, paths: Collection[bytes]) -> None:
        for path in paths:
            moment = self._dated - self._older.get(path, 0)
            os.utime(self._changes.at(path), ns=(moment, moment), follow_symlinks=False)

    def _wipe(self) -> None:
        self._changes.clear()
        self._sheet.clear()

    def _hold(self, place: Path) -> bool:
        place.mkdir(exist_ok=True)
        lock = os.open(place, os.O_RDONLY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(lock)
            return False
        self._held.callback(os.close, lock)
        return True


def _latest(built: Mapping[bytes, int]) -> int:
    return max(built.values(), default=0)


@asynccontextmanager
async def trial_of(layer: Layer, *, private: bool = False) -> AsyncIterator[Trial]:
    trial = Trial(layer, private)
    try:
        yield trial
    finally:
        await on_thread(trial.close)
