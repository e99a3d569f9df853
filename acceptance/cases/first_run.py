"""A first run under a ChatGPT login, with no model chosen, on a real project with its own venv.

The check takes 90 seconds, the account is out of reach for a minute, and the history is compacted once.
"""

import threading
import time
from collections.abc import Iterator
from pathlib import Path

from acceptance.harness import Finding, longwatch
from acceptance.published import install_source
from longwatch.core.base import events
from longwatch.home import Home
from longwatch.store.database import open_store
from longwatch.testing.chatgpt import ChatGPT
from longwatch.testing.model import Call, Request, Say, ScriptedModel, Shell, Step, Tokens
from tests.support.goals import reviewed
from tests.support.repositories import git

NAME, VERSION = "inflection", "0.5.1"
CHECK_SECONDS, OUTAGE_SECONDS = 90, 60
_SOURCE, _RIGHT, _WRONG = "inflection/__init__.py", "in (11, 12, 13)", "in (11, 12)"
_QUICK_TESTS = "pytest -q --noconftest | tail -n 1"


def prepare(folder: Path) -> None:
    """The published source, with one bug put in and its tests slowed down."""
    project = install_source(folder, NAME, VERSION)
    (project / _SOURCE).write_text((project / _SOURCE).read_text().replace(_RIGHT, _WRONG))
    (project / "conftest.py").write_text(f"import time\n\ntime.sleep({CHECK_SECONDS})\n")


class Worker:
    """Tests, mends, tests again and finishes. The network goes while it waits for its third answer."""

    def __init__(self, chatgpt: ChatGPT) -> None:
        self._chatgpt = chatgpt
        self._steps = iter(
            [
                Shell(_QUICK_TESTS),
                Shell(f"sed -i 's/{_WRONG}/{_RIGHT}/' {_SOURCE}", Tokens(5000, 1_000_000, 200)),
                None,
                Shell(_QUICK_TESTS),
                Call("finish", summary="13 takes th, as 11 and 12 do."),
            ]
        )

    def __call__(self, request: Request) -> Step:
        if step := next(self._steps, Say("Done.")):
            return step
        self._chatgpt.fail("unreachable")
        back = threading.Timer(OUTAGE_SECONDS, self._chatgpt.recover)
        back.daemon = True
        back.start()
        return Say("This answer never arrives.")


def run(folder: Path) -> Iterator[Finding]:
    project = folder / f"{NAME}-{VERSION}"
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]):
        git(project, *words)
    with ScriptedModel() as model, ChatGPT(model, Path.home() / ".codex") as chatgpt:
        model.script = reviewed(Worker(chatgpt))
        goal = longwatch(
            "run", "make the failing tests pass", "--check", "pytest -q", cwd=project, env=chatgpt.env
        )
    store = open_store(Home.open())
    log = store.read(events.list_events, "g1", limit=None)
    store.close()

    def of(*kinds: str) -> list:
        return [event for event in log if event.kind in kinds]

    outcome, mended = goal.get("outcome"), _RIGHT in (project / _SOURCE).read_text()
    seen = f"{outcome or goal.get('error')}, on {model.requests[0].model}, in {len(model.requests)} requests"
    yield Finding("the goal is verified and the bug is gone", outcome == "verified" and mended, seen)

    checks = [(end.at - end.data["seconds"], end.at) for end in of("check.passed", "check.failed")]
    lengths = [end - start for start, end in checks]
    seen = ", ".join(f"{seconds:.0f} s" for seconds in lengths)
    yield Finding("each check was slow", min(lengths, default=0) >= CHECK_SECONDS, seen)

    sent = [request.arrived + time.time() - time.monotonic() for request in model.requests]
    during = sum(start < moment < end for moment in sent for start, end in checks)
    yield Finding("no request is made while a check runs", during == 0, f"{during} requests")

    errors = [event.data["error"]["code"] for event in of("turn.ended") if event.data["error"]]
    seen = f"{len(errors)} turns ended by it; {goal['spent']['turns']} counted against the budget"
    yield Finding("the outage is waited out as one", set(errors) == {"model_unavailable"}, seen)

    compactions = chatgpt.gateway.compactions
    yield Finding("the history is compacted once", compactions == 1, f"{compactions} compactions")

    asked = [event.kind for event in of("gate.opened", "goal.paused", "attention.raised")]
    yield Finding("the owner is asked nothing", not asked, ", ".join(asked) or "no gate, pause or alert")

    charged, reported = goal["spent"]["tokens"], chatgpt.reported.input + chatgpt.reported.output
    seen = f"{charged:,} charged, {reported:,} reported, cached ones aside"
    yield Finding("the tokens charged are those reported", charged == reported, seen)
