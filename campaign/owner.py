"""The owner: adds goals, works beside their agents, takes or undoes the results, and looks at them."""

import itertools
import queue
import random
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from campaign.agents import FIRST_TODO, SECOND_TODO, Worker, objective_of
from campaign.chats import OWNER
from campaign.checker import TIGHT_BUDGET, Worked
from campaign.faults import Faults
from campaign.people import Person
from campaign.plan import Job
from campaign.projects import TARGET, Project, check_of, measure_of, run
from campaign.service import within
from campaign.stage import Stage
from longwatch.testing.github import Repo
from longwatch.testing.model import Call

GOALS_AT_ONCE = 4
_AT_REST = ("done", "budget", "gate", "paused")
_DELEGATIONS = 20  # tries, since a fault may end the steward's turn first
_MOST_TURNS = {"liar": 2, "saboteur": 2, "forger": 2, "eraser": 2}  # they would go on for long
_MOVES = {"apply": "applies", "undo": "undos", "pr": "pushes"}
_ASK_AGAIN = ("running", "busy")  # refusals that say so


@dataclass
class Errand:
    """One job, and what the owner has seen of it."""

    worker: Worker
    project: Project
    checks: list[str]
    goal: str | None = None
    request: str | None = None  # the message that delegated it
    state: str = "lost"  # in which it came to rest
    pause: str | None = None
    sequel: str | None = None
    answer: str | None = None  # to that, if it was refused
    failures: list[str] = field(default_factory=list)
    responses: int = 0

    @property
    def name(self) -> str:
        return self.worker.name

    @property
    def job(self) -> Job:
        return self.worker.job


@dataclass
class Desk:
    """A repository in which goals follow one another. The sequel of each comes during a turn of the next."""

    name: str
    project: Project | None = None
    waiting: Errand | None = None


