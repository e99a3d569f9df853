"""Reading and moving things in a folder that others write too, without ever following a link.

Every call walks down from the folder's own descriptor, so a link that is swapped in meanwhile stops it.
"""

import errno
import fcntl
import hashlib
import io
import os
import signal
import stat
import sys
import time
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from msgspec import Struct

from longwatch.errors import Code, NotFound

GONE = (FileNotFoundError, NotADirectoryError)
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_FILE = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
# The call that renames with flags, then its flags for "only to a new name" and for "exchange".
_RENAME, _NEW_ONLY, _EXCHANGE = ("renameatx_np", 4, 2) if sys.platform == "darwin" else ("renameat2", 1, 2)
_UNSUPPORTED = (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP)
_REMOTE = (b"nfs", b"nfs4", b"cifs", b"smb3")  # they refuse a lease that their server has not granted
_SETTLING = 2 * 10**9  # nanoseconds; the coarsest file systems tell times no closer apart


class Entry(Struct, frozen=True, array_like=True):
    """A file, link or folder. `mode` is as `stat` gives it, and an owner of -1 is unknown."""

    mode: int
    uid: int = -1
    gid: int = -1
    blob: bytes = b""  # git's name for the content of a file or link

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    def holds_same(self, other: "Entry | None") -> bool:
        return other is not None and (stat.S_IFMT(self.mode), self.blob) == (
            stat.S_IFMT(other.mode),
            other.blob,
        )


def blob_name(content: BinaryIO, between_blocks: Callable[[], None] = lambda: None) -> bytes:
    size = content.seek(0, os.SEEK_END)
    content.seek(0)
    digest = hashlib.sha1(b"blob %d\0" % size, usedforsecurity=False)
    while block := content.read(min(size, 1 << 20)):
        digest.update(block)
        size -= len(block)
        between_blocks()
    return digest.hexdigest().encode()


def settled_before() -> int:
    """What last changed before this time can't change again without getting another."""
    return time.time_ns() - _SETTLING


def no_folder(path: Path) -> NotFound:
    return NotFound(Code.NO_FOLDER, "the folder {} is gone; restore it or choose another", path)


def ancestors(path: bytes) -> Iterator[bytes]:
    """The folders above a path, nearest first."""
    while path := path.rpartition(b"/")[0].strip(b"/"):
        yield path


def folders_above(paths: Iterable[bytes]) -> set[bytes]:
    """The `ancestors` of all of them, each worked out once."""
    siblings = {path.rpartition(b"/")[0]: path for path in paths}
    return {folder for path in siblings.values() for folder in ancestors(path)}


def is_writable_path(path: bytes) -> bool:
    """It stays inside its folder and has no `.git`, under any spelling that macOS or Windows takes for it."""
    names = path.decode(errors="replace").split("/")
    if not path.isascii():
        names = ["".join(c for c in name if unicodedata.category(c) != "Cf") for name in names]
    return not any(name in ("", ".", "..") or name.lower().rstrip(". ") == ".git" for name in names)


