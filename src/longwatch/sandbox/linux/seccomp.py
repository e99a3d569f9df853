"""Closes the sockets that no network namespace holds in: those from a virtual machine to its host."""

import errno
import os
import socket
import struct
from contextlib import ExitStack

# From linux/audit.h and each architecture's table of system calls: its name, and the number of `socket`.
_MACHINES = {"x86_64": (0xC000003E, 41), "aarch64": (0xC00000B7, 198)}
_IO_URING_SETUP = 425  # a ring could open the socket without calling `socket`
_X32 = 0x40000000  # numbers from here on belong to a second table

_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_NUMBER, _ARCHITECTURE, _FIRST_ARGUMENT = 0, 4, 16  # offsets in `struct seccomp_data`
_ALLOW, _REFUSE = 0x7FFF0000, 0x00050000 | errno.EPERM


def open_rules(opened: ExitStack) -> tuple[int, ...]:
    """A file for bubblewrap's `--seccomp`, or none on another kind of machine."""
    if os.uname().machine not in _MACHINES:
        return ()
    architecture, socket_call = _MACHINES[os.uname().machine]
    # Each step is an operation, how many steps to skip if it holds and if it does not, and an operand.
    steps = [
        (_LOAD, 0, 0, _ARCHITECTURE),
        (_IF_EQUAL, 0, 7, architecture),
        (_LOAD, 0, 0, _NUMBER),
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
