"""One user, with both programs, the scripted model and a simulated Lark."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from acceptance.harness import own_user
from acceptance.upgrade.agents import Agents
from benchmarks.peers.install import RELEASED_PROGRAM
from longwatch.testing.lark.scene import TeamScene
from longwatch.testing.model import ScriptedModel, write_codex_home
from tests.support.cli import Cli
from tests.support.postgres import Postgres
from tests.support.scratch import scratch_folder

PATIENCE = 300


@dataclass(frozen=True)
class Stage:
    old: Cli
    new: Cli
    model: ScriptedModel
    agents: Agents
    team: TeamScene
    folder: Path  # for projects and backups
    postgres: Postgres

    def empty_database(self, kind: str) -> str:
        if kind == "postgres":
            return self.postgres.create_database()
        return f"sqlite://{Path.home()}/{os.urandom(4).hex()}.db"


@contextmanager
def open_stage(postgres: Postgres) -> Iterator[Stage]:
    with ExitStack() as stack:
        stack.enter_context(own_user())
        folder, output = (stack.enter_context(scratch_folder()) for _ in range(2))
        agents = Agents()
        model, team = stack.enter_context(ScriptedModel(agents)), TeamScene(stack)
        os.environ["CODEX_HOME"] = str(write_codex_home(Path.home() / ".codex", model.url))
        old = stack.enter_context(closing(Cli(folder, output, RELEASED_PROGRAM)))
        new = stack.enter_context(closing(Cli(folder, output)))
        yield Stage(old, new, model, agents, team, folder, postgres)
