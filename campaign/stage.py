"""Everything that a run needs: a database, Lark with its chats, the model, a workspace and the service."""

import os
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from campaign.agents import Agents
from campaign.checker import Asked, is_outcome
from campaign.service import Service, adopt_orphans, below
from longwatch.home import Home
from longwatch.testing.lark import App, Behaviour, Chat, Lark, Message
from longwatch.testing.model import ScriptedModel, write_codex_home
from tests.support.postgres import Postgres
from tests.support.scratch import scratch_user
from tests.support.team import Team

PEOPLE = ("ann", "bob", "cai", "dee", "eli", "fay")
OWNER = "olive"
MOST_HOSTS = 12
# With parents quoted, each reply names the very message that it answers. Redelivery is Lark's, sped up.
_LARK = Behaviour(thread_parent_is_quoted=True, redelivery=(2, 4, 8, 30))


@dataclass
class Stage:
    folder: Path
    home: Home
    shop: Path
    lark: Lark
    app: App
    chats: dict[str, Chat]  # where each person writes
    model: ScriptedModel
    agents: Agents
    service: Service
    postgres: Postgres | None
    patience: float  # how long anyone waits for anything
    asked: list[tuple[Asked, Message]] = field(default_factory=list)
    leftovers: list[str] = field(default_factory=list)
    crashes: list[str] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    under_way: set[str] = field(default_factory=set)  # jobs
    crashes_on_full_disk: Counter[str] = field(default_factory=Counter)  # that each job met
    _outcomes: defaultdict[str | None, list[Message]] = field(default_factory=lambda: defaultdict(list))
    _read: tuple[int, float] = (0, 0)  # how many of the bot's messages, and when
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def outcomes(self, message: Message) -> list[Message]:
        with self._lock:
            count, when = self._read
            if time.monotonic() - when > 0.04:
                said = self.lark.bot_messages()
                for each in said[count:]:
                    if is_outcome(each.text):
                        self._outcomes[each.parent].append(each)
                self._read = len(said), time.monotonic()
                self.model.requests.clear()  # each holds a whole history
            return self._outcomes[message.id]

    def processes(self) -> dict[psutil.Process, list[str]]:
        """All that the service has started, orphans too."""
        return {
            process: command
            for process, command in below(psutil.Process()).items()
            if "postgres" not in command[0] and process != self.service.process
        }

    def note_leftovers(self, processes: dict[psutil.Process, list[str]], after: str) -> None:
        self.leftovers += (f"{' '.join(command)[:120]} outlived {after}" for command in processes.values())


@contextmanager
def open_stage(database: str, source: Path, state: Path, log: Path, patience: float) -> Iterator[Stage]:
    """longwatch's home is in the folder `state`."""
    adopt_orphans()
    with ExitStack() as stack:
        folder = stack.enter_context(scratch_user())
        postgres = stack.enter_context(Postgres()) if database == "postgres" else None
        lark, agents = stack.enter_context(Lark(_LARK)), Agents()
        model = stack.enter_context(ScriptedModel(agents))
        os.environ["LONGWATCH_HOME"] = str(state / "home")
        os.environ["CODEX_HOME"] = str(write_codex_home(folder / "codex", model.url))
        if postgres:
            os.environ["LONGWATCH_DATABASE_URL"] = postgres.create_database()
        home, app = Home.open(), lark.add_app()
        home.config.write_text(f"max_hosts = {MOST_HOSTS}\n")
        team = Team(lark, app, home, None, folder / "shop")
        chats = _bind_chats(team)
        team.store.close()
        service = Service(source, log, patience)
        stage = Stage(folder, home, team.shop, lark, app, chats, model, agents, service, postgres, patience)
        if not service.start():
            raise RuntimeError(f"the service did not start; see {log}")
        stack.callback(_end_everything, stage)
        lark.wait_for_connection(app, patience)
        yield stage


def _bind_chats(team: Team) -> dict[str, Chat]:
    """A read-only Topic group, a writable one, an ordinary group, and DMs."""
    lark, app = team.lark, team.app
    writable, ordinary = lark.add_group("Writers", app), lark.add_group("Plain", app, topics=False)
    places = (team.group, team.group, writable, ordinary, lark.dm(app, "eli"), lark.dm(app, "fay"))
    chats = dict(zip(PEOPLE, places, strict=True))
    for person, chat in chats.items():
        if chat is not team.group:
            team.bind(chat, allow=[person], write=chat is writable)
    return chats | {OWNER: team.dm}


def _end_everything(stage: Stage) -> None:
    stage.service.kill()
    for process in stage.processes():
        with suppress(psutil.NoSuchProcess):
            process.kill()
