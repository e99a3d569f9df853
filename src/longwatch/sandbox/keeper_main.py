"""Keepers, and the process that forks them. A keeper runs one command, and outlives all that it starts.

    python -I -S keeper_main.py

Forking takes a twentieth of the time that starting Python does. For each keeper, the runner sends a socket
to standard input. That is its lifeline: it ends when the runner asks for the end, and when the runner dies.
Down it come open files and then `Orders`. Up it go three lines: the keeper's pid, before anything runs; the
error number of the command's start, or 0; and its exit status, once every process is gone.
"""

import _thread
import errno
import fcntl
import marshal
import os
import resource
import signal
import socket
import sys
from collections.abc import Iterable, Iterator

# The command, its variables, the mark, and the record that lists the guards to remove at the end. Last, the
# numbers that the command's open files are to have. Before those comes its folder, and after them, locks.
Orders = tuple[list[bytes], dict[bytes, bytes], int, bytes, list[int]]

MORE_FILES, LAST_FILES = b"+", b"."  # each comes with a batch
FILES_AT_ONCE = 200  # Linux takes 253
NAME = "longwatch-keep"  # a keeper's, in the process table
# By Python, by nohup, and by a shell for its background jobs. A command must not inherit that.
_IGNORED = signal.SIGPIPE, signal.SIGXFSZ, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT
_PR_SET_NAME = 15
_PR_SET_CHILD_SUBREAPER = 36
# Linux has not enforced this limit since 2.4, but still hands it down through fork, exec, setsid and
# `env -i`. A random value in it marks a keeper's processes even once the keeper is gone, and no process
# gets the mark by reusing a pid.
_RLIMIT_LOCKS = 10
MARK_VARIABLE = "LONGWATCH_KEEPER"  # the weaker mark of other systems


if sys.platform == "linux":
    import ctypes

    _prctl = ctypes.CDLL(None).prctl

    def _adopt_descendants(mark: int, env: dict[bytes, bytes]) -> None:
        _prctl(_PR_SET_NAME, NAME.encode(), 0, 0, 0)
        _prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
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
        except (FileNotFoundError, ProcessLookupError, PermissionError):
            return False

    def _is_child(pid: int) -> bool:
        """Whether it is our child. This is far cheaper than reading each process's parent."""
        try:
            os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        except ChildProcessError:
            return False
        return True

    def marked(mark: int) -> Iterator[int]:
        """The live processes of one keeper, itself included, each as soon as it is found.

        One that has ended since it was listed may have forked first, so then we look for newer ones.
        """
        seen, one_has_ended = set[int](), True
        while one_has_ended:
            fresh, one_has_ended = [pid for pid in _pids() if pid not in seen], False
            seen.update(fresh)
            for pid in fresh:
                try:
                    if resource.prlimit(pid, _RLIMIT_LOCKS)[0] != mark:
                        continue
                except OSError as error:
                    one_has_ended |= isinstance(error, ProcessLookupError)
                    continue
                if _is_alive(pid):
                    yield pid
                else:
                    one_has_ended = True

    def _kill_descendants(child: int, mark: int) -> None:
        kill({-child})
        kill(pid for pid in marked(mark) if pid != os.getpid())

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

    def _adopt_descendants(mark: int, env: dict[bytes, bytes]) -> None:
        env[MARK_VARIABLE.encode()] = b"%d" % mark

    def marked(mark: int) -> Iterator[int]:
        import psutil

        processes = psutil.process_iter(["environ"])
        return (p.pid for p in processes if (p.info["environ"] or {}).get(MARK_VARIABLE) == str(mark))

    def _kill_descendants(child: int, mark: int) -> None:
        kill({-child})  # the runner ends those that left the command's group

    def _reap_descendants() -> None:
        """End and reap the descendants, on a system where orphans can't be adopted."""


def kill(pids: Iterable[int]) -> set[int]:
    """Kill the processes, and return those that we may. One that has just gone may have left a child."""
    ours = set()
    for pid in pids:
        try:
            os.kill(pid, signal.SIGKILL)
        except OSError as error:
            if not isinstance(error, ProcessLookupError):
                continue
        ours.add(pid)
    return ours


def remove_guards(guards: list[str]) -> None:
    """Remove each guard that is still an empty folder, unless another sandbox holds it."""
    for path in guards:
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


def close_record(record: str | bytes) -> None:
    """Remove a keeper's record and guards, once its processes are all gone."""
    try:
        with open(record, "rb") as file:
            remove_guards(os.fsdecode(file.read()).split("\0"))
        os.unlink(record)
    except FileNotFoundError:
        return


def _receive(lifeline: socket.socket) -> tuple[Orders, list[int]]:
    files, word = [], MORE_FILES
    while word == MORE_FILES:
        word, batch, _, _ = socket.recv_fds(lifeline, 1, FILES_AT_ONCE)
        files += batch
    with lifeline.makefile("rb") as stream:
        return marshal.load(stream), files


def _out_of_the_way(file: int, numbers: list[int]) -> int:
    """Move an open file above the numbers that the command is to have, and keep it from the command."""
    moved = fcntl.fcntl(file, fcntl.F_DUPFD_CLOEXEC, max(numbers) + 1)
    os.close(file)
    return moved


def _spawn(command: list[bytes], env: dict[bytes, bytes], files: dict[int, int]) -> int:
    os.environb[b"PATH"] = env.get(b"PATH", os.defpath.encode())
    placed = [(os.POSIX_SPAWN_DUP2, file, number) for number, file in files.items()]
    child = os.posix_spawnp(command[0], command, env, file_actions=placed, setpgroup=0, setsigdef=_IGNORED)
    os.close(files[0])  # so that a writer notices when the command stops reading
    return child


def _outlive(child: int, lifeline: int, mark: int) -> int:
    def watch_lifeline() -> None:
        try:
            os.read(lifeline, 1)
        finally:  # a runner that dies with our pid unread resets it
            kill({child})
            _kill_descendants(child, mark)

    _thread.start_new_thread(watch_lifeline, ())
    while (ended := os.wait())[0] != child:
        pass
    _kill_descendants(child, mark)
    _reap_descendants()
    code = os.waitstatus_to_exitcode(ended[1])
    return code if code >= 0 else 128 - code


def _keep(received: int) -> None:
    os.setsid()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.dup2(2, 0)  # or the runner would not notice that our parent has died
    connection = socket.socket(fileno=received)
    (command, env, mark, record, numbers), files = _receive(connection)
    lifeline, folder, *files = (_out_of_the_way(file, numbers) for file in (connection.detach(), *files))
    _adopt_descendants(mark, env)
    _say(lifeline, os.getpid())
    try:
        os.fchdir(folder)
        child = _spawn(command, env, dict(zip(numbers, files, strict=False)))
    except (OSError, ValueError) as error:
        _say(lifeline, getattr(error, "errno", errno.EINVAL))
        return
    _say(lifeline, 0)
    code = _outlive(child, lifeline, mark)
    for lock in files[len(numbers) :]:
        os.close(lock)
    if record and sys.platform == "linux":
        close_record(record)
    _say(lifeline, code)


def _say(lifeline: int, number: int) -> None:
    try:
        os.write(lifeline, b"%d\n" % number)
    except ConnectionError:  # the runner has died, and its command must still be ended
        return


def main() -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # nobody waits for a keeper
    runner = socket.socket(fileno=0)
    while lifelines := socket.recv_fds(runner, 1, 1)[1]:
        if not os.fork():
            try:
                _keep(lifelines[0])
            finally:
                os._exit(0)
        os.close(lifelines[0])


if __name__ == "__main__":
    main()
