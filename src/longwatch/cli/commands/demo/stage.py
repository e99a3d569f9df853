"""What every demo stands on: a scratch home, a small broken project, and Codex on the scripted model."""

import os
import shlex
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from longwatch.cli.session import Session
from longwatch.testing.model import Script, ScriptedModel, write_codex_home

CHECK = "python3 -B -m unittest -q"
FIX = "perl -pi -e 's/subtotal - percent/subtotal * (100 - percent) \\/\\/ 100/' cart.py"
_FILES = {
    "cart.py": '''\
def total(prices, percent=0):
    """The cart's price in cents, after a discount."""
    subtotal = sum(prices)
    return subtotal - percent
''',
    "test_cart.py": """\
import unittest

from cart import total


class Totals(unittest.TestCase):
    def test_plain(self):
        self.assertEqual(total([1200, 800]), 2000)

    def test_discount(self):
        self.assertEqual(total([1200, 800], percent=10), 1800)
""",
}


@dataclass(frozen=True)
class Stage:
    session: Session
    model: ScriptedModel
    shop: Path  # a git repository whose CHECK fails until FIX has run
    root: Path


@contextmanager
def stage(script: Script, json: bool = False) -> Iterator[Stage]:
    """Set a demo up, in an environment that hides the user's own set-up from child processes."""
    own = dict(os.environ)
    with TemporaryDirectory(prefix="longwatch-demo-") as scratch, ScriptedModel(script) as model:
        root, session = Path(scratch).resolve(), Session(json)
        (root / "home").mkdir()
        os.environ.clear()
        os.environ.update(
            {name: own[name] for name in ("TERM", "LANG", "COLORTERM", "NO_COLOR", "TZ") if name in own},
            PATH=os.pathsep.join([str(Path(sys.base_prefix, "bin")), own.get("PATH", os.defpath)]),
            HOME=str(root / "home"),
            LONGWATCH_HOME=str(root / "longwatch"),
            CODEX_HOME=str(write_codex_home(root / "codex", model.url)),
        )
        try:
            yield Stage(session, model, _shop(root / "shop"), root)
        finally:
            session.close()
            os.environ.clear()
            os.environ.update(own)


def _shop(folder: Path) -> Path:
    folder.mkdir()
    for name, text in _FILES.items():
        (folder / name).write_text(text)
    for words in ("init -q -b main", "add .", "commit -qm 'Add the cart'"):
        identity = ["-c", "user.name=longwatch demo", "-c", "user.email=demo@example.invalid"]
        subprocess.run(["git", *identity, *shlex.split(words)], cwd=folder, check=True)
    return folder
