"""What the cases share: a user of their own, the command, and a way to say what they saw."""

import json
import os
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.support.scratch import CHECKOUT, LONGWATCH, scratch_user

_PATIENCE = 1800


@dataclass(frozen=True)
class Finding:
    promise: str
    held: bool
    seen: str


def none_of(promise: str, problems: Iterable[object], seen: str = "as promised") -> Finding:
    """A promise that holds if there are no problems."""
    listed = sorted(set(map(str, problems)))
    return Finding(promise, not listed, "".join(f"\n        {each}" for each in listed) or seen)


@contextmanager
def own_user() -> Iterator[None]:
    """A scratch user who, like a real one, has none of longwatch's own packages on their PATH."""
    with scratch_user():
        os.environ["PATH"] = os.pathsep.join(p for p in os.get_exec_path() if p != str(LONGWATCH.parent))
        yield


def longwatch(*words: str, cwd: Path, env: dict[str, str] | None = None) -> dict:
    """The command's answer in JSON, whatever its exit status. Its progress goes to our standard error."""
    done = subprocess.run(
        [CHECKOUT / "scripts/longwatch", *words, "--json"],
        cwd=cwd,
        env=os.environ | (env or {}),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        timeout=_PATIENCE,
    )
    return json.loads(done.stdout)
