"""A throwaway user account: its folders and its environment. Tests and benchmarks both live in one."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

CHECKOUT = Path(__file__).resolve().parents[2]
TOOLS = CHECKOUT / ".tools"
LONGWATCH = Path(sys.executable).with_name("longwatch")

# Not /tmp: sandboxes replace it or leave it writable, so a refusal seen there would prove nothing.
SCRATCH = Path("/var/tmp").resolve()


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Its path is short, because a Unix socket's path may hold only about 100 bytes."""
    with tempfile.TemporaryDirectory(prefix="lw-", dir=SCRATCH, ignore_cleanup_errors=True) as folder:
        yield Path(folder)


def scratch_environment(folder: Path) -> dict[str, str]:
    """Variables for a user who lives in `folder`. Of the caller's own, only PATH comes along."""
    home, temp = folder / "home", folder / "tmp"
    home.mkdir()
    temp.mkdir()
    path = [str(LONGWATCH.parent), str(TOOLS / "node_modules/.bin"), *os.get_exec_path()]
    return {
        "HOME": str(home),
        "TMPDIR": str(temp),
        "LONGWATCH_HOME": str(home / ".longwatch"),
        "PATH": os.pathsep.join(dict.fromkeys(path)),
        "LANG": "C.UTF-8",
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_AUTHOR_NAME": "Test",
        "GIT_AUTHOR_EMAIL": "test@example.com",
        "GIT_COMMITTER_NAME": "Test",
        "GIT_COMMITTER_EMAIL": "test@example.com",
    }


@contextmanager
def scratch_user() -> Iterator[Path]:
    """Make this process that user for a while, and yield their folder."""
    pytests_own = {name: value for name, value in os.environ.items() if name.startswith("PYTEST_")}
    with (
        scratch_folder() as folder,
        mock.patch.dict(os.environ, pytests_own | scratch_environment(folder), clear=True),
        mock.patch.object(tempfile, "tempdir", None),  # it remembers an earlier TMPDIR
    ):
        yield folder
