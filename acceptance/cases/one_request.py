"""A todo that only calls `finish` costs one model request, on each host that allows it.

An ACP agent has a last word: cancelled before that, OpenCode would report no tokens at all.
"""

from collections.abc import Iterator
from pathlib import Path

from acceptance.harness import Finding, longwatch
from longwatch.home import Home
from longwatch.testing.hosts import HOSTS, scripted_host
from longwatch.testing.model import Call, ScriptedModel
from tests.support.goals import reviewed, steps
from tests.support.repositories import repository


def run(folder: Path) -> Iterator[Finding]:
    for number, host in enumerate(HOSTS):
        project = repository(folder / f"project-{number}", {"ready.txt": "ready\n"})
        with ScriptedModel(reviewed(steps(Call("finish", summary="It was ready.")))) as model:
            setup = scripted_host(host, model.url, folder / f"host-{number}")
            Home.open().config.write_text(setup.config)
            words = ("run", "see that it is ready", "--check", "test -e ready.txt", *setup.flags)
            goal = longwatch(*words, cwd=project, env=setup.env)
        work = sum(bool(request.tool("finish")) for request in model.requests)
        seen = (
            f"{work} for the todo and {len(model.requests) - work} for its review; "
            f"{goal.get('outcome') or goal.get('error')}, with {goal['spent']['tokens']} tokens charged"
        )
        due = 2 if host.startswith("acp:") else 1
        yield Finding(f"{host} makes {due} for the todo", work == due and bool(goal.get("outcome")), seen)
