"""A project on the simulated GitHub, its owner's checkout, and real Codex with a script for each round."""

import asyncio
import os
import threading

import pytest

from longwatch.core.base import attention, workspaces
from longwatch.core.base.actors import OWNER
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Folder, Goal, Workspace
from longwatch.settings import load_settings
from longwatch.store.database import open_store
from longwatch.tasks import background
from tests.support.goals import CHECK, FIX, prompts, reviewed, steps
from tests.support.waiting import wait_until

FILES = {
    "app.txt": "broken\n",
    "check.sh": 'echo "app is $(cat app.txt)"; grep -q fixed app.txt\n',
    "list.txt": "".join(f"{number}\n" for number in range(1, 21)),
    ".gitignore": ".env\n",
}


class Forge:
    """`does` maps words in the newest request of a brief to the command that the agent then runs."""

    def __init__(self, hub, home, model, folder):
        self.hub, self.home, self.model, self.does = hub, home, model, {}
        self.repo = hub.add_repo("owner/shop", FILES)
        self.repo.grant("ann", "write")
        self.repo.clone(folder)
        self.shop, self._thread = folder, None
        self.configure()
        self.store = open_store(home)
        place = Folder(workspace="shop", machine=home.machine, dir=str(folder), path=os.environ["PATH"])
        self.store.write(workspaces.add_workspace, OWNER, Workspace(id="shop", checks=(CHECK,)), place)
        model.script = reviewed(self._work)

    def configure(self, rounds=5):
        pace = "poll_seconds = 0.1\nwrite_seconds = 0\nsettle_seconds = 0.1"
        self.home.config.write_text(f"[github]\n{pace}\nrounds = {rounds}\n")

    def _work(self, request):
        from longwatch.testing.model import Call, Shell

        newest = request.prompt.rpartition("Now, in round")[2].partition("# Your todo")[0]
        action = next((each for words, each in reversed(self.does.items()) if words in newest), FIX)
        if callable(action):
            return action(request)
        return steps(Shell(action), Call("finish", summary="I did as asked."))(request)

    def start(self):
        """Serve on a thread of this process."""
        from longwatch.github.service import follow_github
        from longwatch.runner.loop import open_runner

        ready = threading.Event()

        async def serve():
            stopping, loop, store = asyncio.Event(), asyncio.get_running_loop(), open_store(self.home)
            self._stop = lambda: loop.call_soon_threadsafe(stopping.set)
            ready.set()
            try:
                async with (
                    open_runner(self.home, load_settings(self.home), store, serving=True) as runner,
                    background(follow_github(runner)),
                ):
                    await stopping.wait()
            finally:
                store.close()

        self._thread = threading.Thread(target=asyncio.run, args=[serve()], name="serve")
        self._thread.start()
        ready.wait()

    def stop(self):
        if self._thread:
            self._stop()
            self._thread.join()
            self._thread = None

    def ask(self, operation, *args):
        """Call something in `github.asking` as the owner."""
        from longwatch.github.site import Site

        async def call():
            async with Site(self.home, self.store, load_settings(self.home)) as site:
                return await operation(site, OWNER, *args)

        return asyncio.run(call())

    def done(self, objective="fix the app", **options):
        """A goal that has been worked to its end."""
        from longwatch.github.asking import prepare_with_github
        from longwatch.operations.add_goal import GoalRequest, add_goal

        if not self._thread:
            self.start()
        request = GoalRequest(objective=objective, dir=str(self.shop), **options)
        id = self.store.write(add_goal, OWNER, self.ask(prepare_with_github, request)).id
        return self.until(lambda goal: goal.ended, id)

    def publish(self, id="g1", **options):
        from longwatch.github.asking import open_pull
        from longwatch.github.requests import PullRequest

        return self.ask(open_pull, id, PullRequest(**options))

    def opened(self, **options):
        """The pull request of a goal that is done."""
        self.done(pr=True, **options)
        self.told(1)
        return self.repo.pulls[0]

    def watch(self, **options):
        from longwatch.github.asking import add_repo
        from longwatch.github.requests import RepoRequest

        return self.ask(add_repo, RepoRequest("owner/shop", "shop", **options))

    def goal(self, id="g1"):
        return self.store.read(get, Goal, id)

    def goals(self):
        return self.store.read(lambda tx: tx.all(Goal, "TRUE ORDER BY number"))

    def until(self, holds, id="g1"):
        def found():
            goal = self.store.read(lambda tx: tx.first(Goal, "id = ?", id))
            assert not (goal and goal.pause), goal.pause
            return goal and holds(goal) and goal

        try:
            return wait_until(found)
        except AssertionError as error:
            raise AssertionError(f"{error}: {self.attention()} {self.goals()}") from None

    def told(self, round, id="g1"):
        return self.until(lambda goal: goal.pull and goal.pull.told >= round, id)

    def held(self, id="g1"):
        return self.until(lambda goal: goal.pull and goal.pull.hold, id).pull.hold.problem

    def polls(self, call="pull", count=3):
        """Wait until what has been done so far has been seen, and acted on."""
        before = len(self.hub.calls_to(call))
        self.hub.wait_for(lambda: len(self.hub.calls_to(call)) >= before + count, "a few polls")

    def attention(self):
        return [item.text for item in self.store.read(attention.list_attention).items]

    def briefs(self):
        return [each.prompt for each in prompts(self.model) if not each.tool("verdict")]

    def pushes(self):
        return [push for push in self.hub.pushes if push.remote]


@pytest.fixture
def forge(hub, hub_token, home, model, tmp_path, scanner_ready):
    made = Forge(hub, home, model, tmp_path / "shop")
    yield made
    made.stop()
    made.store.close()