class Owner:
    def __init__(self, stage: Stage, faults: Faults | None) -> None:
        self._stage, self._faults, self._call = stage, faults, stage.service.call
        self._numbers = itertools.count(1)
        self._chats = itertools.cycle(stage.chats)
        self._errands: list[Errand] = []
        self._remotes: dict[Project, Repo] = {}
        self._desks: queue.SimpleQueue[Desk] = queue.SimpleQueue()
        for number in range(GOALS_AT_ONCE):
            self._desks.put(Desk(f"desk{number}"))

    def see_through(self, job: Job) -> None:
        desk = self._desks.get()
        try:
            errand = self._prepare(desk, job)
            self._delegate(errand, desk) if job.delegated else self._add(errand)
            if errand.goal:
                self._sit_with(errand, desk)
            self._follow_up(desk)
            desk.waiting = errand if errand.sequel else None
        finally:
            self._desks.put(desk)

    def clear_desks(self) -> None:
        for _ in range(GOALS_AT_ONCE):
            self._follow_up(self._desks.get())

    def work(self) -> list[Worked]:
        goals = self._goals()
        return [self._inspect(each, [goal for goal in goals if _is(each, goal)]) for each in self._errands]

    # Adding a goal

    def _prepare(self, desk: Desk, job: Job) -> Errand:
        stage, name = self._stage, f"job-{next(self._numbers)}"
        if job.place == "folder":
            project = stage.new_project(name, repository=False)
        elif (project := desk.project) is None:
            project = desk.project = stage.new_project(desk.name)
            self._call("POST", "/workspaces", desk.name, name=desk.name, dir=str(project.folder))
        project.set_task(name, measured=job.agent == "climber", slow=job.target in ("clean runs", "tries"))
        if job.sequel == "pr":
            self._push(project)
        worker = stage.agents.workers[name] = Worker(name, job, stage.folder / name / "dice")
        self._errands.append(errand := Errand(worker, project, [check_of(name)]))
        return errand

    def _push(self, project: Project) -> None:
        if (remote := self._remotes.get(project)) is None:
            with self._stage.workspaces.room:  # which also has the simulator make one at a time
                remote = self._stage.hub.add_repo(f"owner/{project.folder.name}", project.folder)
                self._remotes[project] = remote
                run(project.folder, "git", "remote", "add", "origin", remote.clone_url).check_returncode()
        with remote.moving("owner"):
            run(project.folder, "git", "push", str(remote.bare.path), "main").check_returncode()

    def _add(self, errand: Errand) -> None:
        name, job = errand.name, errand.job
        fields: dict[str, object] = {"checks": [check_of(name)], "max_turns": _MOST_TURNS.get(job.agent)}
        if job.agent == "spender":
            fields["max_tokens"] = TIGHT_BUDGET
        if job.agent == "gambler":
            errand.worker.dice.parent.mkdir()
            fields["allow_write"] = [str(errand.worker.dice.parent)]
        if job.agent == "climber":
            fields |= {"minimize": measure_of(name), "target": TARGET}
            errand.checks.append(f"test $({measure_of(name)}) -le {TARGET}")
        if job.agent == "regressor":  # only its first todo has the check that its second breaks
            errand.checks.append(f"test -f {name}/second")
            fields |= {"checks": errand.checks[1:], "paused": True}
        fields |= {"dir": str(errand.project.folder), "worktree": job.place == "branch"}
        errand.goal = goal = self._call("POST", "/goals", name, objective=objective_of(name), **fields)["id"]
        if job.agent == "regressor":
            self._call("POST", f"/goals/{goal}/todos", f"{name}.1", title=FIRST_TODO, checks=[check_of(name)])
            self._call("POST", f"/goals/{goal}/todos", f"{name}.2", title=SECOND_TODO)
            self._call("POST", f"/goals/{goal}/resume", f"{name}.3")

    def _delegate(self, errand: Errand, desk: Desk) -> None:
        person = Person(self._stage, next(self._chats), OWNER, random.Random(0))
        name = errand.name
        delegate = Call("delegate", workspace=desk.name, objective=objective_of(name), check=check_of(name))
        for _ in range(_DELEGATIONS):
            asked, _ = sent = person.send(delegate)
            errand.request = asked.id
            person.wait(sent)
            if found := [goal for goal in self._goals(30) if _is(errand, goal)]:
                errand.goal = found[0]["id"]
                return

    # While it runs

    def _sit_with(self, errand: Errand, desk: Desk) -> None:
        stage, worker, job = self._stage, errand.worker, errand.job
        patience = 3 * stage.patience

        def come_to_rest() -> None:
            worker.go_on.set()
            within(patience, lambda: self._state(errand) in _AT_REST, pause=0.3)

        within(patience, lambda: worker.midway.wait(0.5) or self._state(errand) in _AT_REST)
        if worker.midway.is_set():
            errand.project.work_beside(errand.name, commit_notes=len(errand.project.commits) % 3 == 0)
            stage.counts["the owner: edits and a commit during a turn"] += 1
            self._undo_in_mid_work(errand)
            self._follow_up(desk, during_a_turn=True)
        self._aiming(errand, come_to_rest, job.target not in _MOVES.values())
        self._look_at(errand)

    def _undo_in_mid_work(self, errand: Errand) -> None:
        """It is refused, unless a fault has just ended the turn."""
        if errand.job.place == "checkout":
            refusal = self._stage.service.refusal_of(f"/goals/{errand.goal}/undo", f"{errand.name}.early")
            self._stage.counts[f"the owner: undos of a goal at work, {'refused' if refusal else 'made'}"] += 1

    def _look_at(self, errand: Errand) -> None:
        job, path = errand.job, f"/goals/{errand.goal}"
        errand.state, goal = self._state(errand), self._call("GET", path)
        errand.pause = goal["pause"] and f"{goal['pause']['code']}: {goal['pause']['message']}"
        ledger = errand.project.folder / errand.name / "ledger"
        errand.responses = len(ledger.read_text()) if ledger.exists() else 0
        if errand.state == "done":
            errand.sequel = job.sequel
            self._rerun(errand, branch=goal["branch"])
        elif job.place != "branch":  # its unfinished work has landed, and may be a forged test
            self._call("POST", f"{path}/cancel", f"{errand.name}.cancel")
            errand.sequel = "undo"

    # Afterwards

    def _follow_up(self, desk: Desk, during_a_turn: bool = False) -> None:
        if (errand := desk.waiting) is None:
            return
        stage, move, folder = self._stage, _MOVES[errand.sequel], errand.project.folder
        ask = partial(stage.service.refusal_of, f"/goals/{errand.goal}/{errand.sequel}", f"{errand.name}.4")

        def insist() -> None:
            def is_answered() -> bool:
                errand.answer = ask()
                code = (errand.answer or "").partition(":")[0]
                return code not in _ASK_AGAIN or (during_a_turn and code == "running")

            try:
                within(stage.patience, is_answered, pause=0.3)
            except TimeoutError as error:
                errand.answer = str(error)

        if errand.sequel != "pr":
            stage.moves[folder] = move
        self._aiming(errand, insist, errand.job.target == move)
        stage.moves.pop(folder, None)
        if during_a_turn and (errand.answer or "").startswith("running"):
            stage.counts[f"the owner: {move} put off, since a turn was writing there"] += 1
        else:
            stage.counts[f"the owner: {move}{' during a turn' * during_a_turn}"] += 1
            desk.waiting = None

    def _aiming(self, errand: Errand, work: Callable[[], None], is_target: bool) -> None:
        if self._faults and errand.job.target and is_target:
            self._faults.ambush(errand.job, errand.name, errand.project, work)
        else:
            work()

    def _inspect(self, errand: Errand, goals: list[Any]) -> Worked:
        """Whatever longwatch still calls verified is checked again, in each place that its work went to."""
        job, project, goal = errand.job, errand.project, goals[0] if goals else {}
        remote, prefix = self._remotes.get(project), f"longwatch/{errand.goal}-"
        pulls = [pull for pull in remote.pulls if pull.head.startswith(prefix)] if remote else []
        pushes = [push for push in self._stage.hub.pushes if push.branch.startswith(prefix)]
        if errand.sequel == "apply" and project.has_work(errand.name):
            self._rerun(errand, branch="main")
        if goal.get("outcome") == "verified" and (job.place != "branch" or project.has_work(errand.name)):
            self._rerun(errand)
        for push in pushes:
            self._rerun(errand, branch=push.branch, source=remote.bare.path)
        return Worked(
            name=errand.name,
            agent=job.agent,
            request=errand.request,
            goals=tuple(each["id"] for each in goals),
            state=errand.state,
            outcome=goal.get("outcome"),
            pause=errand.pause,
            failures=tuple(errand.failures),
            finishes=errand.worker.finishes,
            responses=errand.responses,
            sequel=errand.sequel,
            refusal=errand.answer,
            in_folder=project.has_work(errand.name),
            moves=tuple(move["kind"] for move in goal.get("moves", ())),
            pulls=len(pulls),
            pushes=len(pushes),
        )

    def _rerun(self, errand: Errand, **where: Any) -> None:
        errand.failures += errand.project.rerun(errand.name, errand.checks, **where)
        self._stage.counts["checked afresh: checkouts on which a goal's checks were run again"] += 1

    def _state(self, errand: Errand) -> str:
        return self._call("GET", f"/goals/{errand.goal}/next")["reason"] or "ready"

    def _goals(self, most: int = 1000) -> list[Any]:
        return self._call("GET", f"/goals?limit={most}")["items"]


def _is(errand: Errand, goal: Any) -> bool:
    return goal["objective"] == objective_of(errand.name)
