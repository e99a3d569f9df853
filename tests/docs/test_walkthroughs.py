"""The manual's own lines, run by a shell, with the scripted model in place of an account."""

import json
import subprocess
from pathlib import Path

import pytest

from longwatch.testing.model import Call, Shell
from tests.docs import manual
from tests.support.goals import reviewed, steps
from tests.support.repositories import repository

FILES = {
    "cart.py": "TOTAL = 1\n",
    "tests/test_cart.py": "import cart\n\n\ndef test_total():\n    assert cart.TOTAL == 2\n",
    "conftest.py": "",
    "Makefile": "test:\n\tgrep -q 2 cart.py\n",
    ".gitignore": "__pycache__/\n.pytest_cache/\n",
}
FIX = "echo 'TOTAL = 2' > cart.py"


@pytest.fixture
def shop(_own_user):
    return repository(Path.home() / "shop", FILES)


def example(page, holding):
    """The page's first shell block that holds this text."""
    return next(block for block in manual.blocks(page, "sh") if holding in block)


def shell(script, folder):
    """Every line must succeed."""
    words = ["bash", "-eo", "pipefail", "-c", script.replace("scripts/longwatch", "longwatch")]
    # This machine's plugins are not the project's, and would take seconds to load for each check.
    (Path.home() / "pytest.ini").write_text("[pytest]\naddopts = --disable-plugin-autoload\n")
    done = subprocess.run(words, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, script + done.stdout + done.stderr
    return done.stdout


def test_a_first_goal_is_verified_shown_and_backed_up(shop, model, default_review):
    model.script = reviewed(steps(Shell(FIX), Call("finish", summary="fixed the total")))
    first, rest = example("docs/reference/goals.md", "goal diff").split("\n", 1)
    readme = example("README.md", "longwatch run")
    assert list(manual.commands(readme)) == list(manual.commands(first))

    assert "g1 is done and verified" in shell(readme, Path.home())
    assert model.requests[-1].tool("verdict")
    assert "+TOTAL = 2" in shell(rest, Path.home())
    assert "Backed up" in shell(example("docs/reference/backups.md", "db backup"), Path.home())
    assert "Dropped" in shell(example("docs/reference/backups.md", "db prune"), Path.home())


def test_a_script_works_a_manual_goal(cli, shop):
    *start, done = example("docs/reference/goals.md", "--manual").splitlines()
    lease = json.loads(shell("\n".join(start), shop).splitlines()[-1])["lease"]
    shell(f"{FIX}\n{done.replace('TOKEN', lease)}", shop)
    assert cli.json("goal", "show", "g1")["outcome"] == "verified"


def test_what_is_piped_in_follows_a_chats_text(shop, model):
    [line] = [
        line for line in example("docs/reference/chat.md", "git diff").splitlines() if "git diff" in line
    ]
    assert shell(f"{FIX}\n{line}", shop) == "ok\n"
    prompt = model.requests[-1].prompt
    assert prompt.startswith("review this\n\ndiff") and "+TOTAL = 2" in prompt


def test_schedules_are_added_listed_and_removed(cli, shop):
    shell(example("docs/reference/schedules.md", "schedule add"), shop)
    assert [schedule["id"] for schedule in cli.json("schedule", "list")["items"]] == ["s2"]