class Folder:
    """Paths are relative to it, and the empty one is the folder itself."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._root = os.open(path, _FOLDER)
        except GONE:
            raise no_folder(path) from None

    def __enter__(self) -> "Folder":
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._root)

    @contextmanager
    def opened(self, path: bytes) -> Iterator[int]:
        """The descriptor of a folder inside."""
        descriptor = os.dup(self._root)
        try:
            for name in path.split(b"/") if path else ():
                try:
                    inner = os.open(name, _FOLDER, dir_fd=descriptor)
                except OSError as error:
                    code = errno.ENOTDIR if error.errno == errno.ELOOP else error.errno
                    raise OSError(code, error.strerror, os.fsdecode(path)) from None
                os.close(descriptor)
                descriptor = inner
            yield descriptor
        finally:
            os.close(descriptor)

    @contextmanager
    def _at(self, path: bytes) -> Iterator[tuple[int, bytes]]:
        parent, name = os.path.split(path)
        with self.opened(parent) as descriptor:
            yield descriptor, name or b"."

    @contextmanager
    def reading(self, path: bytes) -> Iterator[int]:
        """The descriptor of a file inside."""
        with self._at(path) as (parent, name):
            descriptor = os.open(name, _FILE, dir_fd=parent)
        try:
            yield descriptor
        finally:
            os.close(descriptor)

    def status(self, path: bytes) -> os.stat_result | None:
        with suppress(*GONE), self._at(path) as (parent, name):
            return os.lstat(name, dir_fd=parent)
        return None

    def read(self, path: bytes, name_content: Callable[[BinaryIO], bytes] = blob_name) -> Entry | None:
        if (found := self.status(path)) is None:
            return None
        blob = b""
        try:
            if stat.S_ISLNK(found.st_mode):
                with self._at(path) as (parent, name):
                    blob = name_content(io.BytesIO(os.readlink(name, dir_fd=parent)))
            elif stat.S_ISREG(found.st_mode):
                with self.reading(path) as descriptor:
                    if stat.S_ISREG((found := os.fstat(descriptor)).st_mode):
                        with open(descriptor, "rb", closefd=False) as file:
                            blob = name_content(file)
        except OSError:
            if (now := self.status(path)) and os.path.samestat(now, found):
                raise
            return self.read(path, name_content)  # it was replaced between the two looks
        return Entry(found.st_mode, found.st_uid, found.st_gid, blob)

    def children(self, path: bytes) -> Iterator[bytes]:
        with suppress(*GONE), self.opened(path) as descriptor, os.scandir(descriptor) as entries:
            for entry in entries:
                yield os.path.join(path, os.fsencode(entry.name))

    def is_being_written(self, path: bytes) -> bool:
        """Whether some program has this file open for writing. Only Linux tells, by refusing a lease."""
        if sys.platform != "linux":
            return False
        with self.reading(path) as descriptor:
            try:
                # Should someone open it while we hold the lease, the usual signal would kill us.
                fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
                fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
                fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
            except OSError as error:
                return error.errno == errno.EAGAIN and not _is_remote(os.fstat(descriptor).st_dev)
        return False

    def create(
        self,
        path: bytes,
        entry: Entry,
        fill: Callable[[BinaryIO], object] = lambda _: None,
        like: bytes | None = None,
        *,
        durable: bool = True,
    ) -> None:
        """Make a new entry. `fill` writes its content, and `like` lends its extended attributes."""
        with self._at(path) as (parent, name):
            if stat.S_ISLNK(entry.mode):
                fill(target := io.BytesIO())
                os.symlink(target.getvalue(), name, dir_fd=parent)
                _give(entry, lambda *ids: os.chown(name, *ids, dir_fd=parent, follow_symlinks=False))
                return
            if entry.is_folder:
                os.mkdir(name, 0o700, dir_fd=parent)
            flags = _FOLDER if entry.is_folder else os.O_WRONLY | os.O_CREAT | os.O_EXCL
            descriptor = os.open(name, flags, 0o600, dir_fd=parent)
        try:
            if not entry.is_folder:
                with open(descriptor, "wb", closefd=False) as file:
                    fill(file)
            if like is not None:
                self._copy_attributes(like, descriptor)
            _give(entry, lambda *ids: os.fchown(descriptor, *ids))
            with suppress(PermissionError):  # a file system without modes
                os.fchmod(descriptor, stat.S_IMODE(entry.mode))
            if durable:
                os.fsync(descriptor)
        finally:
            os.close(descriptor)

    def _copy_attributes(self, source: bytes, target: int) -> None:
        """Access lists and users' notes, but nothing that grants privileges."""
        if sys.platform == "linux":
            with suppress(OSError), self.reading(source) as descriptor:
                for name in os.listxattr(descriptor):
                    if name.startswith(("user.", "system.posix_acl_")):
                        os.setxattr(target, name, os.getxattr(descriptor, name))

    def change_mode(self, path: bytes, old: int, new: int) -> bool:
        """False, with nothing changed, if its mode is no longer `old`."""
        if (found := self.status(path)) is None or found.st_mode != old:
            return False
        with self.reading(path) as descriptor:
            os.fchmod(descriptor, stat.S_IMODE(new))
        return True

    def move(self, source: bytes, target: bytes) -> None:
        """Rename, unless that would replace something."""
        if self._rename(source, target, _NEW_ONLY):
            return
        with self._at(source) as (old_parent, old), self._at(target) as (new_parent, new):
            try:
                os.link(old, new, src_dir_fd=old_parent, dst_dir_fd=new_parent, follow_symlinks=False)
            except OSError:  # the name is taken, or this is a folder, or there are no hard links here
                if self.status(target):
                    raise FileExistsError(errno.EEXIST, "File exists", os.fsdecode(target)) from None
                os.rename(old, new, src_dir_fd=old_parent, dst_dir_fd=new_parent)
            else:
                os.unlink(old, dir_fd=old_parent)

    def exchange(self, one: bytes, other: bytes) -> bool:
        """Swap two names in one step. False, with nothing changed, if this file system can't."""
        return self._rename(one, other, _EXCHANGE)

    def _rename(self, source: bytes, target: bytes, flags: int) -> bool:
        import ctypes  # only a landing needs it

        if (call := getattr(ctypes.CDLL(None, use_errno=True), _RENAME, None)) is None:
            return False
        with self._at(source) as old, self._at(target) as new:
            code = ctypes.get_errno() if call(*old, *new, flags) else 0
        if code and code not in _UNSUPPORTED:
            raise OSError(code, os.strerror(code), os.fsdecode(target))
        return not code

    def remove(self, path: bytes) -> bool:
        """Remove a file, a link or an empty folder. Returns whether it is gone."""
        try:
            with self._at(path) as (parent, name):
                (os.rmdir if stat.S_ISDIR(os.lstat(name, dir_fd=parent).st_mode) else os.unlink)(
                    name, dir_fd=parent
                )
        except GONE:
            return True
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                raise
            return False
        return True

    def flush(self, path: bytes) -> None:
        """Make a folder's names survive a power cut, where its file system can."""
        with suppress(OSError), self.opened(path) as descriptor:
            os.fsync(descriptor)


def _give(entry: Entry, chown: Callable[[int, int], None]) -> None:
    """Only root can give a file away, but anyone can choose among their own groups."""
    for uid in (entry.uid, -1):
        with suppress(OSError):
            chown(uid, entry.gid)
            return


def _is_remote(device: int) -> bool:
    number = b"%d:%d" % (os.major(device), os.minor(device))
    mounts = (line.split() for line in Path("/proc/self/mountinfo").read_bytes().splitlines())
    return any(mount[2] == number and mount[mount.index(b"-") + 1] in _REMOTE for mount in mounts)
