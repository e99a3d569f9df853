"""Everything that a run needs: a database, the chat services, GitHub, the model, folders and the service."""

import os
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from campaign.agents import Agents
from campaign.chats import CHATS, PEOPLE, Chats, Message
from campaign.checker import Asked, is_outcome
from campaign.disks import Disk
from campaign.projects import Project
from campaign.service import Service, adopt_orphans, below, within
from longwatch.core.base import actors
from longwatch.core.channels import bindings
from longwatch.home import Home
from longwatch.testing.github import Fault, Hub
from longwatch.testing.model import ScriptedModel, write_codex_home
from longwatch.testing.scenes import open_scene
from tests.support.crew import Served
from tests.support.postgres import Postgres
from tests.support.scratch import scratch_user

MOST_HOSTS = 12
_CONFIG = f"max_hosts = {MOST_HOSTS}\n[github]\nwrite_seconds = 0\nsettle_seconds = 1\n"


@dataclass
class Stage:
    folder: Path
    home: Home
    homes: Disk
    workspaces: Disk
    chats: list[Chats]
    hub: Hub
    model: ScriptedModel
    agents: Agents
    service: Service
    postgres: Postgres | None
    patience: float  # how long anyone waits for anything
    asked: list[tuple[Asked, Message, Chats]] = field(default_factory=list)
    leftovers: list[str] = field(default_factory=list)
    crashes: list[str] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    projects: list[Project] = field(default_factory=list)
    moves: dict[Path, str] = field(default_factory=dict)  # the owner's that are under way, by their folders
    held_pushes: list[Fault] = field(default_factory=list)
    _outcomes: defaultdict[str | None, list[Message]] = field(default_factory=lambda: defaultdict(list))
    _read: Counter[str] = field(default_factory=Counter)  # how many of each bot's messages
    _read_at: float = 0
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def new_project(self, name: str, repository: bool = True) -> Project:
        project = Project(self.workspaces.folder / name, self.workspaces.room, repository)
        project.create()
        self.projects.append(project)
        return project

    def outcomes(self, message: Message) -> list[Message]:
        with self._lock:
            if time.monotonic() - self._read_at > 0.04:
                for chats in self.chats:
                    said = chats.simulator.bot_messages()
                    for each in said[self._read[chats.name] :]:
                        if is_outcome(each.text):
                            self._outcomes[chats.parent_of(each)].append(each)
                    self._read[chats.name] = len(said)
                self._read_at = time.monotonic()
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
def open_stage(
    database: str, channels: Sequence[str], source: Path, disks: Path, log: Path, patience: float
) -> Iterator[Stage]:
    """`disks` holds the folders `home` and `workspaces`."""
    adopt_orphans()
    with ExitStack() as stack:
        folder = stack.enter_context(scratch_user())
        postgres = stack.enter_context(Postgres()) if database == "postgres" else None
        chats, agents = [CHATS[kind](stack.enter_context(open_scene(kind))) for kind in channels], Agents()
        model = stack.enter_context(ScriptedModel(agents))
        homes, workspaces, hub = Disk(disks / "home"), Disk(disks / "workspaces"), stack.enter_context(Hub())
        os.environ.update(hub.env(token := hub.add_token("owner")))
        hub.sign_in(Path.home() / ".gitconfig", token)
        os.environ["LONGWATCH_HOME"] = str(homes.folder / "home")
        os.environ["CODEX_HOME"] = str(write_codex_home(folder / "codex", model.url))
        if postgres:
            os.environ["LONGWATCH_DATABASE_URL"] = postgres.create_database()
        home = Home.open()
        home.config.write_text(_CONFIG)
        served = Served(home, None, workspaces.folder / "shop")
        for each in chats:
            _bind(served, each)
        served.store.close()
        service = Service(source, log, patience)
        stage = Stage(folder, home, homes, workspaces, chats, hub, model, agents, service, postgres, patience)
        stage.projects.append(Project.adopt(served.shop, workspaces.room))
        if not service.start():
            raise RuntimeError(f"the service did not start; see {log}")
        stack.callback(_end_everything, stage)
        within(patience, lambda: all(each.scene.is_connected() for each in chats))
        yield stage


def _bind(served: Served, chats: Chats) -> None:
    scene = chats.scene
    served.add_app(scene.app, scene.secrets)
    for seat in {chats.seats[person].id: chats.seats[person] for person in PEOPLE}.values():
        people = [scene.person(person) for person in PEOPLE if chats.seats[person].id == seat.id]
        served.store.write(bindings.bind, actors.OWNER, scene.app.id, seat.id, "shop", seat.write, people)


def _end_everything(stage: Stage) -> None:
    stage.service.kill()
    for process in stage.processes():
        with suppress(psutil.NoSuchProcess):
            process.kill()
