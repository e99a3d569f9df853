"""The processes below one are found, whether or not the kernel lists them."""

import os
import signal
import subprocess
import sys
from itertools import count

import pytest

from longwatch.sandbox import process_tree

# Prints the pids of a child and a grandchild, and has another child that has ended but is not reaped.
FAMILY = """
import os, signal
if not (ended := os.fork()):
    os._exit(0)
os.waitid(os.P_PID, ended, os.WEXITED | os.WNOWAIT)
if not os.fork() and (grandchild := os.fork()):
    print(os.getpid(), grandchild, flush=True)
signal.pause()
"""


@pytest.fixture(params=["listed", "not listed", "never steady"], autouse=True)
def kernel_lists(request, monkeypatch):
    if request.param == "not listed":
        monkeypatch.setattr(process_tree, "_LISTS_CHILDREN", False)
        monkeypatch.setattr(process_tree, "_children", lambda _: [])
    elif request.param == "never steady":
        passing = count(10**8)  # above any real pid
        monkeypatch.setattr(process_tree, "_children", lambda pid: [next(passing)] if pid < 10**8 else [])


def test_the_live_processes_below_one_are_found_and_none_once_it_has_gone():
    words = [sys.executable, "-ISc", FAMILY]
    with subprocess.Popen(words, stdout=subprocess.PIPE, start_new_session=True) as parent:
        try:
            below = set(map(int, parent.stdout.readline().split()))
            assert len(below) == 2 and process_tree.descendants(parent.pid) == below
        finally:
            os.killpg(parent.pid, signal.SIGKILL)

    assert process_tree.descendants(parent.pid) == set()
