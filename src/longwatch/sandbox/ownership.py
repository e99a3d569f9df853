"""Whose the workspace is. In the sandbox root has no privileges, and so can't write other users' files."""

import logging
import os
import pwd
import shlex
import stat
from pathlib import Path

from longwatch.errors import Code, Forbidden

log = logging.getLogger(__name__)


def require_writable(folder: Path) -> None:
    """Root's `tar` keeps the user id of an archive's maker. Such a folder is nobody's, and root takes it."""
    folder = folder.resolve()
    if not folder.is_dir() or _writable(folder):
        return
    if os.getuid() or not _unpacked(folder):
        cure = f"chown -R {os.getuid()} {shlex.quote(str(folder))}"
        raise Forbidden(
            Code.SANDBOX, f"the sandbox can't write in {folder}; run as its owner, or run `{cure}`"
        )
    maker = folder.stat()
    log.warning("giving %s to root: its user id %d has no account here", folder, maker.st_uid)
    # From the bottom up, so that the folder itself says whether the work was finished.
    for _, _, names, parent in os.fwalk(folder, topdown=False):
        for name in (*names, "."):
            found = os.lstat(name, dir_fd=parent)
            linked = found.st_nlink > 1 and name != "."
            if (found.st_uid, found.st_dev) == (maker.st_uid, maker.st_dev) and not linked:
                os.chown(name, 0, -1, dir_fd=parent, follow_symlinks=False)


def _writable(folder: Path) -> bool:
    if os.getuid():
        return os.access(folder, os.W_OK)
    found = folder.stat()
    bit = stat.S_IWGRP if found.st_gid in (os.getgid(), *os.getgroups()) else stat.S_IWOTH
    return found.st_uid == 0 or bool(found.st_mode & bit)


def _unpacked(folder: Path) -> bool:
    """Not a container's volume or a network share, whose user may well have an account somewhere else."""
    found = folder.stat()
    try:
        pwd.getpwuid(found.st_uid)
    except KeyError:
        local = found.st_dev in (os.stat("/").st_dev, os.stat("/tmp").st_dev)
        return local and folder.parent.stat().st_uid == 0
    return False
