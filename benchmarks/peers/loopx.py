"""LoopX, through its CLI, with its daemon warm and no agent at all."""

import json
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
from msgspec.structs import replace

from benchmarks.harness import Sample, median, time_process
from benchmarks.peers.figures import ROUNDS, TODOS, Figures, Round, expect, summarise
from benchmarks.peers.install import scratch_project

AGENT = ("--agent-id", "worker")
# LoopX wants this account of the plan with each report of progress.
VISION = {
    "schema_version": "goal_vision_replan_contract_v0",
    "state": "vision_patch_proposed",
    "vision_patch": {"acceptance_summary": "A step passed its check."},
    "path_delta": {
        "outcome": "continue",
        "prior_assumption": "The steps are in order.",
        "observed_reality": "The check passed.",
        "retained": ["Every other step"],
        "evidence_refs": ["evidence:check"],
    },
}
RESULT = {
    "schema_version": "loopx_turn_result_v0",
    "result_kind": "validated_completion",
    "completed_phases": ["host_execute", "typed_result"],
    "classification": "validated_progress",
    "summary": "The check passed.",
    "recommended_action": "Take the next step.",
    "next_action": "Take the next step.",
    "delivery_batch_scale": "implementation",
    "delivery_outcome": "outcome_progress",
    "vision_unchanged_reason": "The steps are in order.",
}
# The least that a headless host can do: keep the request, and report success.
INSTANT_HOST = f"""
import json, sys
request = sys.stdin.read()
with open(sys.argv[1], "w") as kept:
    kept.write(request)
print(json.dumps({RESULT!r} | {{"turn_key": json.loads(request)["turn_key"]}}))
"""


class Goal:
    def __init__(self, project: Path) -> None:
        self.project = project
        self.todos = [f"todo_{number:024x}" for number in range(TODOS)]
        self.page = project / ".loopx/goals/bench/ACTIVE_GOAL_STATE.md"

    def loopx(self, words: str, *more: str, output: str = "json") -> Sample:
        command = ["loopx", "--format", output, *words.split(), *more, "--goal-id", "bench"]
        sample = time_process(command, cwd=self.project)
        if output == "json":
            answer = json.loads(sample.stdout)
            worked = all(
                answer.get(flag) is not False for flag in ("ok", "should_run", "changed", "appended")
            )
        else:
            worked = sample.stdout and "- ok: `False`" not in sample.stdout[:200]
        expect(worked, f"loopx {words} to work, but it said {sample.stdout[:2000]}")
        return sample

    def seed(self, handoff: str) -> None:
        """There is no bulk add. Its importer turns a goal page into the SQLite store that new goals get."""
        lines = ["---", "status: active", 'objective: "Finish"', "---", "", "# Active Goal State", ""]
        lines += ["## Objective", "", "> Finish", "", "## User Todo / Owner Review Reading Queue", ""]
        lines += ["## Agent Todo", ""]
        for number, todo in enumerate(self.todos):
            lines.append(f"- [ ] [P1] Step {number}")
            lines.append(f"  <!-- loopx:todo todo_id={todo} status=open task_class=advancement_task -->")
        self.page.parent.mkdir(parents=True)
        self.page.write_text("\n".join([*lines, "", "## Next Action", "", "- Take the next step.", ""]))
        goal = {
            "id": "bench",
            "domain": "bench",
            "role": "controller",
            "status": "active",
            "repo": str(self.project),
            "state_file": str(self.page.relative_to(self.project)),
            "adapter": {"kind": "generic_project_goal_v0", "status": "connected"},
            "coordination": {"agent_model": "peer_v1", "registered_agents": [AGENT[1]]},
        }
        registry = {"schema_version": "0.1", "common_runtime_root": f"{Path.home()}/.loopx", "goals": [goal]}
        (self.project / ".loopx/registry.json").write_text(json.dumps(registry))
        prepare = "coordination-shadow prepare-import --operation-id seed --provider sqlite"
        plan = json.loads(self.loopx(prepare, "--target-handoff-mode", handoff).stdout)["cold_import"]
        apply = "coordination-shadow apply-import --operation-id seed --writers-stopped --execute"
        self.loopx(apply, "--plan-sha256", plan["plan_sha256"])
        self.loopx("sync-global")

    def heartbeat_round(self, todo: str) -> Round:
        """The commands that its heartbeat prompt has an agent run for one todo, then the other COMMANDS."""
        turn = (*AGENT, "--turn-instance-id", f"turn-{todo}")
        lease = ("--todo-id", todo, "--task-lease-idempotency-key", f"lease-{todo}")
        vision = Path.home() / "vision.json"
        vision.write_text(json.dumps(VISION))
        guard = "quota should-run --runtime-profile generic_cli"
        complete = "todo complete --evidence passed --task-lease-expected-version 1"
        report = (
            "refresh-state --classification validated_progress"
            " --delivery-batch-scale implementation --delivery-outcome outcome_progress"
        )
        steps = {
            "next": self.loopx(guard, *turn),
            "select": self.loopx(guard, *turn, "--todo-id", todo),
            "read": time_process(["cat", self.page]),  # the guard's answer requires it
            "claim": self.loopx("todo claim", *AGENT, *lease, "--claimed-by", AGENT[1]),
            "done": self.loopx(complete, *turn, *lease),
            "report": self.loopx(report, *turn, "--todo-id", todo, "--agent-vision-json", str(vision)),
            "spend": self.loopx(
                "quota spend-slot --slots 1 --source heartbeat --execute", *turn, "--todo-id", todo
            ),
        }
        return steps | {
            "heartbeat": together(steps.values()),
            "add": self.loopx("todo add --role agent", "--text", f"After {todo}"),
            "status": self.loopx("status", output="markdown"),
            "list": self.loopx("todo list", output="markdown"),
        }

    def headless_turn(self, todo: str) -> Sample:
        """One `turn run-once`. The sample's text is the request that the host was given."""
        request = Path.home() / "request.json"
        host = json.dumps([sys.executable, "-ISc", INSTANT_HOST, str(request)])
        sample = self.loopx(
            "turn run-once --host generic-cli --execution-mode isolated-headless --execute",
            *AGENT,
            *("--todo-id", todo, "--turn-instance-id", f"turn-{todo}", "--project", str(self.project)),
            *("--host-command-json", host, "--validation-command-json", '["true"]'),
        )
        return Sample(sample.ms, sample.rss_mb, request.read_text())

    def expect_done(self) -> None:
        done = json.loads(self.loopx("todo list --status done").stdout)["todos"]
        expect(len(done) == ROUNDS, f"{ROUNDS} finished LoopX todos, not {len(done)}")


