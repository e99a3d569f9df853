"""The Hermes kanban, through its CLI. It exits 0 even when it fails, so its answers are read."""

import json

from benchmarks.harness import Sample, time_process
from benchmarks.peers.figures import ROUNDS, TODOS, Figures, Round, expect, summarise
from benchmarks.peers.install import scratch_project

# It has no import command, and a hundred runs of `create` would take most of a minute.
SEED = f"""
from hermes_cli.kanban_db import connect, create_task
board = connect()
print(*(create_task(board, title=f"Step {{n}}", assignee="default") for n in range({TODOS})))
"""


def measure() -> Figures:
    with scratch_project("hermes") as project:

        def kanban(*words: str) -> Sample:
            sample = time_process(["hermes", "kanban", *words], cwd=project)
            expect(sample.stdout, f"an answer to hermes kanban {words[0]}")
            return sample

        def work_on(todo: str) -> Round:
            samples = {
                "add": kanban("create", f"After {todo}", "--assignee", "default", "--json"),
                "next": kanban("dispatch", "--dry-run", "--max", "1", "--json"),
                "claim": kanban("claim", todo),
                "done": kanban("complete", todo, "--result", "passed"),
                "status": kanban("stats"),
                "list": kanban("list"),
            }
            expect(json.loads(samples["next"].stdout)["spawned"], "Hermes to pick a task")
            return samples

        kanban("init")
        todos = time_process(["python", "-c", SEED], cwd=project).stdout.split()
        rounds = [work_on(todo) for todo in todos[:ROUNDS]]
        done = json.loads(kanban("list", "--status", "done", "--json").stdout)
        expect(len(done) == ROUNDS, f"{ROUNDS} finished Hermes tasks")
        return summarise(rounds)
