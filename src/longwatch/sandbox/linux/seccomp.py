"""Refuses what no namespace holds in: a virtual machine's sockets to its host, and taking a disk at once."""

import errno
import os
import socket
import struct
from contextlib import ExitStack

# From linux/audit.h and each architecture's table of system calls: its name, `socket` and `fallocate`.
_MACHINES = {"x86_64": (0xC000003E, 41, 285), "aarch64": (0xC00000B7, 198, 47)}
_IO_URING_SETUP = 425  # a ring could open the socket without calling `socket`
_X32 = 0x40000000  # numbers from here on belong to a second table
_FREEING = 0x02 | 0x08 | 0x20  # the modes of `fallocate` that punch, collapse or insert a hole

_LOAD, _IF_EQUAL, _IF_ABOVE, _IF_AT_LEAST, _IF_ANY, _RETURN = 0x20, 0x15, 0x25, 0x35, 0x45, 0x06
_NUMBER, _ARCHITECTURE, _FIRST_ARGUMENT, _MODE, _LENGTH = 0, 4, 16, 24, 40  # offsets in `struct seccomp_data`
_ALLOW, _REFUSE, _NO_ROOM = 0x7FFF0000, 0x00050000 | errno.EPERM, 0x00050000 | errno.ENOSPC


def open_rules(opened: ExitStack, largest: int) -> tuple[int, ...]:
    """A file for bubblewrap's `--seccomp`, or none on another kind of machine.

    No call may allocate more than `largest` bytes: that takes no time, so no watch would see it coming.
    """
    if os.uname().machine not in _MACHINES:
        return ()
    architecture, socket_call, allocate_call = _MACHINES[os.uname().machine]
    high, low = divmod(largest, 2**32)
    # Each step is an operation, how many steps to skip if it holds and if it does not, and an operand.
    steps = [
        (_LOAD, 0, 0, _ARCHITECTURE),
        (_IF_EQUAL, 0, 17, architecture),
        (_LOAD, 0, 0, _NUMBER),
        (_IF_EQUAL, 0, 9, allocate_call),
        (_LOAD, 0, 0, _MODE),
        (_IF_ANY, 6, 0, _FREEING),
        (_LOAD, 0, 0, _LENGTH + 4),
        (_IF_ABOVE, 3, 0, high),
        (_IF_EQUAL, 0, 3, high),
        (_LOAD, 0, 0, _LENGTH),
        (_IF_ABOVE, 0, 1, low),
        (_RETURN, 0, 0, _NO_ROOM),
        (_RETURN, 0, 0, _ALLOW),
        (_IF_AT_LEAST, 5, 0, _X32),
        (_IF_EQUAL, 4, 0, _IO_URING_SETUP),
        (_IF_EQUAL, 0, 2, socket_call),
        (_LOAD, 0, 0, _FIRST_ARGUMENT),
        (_IF_EQUAL, 1, 0, socket.AF_VSOCK),
        (_RETURN, 0, 0, _ALLOW),
        (_RETURN, 0, 0, _REFUSE),
    ]
    reader, writer = os.pipe()
    opened.callback(os.close, reader)
    with open(writer, "wb") as file:
        file.write(b"".join(struct.pack("=HBBI", *step) for step in steps))
    return (reader,)
