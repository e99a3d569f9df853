"""Runs a command as root of a user namespace that holds a few more user ids, each as itself.

    python -I -S users_main.py ID,ID... COMMAND...

bubblewrap maps one id only, and the files of an id that is not mapped are closed even to root.
"""

import ctypes
import os
import sys

_CLONE_NEWUSER = 0x10000000


def _map(pid: int, users: list[str]) -> None:
    """Map the users, and every group, since a file's group must be mapped too. That alone opens no file."""
    with open("/proc/self/gid_map") as table:
        groups = "".join(f"{first} {first} {count}\n" for first, _, count in map(str.split, table))
    for name, lines in (("uid", "".join(f"{uid} {uid} 1\n" for uid in users)), ("gid", groups)):
        with open(f"/proc/{pid}/{name}_map", "w") as file:
            file.write(lines)


def main(users: str, *command: str) -> None:
    pid, (entered, tell) = os.getpid(), os.pipe()
    if not (helper := os.fork()):  # only a process outside a namespace can write such a map
        os.close(tell)
        if os.read(entered, 1):
            _map(pid, ["0", *users.split(",")])
        os._exit(0)
    if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWUSER):
        sys.exit(f"can't create a user namespace: {os.strerror(ctypes.get_errno())}")
    os.write(tell, b".")
    if os.waitpid(helper, 0)[1]:
        sys.exit(f"can't map the user id {users}; give the folder to root with `chown -R 0 FOLDER`")
    os.execv(command[0], command)


if __name__ == "__main__":
    main(*sys.argv[1:])
