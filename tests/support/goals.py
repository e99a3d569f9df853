"""A small project whose check fails, and scripts for an agent that works on it."""

import pytest

from tests.support.repositories import repository

CHECK = "sh check.sh"
FIX = "echo fixed > app.txt"


@pytest.fixture
def shop(tmp_path):
    """A repository where CHECK fails, saying what it found, until FIX has run."""
    files = {"app.txt": "broken\n", "check.sh": 'echo "app is $(cat app.txt)"; grep -q fixed app.txt\n'}
    return repository(tmp_path / "shop", files | {"tests/test_app.py": "assert True\n"})


def steps(*script):
    """The same steps in every turn, then a closing word."""
    from longwatch.testing.model import Say

    return lambda request: script[len(request.results)] if len(request.results) < len(script) else Say("ok")


def fixing(*before):
    from longwatch.testing.model import Call, Shell

    return steps(*before, Shell(FIX), Call("finish", summary="fixed the app"))


def reviewed(worker, accept=True, reasons="it does the job"):
    """`worker` for work, and a verdict for each review."""
    from longwatch.testing.model import Call

    reviewer = steps(Call("verdict", accept=accept, reasons=reasons))
    return lambda request: reviewer(request) if request.tool("verdict") else worker(request)


def todo_of(request):
    """The title in a work brief."""
    return request.prompt.partition("# Your todo")[2].split("\n")[1]


def prompts(model):
    """The first request of each turn."""
    return [request for request in model.requests if not request.results]


def detached():
    """A command that leaves a child in a session of its own, deaf to SIGTERM, and then hangs."""
    return "setsid sh -c 'trap \"\" TERM; exec sleep 60601' & sleep 60602"


def sleepers(*pids):
    """The processes of `detached` below these."""
    import psutil

    found = []
    for child in (child for pid in pids for child in psutil.Process(pid).children(recursive=True)):
        try:
            if child.cmdline()[:1] == ["sleep"] and child.cmdline()[1].startswith("6060"):
                found.append(child.pid)
        except psutil.Error:
            continue
    return found
