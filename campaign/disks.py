"""The two small disks of a run: one for longwatch's home, and one for the owner's folders."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

SIZES = {"home": "192m", "workspaces": "64m"}


class Disk:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.room = threading.RLock()  # the owner waits for it before they write

    @contextmanager
    def full(self) -> Iterator[None]:
        if not self.folder.is_mount():
            raise SystemExit(f"{self.folder} is not a disk of its own, and must not be filled")
        with self.room:
            try:
                self.top_up()
                yield
            finally:
                (self.folder / "ballast").unlink()

    def top_up(self) -> None:
        with (self.folder / "ballast").open("ab", buffering=0) as ballast, suppress(OSError):
            while ballast.write(bytes(2**20)):
                pass


@contextmanager
def all_full(disks: Sequence[Disk]) -> Iterator[None]:
    with ExitStack() as stack:
        for disk in disks:
            stack.enter_context(disk.full())
        yield


def keep_full(disks: Sequence[Disk], seconds: float) -> None:
    """Space that is freed meanwhile is taken too."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        for disk in disks:
            disk.top_up()
        time.sleep(0.05)
