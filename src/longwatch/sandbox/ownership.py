"""Whose the workspace is. In the sandbox root has no privileges, and so can't write other users' files."""

import os
import pwd
import shlex
import stat
from contextlib import suppress
from pathlib import Path

from longwatch.errors import Code, Forbidden


def unpacked_by_root(folder: Path) -> tuple[int, ...]:
    """The user ids at the top of `folder` that have no account: root's `tar` keeps the archive maker's."""
    owners = set()
    if os.getuid() == 0:
        with suppress(OSError), os.scandir(folder) as entries:
            owners.add(folder.stat().st_uid)
            owners.update(entry.stat(follow_symlinks=False).st_uid for entry in entries)
    return tuple(sorted(uid for uid in owners if uid and not _has_account(uid)))


def require_writable(folder: Path, users: tuple[int, ...]) -> None:
    """Refuse a folder that the sandbox could not write. The files of `users` count as root's."""
    if folder.is_dir() and not _writable(folder) and folder.stat().st_uid not in users:
        cure = f"chown -R {os.getuid()} {shlex.quote(str(folder))}"
        message = "the sandbox can't write in {}; run as its owner, or run `{}`"
        raise Forbidden(Code.SANDBOX, message, folder, cure)


def _writable(folder: Path) -> bool:
    if os.getuid():
        return os.access(folder, os.W_OK)
    found = folder.stat()
    bit = stat.S_IWGRP if found.st_gid in (os.getgid(), *os.getgroups()) else stat.S_IWOTH
    return found.st_uid == 0 or bool(found.st_mode & bit)


def _has_account(uid: int) -> bool:
    try:
        pwd.getpwuid(uid)
    except KeyError:
        return False
    return True
