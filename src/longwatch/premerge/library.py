"""The library that knows providers' credentials, in this process or in a child."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from longwatch import deferred
from longwatch.errors import Code, Unavailable
from longwatch.home import Home

Found = tuple[int, int, str, str]  # where it starts and ends, its rule, and the secret's beginning
Library = Callable[[bytes], list[Found]]


def library_here(home: Home) -> Library:
    deferred.add("scanner")
    import kingfisher_sdk

    # Compiled rules are cached where no agent can replace them.
    scanner = kingfisher_sdk.Scanner(kingfisher_sdk.Rules(cache_dir=home.state / "scanner"))
    return lambda text: [
        (each.location["start_offset"], each.location["end_offset"], each.rule_id, each.secret[:80])
        for each in scanner.scan(text)
        if each.visible and each.confidence != "low"
    ]


@contextmanager
def library_apart(home: Home) -> Iterator[Library]:
    """For a process that lives on, which would never get the library's memory back. It all blocks."""
    command, pipe = [sys.executable, "-Im", __name__, str(home.state)], subprocess.PIPE
    child = subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, start_new_session=True
    )

    def scan(text: bytes) -> list[Found]:
        assert child.stdin and child.stdout
        with suppress(BrokenPipeError, msgspec.DecodeError):
            child.stdin.write(b"%d\n%s" % (len(text), text))
            child.stdin.flush()
            return msgspec.json.decode(child.stdout.readline(), type=list[Found])
        raise Unavailable(Code.SCAN, "the scan for secrets ended early, so nothing was sent; try again")

    try:
        yield scan
    finally:
        with suppress(BrokenPipeError), child:
            pass  # it ends with its input


if __name__ == "__main__":
    _library = library_here(Home(Path(sys.argv[1])))
    while _size := sys.stdin.buffer.readline():
        sys.stdout.buffer.write(msgspec.json.encode(_library(sys.stdin.buffer.read(int(_size)))) + b"\n")
        sys.stdout.buffer.flush()
