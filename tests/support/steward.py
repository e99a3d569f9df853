"""A scripted steward and worker, told apart by the tools that each is offered."""

import threading

from longwatch.testing.model import Call, Hold, Say, Shell
from tests.support.goals import FIX, steps

ASK = "fix the flaky checkout test in shop, and tell me when it's green"
CHECK = "grep -q fixed app.txt"
SUMMARY = "The test raced with the cart."
DELEGATE = Call("delegate", workspace="shop", objective="fix the checkout test", check=CHECK)


class Cast:
    """The steward delegates when it hears ASK. The worker does nothing until `go` is set."""

    def __init__(self, summary=SUMMARY):
        self.go = threading.Event()
        self.steward = {ASK: steps(DELEGATE, Say("Handed over."))}
        self.worker = steps(
            Hold(self.go, Shell(FIX)),
            Call("note", text="an interim thought"),
            Call("finish", summary=summary),
        )

    def __call__(self, request):
        if request.tool("finish"):
            return self.worker(request)
        known = (script for words, script in self.steward.items() if request.prompt.strip().endswith(words))
        return next(known, steps())(request)


def of_workers(model):
    return [request for request in model.requests if request.tool("finish")]


def of_steward(model):
    return [request for request in model.requests if request.tool("delegate")]
