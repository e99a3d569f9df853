"""The project that the manual's examples work on, and an agent that does as a page says."""

from pathlib import Path

from longwatch.testing.model import Call, Shell
from tests.support.goals import steps
from tests.support.repositories import repository

FILES = {
    "cart.py": '''\
def total(prices, percent=0):
    """The cart's price in cents, after a discount."""
    return sum(prices) - percent
''',
    "test_cart.py": """\
from cart import total


def test_discount():
    assert total([1200, 800], percent=10) == 1800
""",
    # The same test, without the time that pytest takes to start.
    "Makefile": "test:\n\t@python -BS -c 'import test_cart; test_cart.test_discount()'\n",
    ".gitignore": "__pycache__/\n.pytest_cache/\n",
}
FIX = "sed -i 's|- percent|* (100 - percent) // 100|' cart.py"
FIXED = FILES | {"cart.py": FILES["cart.py"].replace("- percent", "* (100 - percent) // 100")}


def shop(files=FILES):
    return repository(Path.home() / "shop", files)


def does(command, summary):
    return steps(Shell(command), Call("finish", summary=summary))
