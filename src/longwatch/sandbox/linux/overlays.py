"""Overlay mounts, and the folders in which they keep what was written."""

import fcntl
import os
import re
import stat
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from longwatch.sandbox.layout import Overlay


def checker() -> Callable[[Path], bool]:
    """Tells whether a folder can be overlaid: in a user namespace, none with a mount below it can."""
    with open("/proc/self/mountinfo", "rb") as table:
        escaped = [line.split(b" ")[4] for line in table]
    points = [os.fsdecode(re.sub(rb"\\(\d{3})", lambda code: bytes([int(code[1], 8)]), p)) for p in escaped]
    return lambda folder: folder.is_dir() and not any(point.startswith(f"{folder}/") for point in points)


def arguments(overlay: Overlay, locks: list[int], opened: ExitStack) -> list[str]:
    """Give bubblewrap's options for an overlay, and add its lock, if it takes one, to `locks`."""
    lower, top = [overlay.path], ["--tmp-overlay"]
    if layer := overlay.layer:
        mask, upper, work = (_folder(layer / name) for name in ("mask", "upper", "work"))
        for path in overlay.without:
            _white_out(mask / path.relative_to(overlay.path))
        lower.append(mask)
        if overlay.keep and (lock := lock_layer(layer, opened)) is not None:
            locks.append(lock)
            top = ["--overlay", str(upper), str(work)]
        else:
            lower.append(upper)
    return [*(word for folder in lower for word in ("--overlay-src", str(folder))), *top, str(overlay.path)]


def make_removable(overlay: Overlay) -> None:
    """Open up the folder of mode 000 that the kernel leaves in a layer, so that it can be removed."""
    if overlay.layer:
        with suppress(OSError):
            (overlay.layer / "work/work").chmod(0o700)


def _folder(path: Path) -> Path:
    path.mkdir(parents=True, exist_ok=True)
    if path.is_symlink():
        raise PermissionError(f"{path} is a link; remove it")
    return path


def _white_out(path: Path) -> None:
    """Make the device that tells an overlay that the layers below have no such path."""
    for folder in filter(Path.is_char_device, path.parents):  # it was absent for an earlier sandbox
        folder.unlink(missing_ok=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError):
        os.mknod(path, stat.S_IFCHR, os.makedev(0, 0))


def lock_layer(layer: Path, opened: ExitStack) -> int | None:
    """Lock a layer. Linux lets two overlays write to one, and then the first one's writes fail."""
    lock = os.open(layer, os.O_RDONLY)
    opened.callback(os.close, lock)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return None
    return lock
