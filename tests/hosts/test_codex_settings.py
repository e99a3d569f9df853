"""Codex's settings: the user's that it can't start with, and ours that only macOS needs."""

import pytest

from longwatch.hosts.failures import Failure, HostError
from longwatch.sandbox import plan
from longwatch.sandbox.environment import child_environment
from longwatch.sandbox.keeper_main import MARK_VARIABLE
from longwatch.testing.model import Shell
from tests.support.codex import codex, configure, say


@pytest.mark.parametrize(
    ("top", "bottom", "line"),
    [
        ('profile = "x"', '[profiles.x]\nmodel = "m"', 'profile = "x"'),
        ("# approval_policy = 'untrusted'\napproval_policy='untrusted'", "", "approval_policy='untrusted'"),
        ("", '[model_providers.old]\nname = "old"\nwire_api = "chat"', 'wire_api = "chat"'),
        ("model_reasoning_effort = 7", "", "model_reasoning_effort = 7"),
        ("", "= oops", "= oops"),
    ],
    ids=["profile", "approval policy", "wire API", "wrong type", "bad syntax"],
)
async def test_a_setting_that_codex_cannot_use_is_named_by_file_and_line(confined, model, top, bottom, line):
    path = configure(top, bottom)

    with pytest.raises(HostError) as caught:
        async with codex(confined()):
            pass

    number = path.read_text().splitlines().index(line) + 1
    assert caught.value.failure is Failure.SETTINGS
    assert caught.value.message.endswith(f"; change line {number} of {path}")


async def test_commands_keep_the_variable_by_which_macos_finds_them(confined, model, monkeypatch):
    from_keeper = {MARK_VARIABLE: "4242"}  # Linux's keeper has a better mark, and sets none
    monkeypatch.setattr(plan, "child_environment", lambda its: child_environment(its) | from_keeper)
    model.script = [Shell(f"echo mark=${MARK_VARIABLE}")]

    async with codex(confined()) as host:
        await say(host)

    assert "mark=4242" in model.requests[-1].results[0]
