"""The keeper: runs one command, and outlives every process that the command starts.

    python -I -S keeper_main.py LIFELINE LOCKS MARK RECORD COMMAND...

LIFELINE is a pipe from the runner. It closes when the runner asks for the end, and when the runner dies.
LOCKS are open files, with commas, to hold until the processes are gone. RECORD is a file that lists the
guards to remove then.
This runs before every host and check, so it imports next to nothing, not even from `linux`.
"""

import _thread
import os
import resource
import sys

SIGKILL = 9  # importing `signal` would cost a quarter of the start-up
# What a command must not inherit as ignored: SIGHUP from nohup, SIGINT and SIGQUIT from a shell's background
# job, and SIGPIPE and SIGXFSZ from Python.
_PERHAPS_IGNORED = (1, 2, 3, 13, 25)
_PR_SET_CHILD_SUBREAPER = 36
# Linux has not enforced this limit since 2.4, but still hands it down through fork, exec, setsid and
# `env -i`. A random value in it marks a keeper's processes even once the keeper is gone, and no process
# gets the mark by reusing a pid.
_RLIMIT_LOCKS = 10
MARK_VARIABLE = "LONGWATCH_KEEPER"  # the weaker mark of other systems


if sys.platform == "linux":

    def _adopt_descendants(mark: int) -> None:
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        resource.setrlimit(_RLIMIT_LOCKS, (mark, resource.getrlimit(_RLIMIT_LOCKS)[1]))
        try:
            with open("/proc/self/oom_score_adj", "wb", buffering=0) as score:
                score.write(b"500")  # if memory runs out even so, the kernel ends these before others
        except OSError:
            return

    def _pids() -> list[int]:
        return [int(name) for name in os.listdir("/proc") if name.isdigit()]

    def _is_alive(pid: int) -> bool:
        try:
            with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
                return file.read().rpartition(b") ")[2][:1] not in b"ZX"
        except OSError:
            return False

    def _is_child(pid: int) -> bool:
        """Whether it is our child. This is far cheaper than reading each process's parent."""
        try:
            os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        except ChildProcessError:
            return False
        return True

    def _has_mark(pid: int, mark: int) -> bool:
        try:
            return resource.prlimit(pid, _RLIMIT_LOCKS)[0] == mark
        except OSError:
            return False

    def marked(mark: int) -> set[int]:
        """The live processes of one keeper, itself included."""
        return {pid for pid in _pids() if _has_mark(pid, mark) and _is_alive(pid)}

    def _kill_descendants(child: int, mark: int) -> None:
        kill(marked(mark) - {os.getpid()} | {-child})

    def _reap_descendants() -> None:
        try:
            # Orphans become our children, so this also finds those that shed the mark.
            while os.waitpid(-1, os.WNOHANG)[0] or _end_children():
                pass
        except ChildProcessError:
            return

    def _end_children() -> bool:
        children = kill(set(filter(_is_child, _pids())))
        for child in children:
            os.waitpid(child, 0)
        return bool(children)

else:

    def _adopt_descendants(mark: int) -> None:
        os.environ[MARK_VARIABLE] = str(mark)

    def marked(mark: int) -> set[int]:
        import psutil

        processes = psutil.process_iter(["environ"])
        return {p.pid for p in processes if (p.info["environ"] or {}).get(MARK_VARIABLE) == str(mark)}

    def _kill_descendants(child: int, mark: int) -> None:
        kill({-child})  # the runner ends those that left the command's group

    def _reap_descendants() -> None:
        """End and reap the descendants, on a system where orphans can't be adopted."""


def kill(pids: set[int]) -> set[int]:
    """Kill the processes, and return those that could be signalled."""
    signalled = set()
    for pid in pids:
        try:
            os.kill(pid, SIGKILL)
        except (ProcessLookupError, PermissionError):
            continue
        signalled.add(pid)
    return signalled


def remove_guards(guards: list[str]) -> None:
    """Remove each guard that is still an empty folder, unless another sandbox holds it."""
    for path in guards:
        import fcntl

        try:
            lock = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        except OSError:
            continue
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.fstat(lock).st_nlink:  # or the path may by now be a newer guard
                os.rmdir(path)
        except OSError:
            continue
        finally:
            os.close(lock)


def close_record(record: str) -> None:
    """Remove a keeper's record and guards, once its processes are all gone."""
    try:
        with open(record, "rb") as file:
            remove_guards(os.fsdecode(file.read()).split("\0"))
        os.unlink(record)
    except FileNotFoundError:
        return


def _keep(lifeline: int, mark: int, command: list[str]) -> int:
    _adopt_descendants(mark)
    try:
        child = os.posix_spawnp(command[0], command, os.environ, setpgroup=0, setsigdef=_PERHAPS_IGNORED)
    except OSError as error:
        print(f"{command[0]}: {error.strerror}", file=sys.stderr, flush=True)
        return 127 if isinstance(error, FileNotFoundError) else 126
    os.close(0)  # so that a writer notices when the command stops reading

    def watch_lifeline() -> None:
        os.read(lifeline, 1)
        kill({child})
        _kill_descendants(child, mark)

    _thread.start_new_thread(watch_lifeline, ())
    while (ended := os.wait())[0] != child:
        pass
    _kill_descendants(child, mark)
    _reap_descendants()
    code = os.waitstatus_to_exitcode(ended[1])
    return code if code >= 0 else 128 - code


def main(lifeline: str, locks: str, mark: str, record: str, *command: str) -> None:
    held = [int(lock) for lock in locks.split(",") if lock]
    for file in (int(lifeline), *held):
        os.set_inheritable(file, False)
    code = _keep(int(lifeline), int(mark), list(command))
    try:
        for lock in held:
            os.close(lock)
        if record and sys.platform == "linux":
            close_record(record)
    finally:
        os._exit(code)


if __name__ == "__main__":
    main(*sys.argv[1:])
