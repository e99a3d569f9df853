"""The Lark demo: a team's chat on the simulator, served by a real `longwatch serve`."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil
from msgspec import Struct

from longwatch.cli.commands.demo.stage import Stage, stage
from longwatch.cli.output import answer, say
from longwatch.cli.session import Session
from longwatch.core.base import workspaces
from longwatch.core.base.actors import OWNER
from longwatch.core.base.model import Folder, Workspace
from longwatch.core.channels import bindings, grants
from longwatch.errors import Code, Unavailable
from longwatch.secrets import write_secret
from longwatch.testing.lark import Lark, Message
from longwatch.testing.model import Hold, Request, Say, Shell
from longwatch.testing.model.script import Step

_SOAK, _ASK, _REVIEW, _CALLERS = (
    "run the soak test",
    "what does total() do?",
    "review it all",
    "who calls it?",
)
_STEPS: dict[str, list[Step]] = {
    _SOAK: [Shell("sleep 600"), Hold()],
    _ASK: [Shell("cat cart.py"), Say("It adds up the prices, then subtracts the discount as cents.")],
    _REVIEW: [Hold()],
    _CALLERS: [Say("Only test_cart.py does.")],
}


class Line(Struct, frozen=True):
    topic: str
    sender: str
    text: str


def play(session: Session) -> None:
    say(
        "A demo. Lark is simulated and the model is scripted; longwatch and Codex are real.", err=session.json
    )
    with stage(_script, session.json) as staged, Lark() as lark:
        scene = _Scene(staged, lark, session.json)
        try:
            scene.play()
        except TimeoutError as error:
            raise Unavailable(Code.DEMO, f"the demo stalled ({error}); run `longwatch doctor`") from None
    answer(session, {"messages": scene.lines}, "\nNow with your own team:  longwatch lark setup")


def _script(request: Request) -> Step:
    return _STEPS[request.prompt][len(request.results)]


class _Scene:
    def __init__(self, staged: Stage, lark: Lark, json: bool) -> None:
        self.lines: list[Line] = []
        self._staged, self._lark, self._json = staged, lark, json
        self._app = lark.add_app()
        self._group = lark.add_group("Shop", self._app)
        self._topics: dict[str, Message] = {}

    def play(self) -> None:
        self._bind()
        with self._serving() as service:
            self._tell("Each Topic is its own conversation, so a slow one holds up no other.")
            self._say("A", "dev", _SOAK)
            soak = _process_running(service.pid, "sleep")
            self._say("B", "tester", _ASK)
            self._hear("B", "adds up")

            self._tell("A stop is for the turn's requester or the owner, and ends every process of the turn.")
            self._say("A", "tester", "/stop")
            self._hear("A", "Only")
            began = time.monotonic()
            self._say("A", "dev", "/stop")
            self._hear("A", "Stopped")
            state = "still runs" if soak.is_running() else "is gone"
            self._note(
                f"The receipt took {(time.monotonic() - began) * 1000:.0f} ms, and `sleep 600` {state}."
            )

            self._tell("A crash loses no request, and repeats no work.")
            asked = len(self._staged.model.requests)
            self._say("A", "dev", _REVIEW)
            self._staged.model.wait(asked + 1)
            service.kill()
            self._note("kill -9 on the service.")
            self._lark.wait_for(lambda: not self._lark.connections(self._app))
            self._say("B", "tester", _CALLERS)
        self._note("The service starts again.")
        with self._serving():
            self._hear("A", "interrupted")
            self._hear("B", "test_cart.py")

    def _bind(self) -> None:
        session, app = self._staged.session, self._app
        dir = str(self._staged.shop)
        folder = Folder(workspace="shop", machine=session.home.machine, dir=dir, path=os.environ["PATH"])
        stored = grants.App(id=app.id, base_url=self._lark.url, owner=app.open_id("owner"), bot=app.bot_id)
        write_secret(session.home, stored.secret_name, app.secret)
        with session.store.transaction(write=True) as tx:
            workspaces.add_workspace(tx, OWNER, Workspace(id="shop"), folder)
            bindings.add_app(tx, OWNER, stored)
            bindings.bind(tx, OWNER, app.id, self._group.id, "shop", allow=[grants.EVERYONE])

    @contextmanager
    def _serving(self) -> Iterator[subprocess.Popen[bytes]]:
        words = [sys.executable, "-m", "longwatch", "serve", "--port", "0"]
        quiet = subprocess.DEVNULL
        with subprocess.Popen(
            words, cwd=self._staged.root, stdin=quiet, stdout=quiet, stderr=quiet
        ) as service:
            try:
                self._lark.wait_for_connection(self._app)
                yield service
            finally:
                service.terminate()

    def _say(self, topic: str, sender: str, text: str) -> None:
        if root := self._topics.get(topic):
            self._lark.say(root, sender, text)
        else:
            self._topics[topic] = self._lark.say(self._group, sender, text, at=[self._app])
            text = f"@{self._app.name} {text}"
        self._show(Line(topic, sender, text))

    def _hear(self, topic: str, words: str) -> None:
        def answers() -> list[Message]:  # a progress card may show the same words first
            said = self._lark.bot_messages(self._topics[topic])
            return [message for message in said if words in message.text and not message.buttons]

        self._show(Line(topic, self._app.name, self._lark.wait_for(answers)[0].text))

    def _show(self, line: Line) -> None:
        self.lines.append(line)
        say(f"  Topic {line.topic}  {line.sender:>9}: {line.text}", err=self._json)

    def _tell(self, text: str) -> None:
        say(f"\n{text}", err=self._json)

    def _note(self, text: str) -> None:
        say(f"  ({text})", err=self._json)


def _process_running(service: int, name: str) -> psutil.Process:
    deadline = time.monotonic() + 30
    while time.monotonic() < deadline:
        with suppress(psutil.NoSuchProcess):
            for child in psutil.Process(service).children(recursive=True):
                if child.name() == name:
                    return child
        time.sleep(0.05)
    raise TimeoutError(f"the agent never ran `{name}`")