def together(samples: Iterable[Sample]) -> Sample:
    ms, rss_mb, texts = zip(*((sample.ms, sample.rss_mb, sample.stdout) for sample in samples), strict=True)
    return Sample(sum(ms), max(rss_mb), "".join(texts))


def daemons() -> list[psutil.Process]:
    """The Node runtimes that this scratch user's commands started; each leaves its id in TMPDIR."""
    temp = Path(os.environ["TMPDIR"])
    pids = [json.loads(record.read_text())["pid"] for record in temp.glob("loopx-*/runtime-*.json")]
    running = [psutil.Process(pid) for pid in pids if psutil.pid_exists(pid)]
    return [process for process in running if process.environ().get("TMPDIR") == str(temp)]


@contextmanager
def seeded_goal(handoff: str) -> Iterator[Goal]:
    with scratch_project("loopx") as project:
        try:
            goal = Goal(project)
            goal.seed(handoff)
            yield goal
            goal.expect_done()
        finally:
            for daemon in daemons():
                daemon.terminate()


def measure() -> Figures:
    with seeded_goal("hard_lease") as goal:
        rounds = [goal.heartbeat_round(todo) for todo in goal.todos[:ROUNDS]]
        daemon_mb = sum(daemon.memory_info().rss for daemon in daemons()) / 1e6
    # `run-once` takes no lease, and a goal with hard leases, the default, refuses its result.
    with seeded_goal("soft_claim") as goal:
        turns = [goal.headless_turn(todo) for todo in goal.todos[:ROUNDS]]
    rounds = [{**samples, "headless": turn} for samples, turn in zip(rounds, turns, strict=True)]
    text_bytes = {
        path: median(len(samples[path].stdout.encode()) for samples in rounds)
        for path in ("heartbeat", "headless")
    }
    return replace(summarise(rounds), daemon_mb=daemon_mb, text_bytes=text_bytes)
