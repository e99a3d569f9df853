"""Filters for what no namespace holds in: a hypervisor's sockets, Unix sockets, and taking a disk at once."""

import errno
import os
import socket
import struct
from contextlib import ExitStack
from typing import NamedTuple


class Calls(NamedTuple):
    """From linux/audit.h and each architecture's table of system calls."""

    architecture: int
    socket: int
    connect: int
    listen: int
    fallocate: int


_MACHINES = {"x86_64": Calls(0xC000003E, 41, 42, 50, 285), "aarch64": Calls(0xC00000B7, 198, 203, 201, 47)}
_IO_URING_SETUP = 425  # a ring could open the socket without calling `socket`
_X32 = 0x40000000  # numbers from here on belong to a second table
_FREEING = 0x02 | 0x08 | 0x20  # the modes of `fallocate` that punch, collapse or insert a hole

_LOAD, _IF_EQUAL, _IF_ABOVE, _IF_AT_LEAST, _IF_ANY, _RETURN = 0x20, 0x15, 0x25, 0x35, 0x45, 0x06
_NUMBER, _ARCHITECTURE, _FIRST_ARGUMENT, _MODE, _LENGTH = 0, 4, 16, 24, 40  # offsets in `struct seccomp_data`
_ALLOW, _REFUSE, _NO_ROOM = 0x7FFF0000, 0x00050000 | errno.EPERM, 0x00050000 | errno.ENOSPC
_HAND_OVER = 0x7FC00000


def known_machine() -> bool:
    return os.uname().machine in _MACHINES


def calls() -> Calls:
    return _MACHINES[os.uname().machine]


def open_rules(opened: ExitStack, largest: int) -> tuple[int, ...]:
    """A file for bubblewrap's `--seccomp`, or none on another kind of machine.

    No call may allocate more than `largest` bytes: that takes no time, so no watch would see it coming.
    """
    if not known_machine():
        return ()
    architecture, socket_call, _, _, allocate_call = calls()
    high, low = divmod(largest, 2**32)
    steps = _packed(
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
    )
    reader, writer = os.pipe()
    opened.callback(os.close, reader)
    with open(writer, "wb") as file:
        file.write(steps)
    return (reader,)


def handing_over() -> bytes:
    """Makes `connect` and `listen` wait for a listener. `open_rules` has refused other tables' calls."""
    return _packed(
        (_LOAD, 0, 0, _NUMBER),
        (_IF_EQUAL, 1, 0, calls().connect),
        (_IF_EQUAL, 0, 1, calls().listen),
        (_RETURN, 0, 0, _HAND_OVER),
        (_RETURN, 0, 0, _ALLOW),
    )


def without_unix_sockets() -> bytes:
    """Pairs of them can still be made."""
    return _packed(
        (_LOAD, 0, 0, _NUMBER),
        (_IF_EQUAL, 0, 3, calls().socket),
        (_LOAD, 0, 0, _FIRST_ARGUMENT),
        (_IF_EQUAL, 0, 1, socket.AF_UNIX),
        (_RETURN, 0, 0, _REFUSE),
        (_RETURN, 0, 0, _ALLOW),
    )


def _packed(*steps: tuple[int, int, int, int]) -> bytes:
    """Each step is an operation, how many steps to skip if it holds and if it does not, and an operand."""
    return b"".join(struct.pack("=HBBI", *step) for step in steps)
