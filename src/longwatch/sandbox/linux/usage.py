"""What memory is left, and what a set of processes holds, as `/proc` and the control groups tell it."""

import os
import stat
from collections.abc import Iterable, Iterator, Set
from contextlib import suppress
from functools import cache
from pathlib import Path

_GROUPS, _OWN_GROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# The files with a group's limit and use, and the prefix in its `memory.stat`, in version 2 and in version 1.
_V2, _V1 = ("memory.max", "memory.current", ""), ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_")
_FILE_COST = 1024  # roughly, the kernel's memory for one file of a tmpfs


def memory() -> tuple[int, int]:
    """The bytes that can still be had, and those in all. A container's or a service's limit counts."""
    machine = _numbers("/proc/meminfo")
    total = machine["MemTotal"]
    free = machine.get("MemAvailable", machine["MemFree"]) + machine.get("SwapFree", 0)
    for group, (limit_file, use_file, prefix) in _limited_groups(total):
        with suppress(OSError, ValueError):
            limit, used = (int((group / name).read_text()) for name in (limit_file, use_file))
            counts = _numbers(group / "memory.stat")
            cached = ("active_file", "inactive_file", "slab_reclaimable")  # given up on demand
            free = min(free, limit - used + sum(counts.get(prefix + name, 0) for name in cached))
            total = min(total, limit)
    return free, total


def memory_held(pids: Set[int], exactly: bool) -> tuple[int, dict[str, int]]:
    """The bytes that these processes hold, and how many of them are files in each of their private folders.

    Address space that was only reserved does not count, and nor do files of a disk. Unless `exactly`, which
    is slow, a page counts once for each process that shares it.
    """
    own = shared = 0
    for pid in pids:
        found = _numbers(f"/proc/{pid}/smaps_rollup") if exactly else {}
        if "Pss_Anon" in found:
            own, shared = own + found["Pss_Anon"] + found["SwapPss"], shared + found["Pss_Shmem"]
        else:
            found = _numbers(f"/proc/{pid}/status")
            own += found.get("RssAnon", 0) + found.get("VmSwap", 0)
            shared += found.get("RssShmem", 0)
    folders = _private_folders(pids)
    nameless = sum(found.st_blocks * 512 for name, found in deleted_files(pids) if name.startswith("/memfd:"))
    return own + max(shared, sum(folders.values()) + nameless), folders  # a mapped file is in both


def deleted_files(pids: Iterable[int]) -> list[tuple[str, os.stat_result]]:
    """Those that these processes hold open, which take room that no folder shows."""
    files = {}
    for pid in pids:
        for link in _listing(f"/proc/{pid}/fd"):
            with suppress(OSError):
                if (name := os.readlink(link)).endswith(" (deleted)"):
                    found = os.stat(link)
                    if stat.S_ISREG(found.st_mode) and not found.st_nlink:
                        files[found.st_dev, found.st_ino] = name.removesuffix(" (deleted)"), found
    return list(files.values())


def bytes_written(pids: Iterable[int]) -> int:
    """By these processes, and by the children that they have waited for."""
    return sum(_numbers(f"/proc/{pid}/io").get("wchar", 0) for pid in pids)


def _private_folders(pids: Set[int]) -> dict[str, int]:
    """Each file system in memory that only they have mounted. Throwaway overlays share one."""
    seen, used = {device for device, *_ in _mounts("self")}, {}
    for pid in {_namespace(pid): pid for pid in pids}.values():
        for device, point, kind, options in _mounts(pid):
            if kind == "overlay" and "upperdir=/tmp-overlay" in options:
                device, name = "throwaway", "/tmp"
            elif kind == "tmpfs":
                name = "/dev/shm" if point == "/dev" else point
            else:
                continue
            if device not in seen:
                with suppress(OSError):
                    disk = os.statvfs(f"/proc/{pid}/root{point}")
                    files = (disk.f_files - disk.f_ffree) * _FILE_COST
                    used[name] = (disk.f_blocks - disk.f_bfree) * disk.f_frsize + files
                    seen.add(device)
    return used


def _namespace(pid: int) -> str | None:
    with suppress(OSError):
        return os.readlink(f"/proc/{pid}/ns/mnt")
    return None


def _mounts(pid: int | str) -> Iterator[tuple[str, str, str, str]]:
    """The device, mount point, kind and options of each, the last mounted first."""
    for line in reversed(_lines(f"/proc/{pid}/mountinfo")):
        mount, system = (part.split(" ") for part in line.split(" - ", 1))
        yield mount[2], mount[4], system[0], system[-1]


@cache
def _limited_groups(total: int) -> list[tuple[Path, tuple[str, str, str]]]:
    """This process's control groups, at any height, that allow it less than `total`."""
    limited = []
    for line in _lines(_OWN_GROUPS):
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        root, files = (_GROUPS / "memory", _V1) if controllers else (_GROUPS, _V2)
        for group in (root / str(each)[1:] for each in (Path(path), *Path(path).parents)):
            with suppress(OSError, ValueError):  # no such group here, or "max"
                if int((group / files[0]).read_text()) < total:
                    limited.append((group, files))
    return limited


def _numbers(path: str | Path) -> dict[str, int]:
    """A table of names and numbers, with sizes in bytes. Empty for a process that has gone."""
    rows = (line.split() for line in _lines(path))
    return {
        row[0].rstrip(":"): int(row[1]) * (1024 if row[-1] == "kB" else 1)
        for row in rows
        if len(row) > 1 and row[1].isdecimal()
    }


def _lines(path: str | Path) -> list[str]:
    with suppress(OSError), open(path, "rb") as file:
        return os.fsdecode(file.read()).split("\n")[:-1]
    return []


def _listing(folder: str) -> list[str]:
    with suppress(OSError):
        return [f"{folder}/{name}" for name in os.listdir(folder)]
    return []
