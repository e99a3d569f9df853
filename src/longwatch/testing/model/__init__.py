"""A scripted model on loopback, for driving real agent programs with no account.

with ScriptedModel([Shell("make"), Call("finish", summary="built"), Say("Done.")]) as model:
    write_codex_home(folder, model.url)
"""

from longwatch.testing.model.codex_home import write_codex_home
from longwatch.testing.model.script import (
    Ask,
    Call,
    Cut,
    Fail,
    Hold,
    Native,
    Request,
    Say,
    Script,
    Shell,
    Step,
    Together,
    Tokens,
)
from longwatch.testing.model.server import ScriptedModel

__all__ = [
    "Ask",
    "Call",
    "Cut",
    "Fail",
    "Hold",
    "Native",
    "Request",
    "Say",
    "Script",
    "ScriptedModel",
    "Shell",
    "Step",
    "Together",
    "Tokens",
    "write_codex_home",
]
