"""Taking work away from a machine that is gone. Only the owner can know that it is."""

from collections.abc import Set

from msgspec import Struct
from msgspec.structs import replace

from longwatch.core.base import attention, workspaces
from longwatch.core.base.actors import Actor
from longwatch.core.base.goal_parts import Closing, Files
from longwatch.core.base.lookup import known
from longwatch.core.base.model import Conversation, Folder, Goal, GoalState, Todo, TodoState
from longwatch.core.dispatch import absence, runners
from longwatch.core.github import pulls, repos
from longwatch.core.goals import readiness
from longwatch.core.goals.steering import rounds
from longwatch.core.measures import tries
from longwatch.core.schedules.schedules import Schedule
from longwatch.core.turns import turns
from longwatch.errors import Code, Conflict, NotFound
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Transaction
from longwatch.text import one_line
from longwatch.texts import Action, Phrase
from longwatch.texts.actions import Do

_UNFINISHED = "state IN ('active', 'paused')"


class Holdings(Struct, frozen=True):
    """What is tied to one machine."""

    folders: list[Folder]
    goals: list[Goal]
    conversations: list[Conversation]
    schedules: list[Schedule]
    followed: list[Goal]  # for their pull requests

    @property
    def dirs(self) -> set[str]:
        places = (
            *self.folders,
            *self.goals,
            *self.followed,
            *self.conversations,
            *(each.spec.goal for each in self.schedules),
        )
        return {dir for place in places if (dir := getattr(place, "dir", None))}


class Adopted(Struct, frozen=True):
    machine: str
    workspaces: list[str]
    goals: list[str]
    conversations: list[str]
    schedules: list[str]
    missing: list[str]  # folders that this machine lacks; what needs them stays where it was


def holdings(tx: Transaction, machine: str) -> Holdings:
    return Holdings(
        tx.all(Folder, "machine = ? ORDER BY workspace", machine),
        tx.all(Goal, f"{_UNFINISHED} AND machine = ? ORDER BY number", machine),
        tx.all(Conversation, "goal IS NULL AND machine = ? ORDER BY number", machine),
        tx.all(Schedule, "machine = ? ORDER BY number", machine),
        pulls.followed(tx, machine),
    )


def machines_with_work(tx: Transaction) -> list[str]:
    return tx.column(
        "SELECT machine FROM folders "
        f"UNION SELECT machine FROM goals WHERE {_UNFINISHED} AND machine IS NOT NULL "
        "UNION SELECT machine FROM goals WHERE followed AND state = 'done' AND machine IS NOT NULL "
        "UNION SELECT machine FROM conversations WHERE goal IS NULL AND machine IS NOT NULL "
        "UNION SELECT machine FROM schedules WHERE machine IS NOT NULL ORDER BY machine"
    )


def restart_goal(
    tx: Transaction, actor: Actor, id: str, here: str, dir: str | None, path: str, keep_done: bool = False
) -> Goal:
    """Begin again in `dir` on this machine or, with none, on any machine that has the goal's workspace.

    Notes, answers, evidence and spending stay. Done todos open again, since their work is not in the new
    folder, unless the owner says that it is.
    """
    actor.require("restart a goal")
    goal = readiness.unfinished_goal(tx, id)
    if goal.machine in (None, here):
        cause = Phrase("goal {} waits for no other machine", goal.id)
        raise Conflict(
            Code.NOT_ELSEWHERE,
            "{}; {}",
            cause,
            Action(Do.SEE_STATUS, "see what it does wait for with `longwatch status`"),
        )
    _retire_lapsed(tx, goal.machine)
    if turns.running_turns(tx, goal.id) or (
        goal.state is GoalState.ACTIVE and absence.is_up(tx, goal.machine)
    ):
        message = (
            "{} still has a runner for goal {}; "
            "pause the goal first, or if that machine has only just died, try again in a minute"
        )
        raise Conflict(Code.MACHINE_UP, message, goal.machine, goal.id)
    if keep_done and goal.worktree:
        cause = Phrase("goal {} starts again on a new branch, without its earlier work", goal.id)
        raise Conflict(Code.ON_BRANCH, "{}; {}", cause, Action(None, "leave out --keep-done"))
    tx.emit(EventKind.GOAL_RESTARTED, goal=goal.id, machine=goal.machine)
    tx.run("DELETE FROM spans WHERE goal = ?", goal.id)  # their snapshots are on the other machine
    tx.run("UPDATE todos SET conversation = NULL WHERE goal = ? AND conversation IS NOT NULL", goal.id)
    if not keep_done:
        for todo in tx.all(Todo, "goal = ? AND state = 'done' ORDER BY number", goal.id):
            readiness.move(tx, todo, TodoState.OPEN, EventKind.TODO_REOPENED, summary=None, mending=False)
    tx.update(
        goal,
        machine=dir and here,
        dir=dir,
        path=path,
        folder=None if goal.worktree else dir,
        runner=None,
        branch=None,
        start=None,
        files=Files(),
        closing=Closing(dropped=goal.closing.dropped, flaky=goal.closing.flaky),
        # Nobody can now tell what the earlier turns did to tests or protected files.
        review=goal.review or (keep_done and goal.spent.anything),
    )
    rounds.restart_on_pull(tx, goal)
    tries.begin_again(tx, goal.id)
    absence.update_items(tx)
    return readiness.unfinished_goal(tx, goal.id)


def adopt(tx: Transaction, actor: Actor, machine: str, here: str, present: Set[str], path: str) -> Adopted:
    """Take over all of a machine's work whose folder is `present` here, or whose workspace is."""
    actor.require("take over a machine's work")
    if machine == here or machine not in machines_with_work(tx):
        others = ", ".join(name for name in machines_with_work(tx) if name != here) or Phrase("there is none")
        message = "'{}' is no other machine with work; name one ({})"
        raise NotFound(Code.NOT_FOUND, message, one_line(machine, 80), others)
    _retire_lapsed(tx, machine)
    if absence.is_up(tx, machine):
        message = "{} still has a runner; stop that first, or wait a minute if it died"
        raise Conflict(Code.MACHINE_UP, message, machine)
    held, adopted = holdings(tx, machine), Adopted(machine, [], [], [], [], [])

    def new_dir(dir: str | None, workspace: str | None) -> str | None:
        if folder := workspaces.folder_on(tx, workspace, here):
            return folder.dir
        if dir and dir not in present and dir not in adopted.missing:
            adopted.missing.append(dir)
        return dir if dir in present else None

    for folder in held.folders:
        if dir := new_dir(folder.dir, folder.workspace):
            tx.run("DELETE FROM folders WHERE workspace = ? AND machine = ?", folder.workspace, machine)
            if not workspaces.folder_on(tx, folder.workspace, here):
                workspaces.set_workspace(
                    tx, actor, folder.workspace, folder=replace(folder, machine=here, path=path)
                )
            adopted.workspaces.append(folder.workspace)
    for goal in held.goals:
        if dir := new_dir(goal.dir, goal.workspace):
            restart_goal(tx, actor, goal.id, here, dir, path, keep_done=dir == goal.dir and not goal.worktree)
            adopted.goals.append(goal.id)
    for goal in (each for each in held.followed if each.state is GoalState.DONE):
        if dir := new_dir(goal.dir, goal.workspace):
            _adopt_pull(tx, actor, goal, here, dir, path)
            adopted.goals.append(goal.id)
    for repo in repos.on_machine(tx, machine):
        if workspaces.folder_on(tx, repo.workspace, here):
            tx.update(repo, machine=here)
    for chat in held.conversations:
        if (dir := new_dir(chat.dir, chat.workspace)) or chat.dir is None:
            tx.update(chat, machine=here, dir=dir, path=path, runner=None, branch=None)
            adopted.conversations.append(chat.id)
    for schedule in held.schedules:
        if dir := new_dir(schedule.spec.goal.dir, schedule.workspace):
            spec = replace(schedule.spec.goal, machine=here, dir=dir, path=path)
            tx.update(schedule, machine=here, spec=replace(schedule.spec, goal=spec))
            adopted.schedules.append(schedule.id)
    absence.update_items(tx)
    tx.emit(EventKind.WORKSPACE_ADOPTED, machine=machine, by=here)
    return adopted


def _adopt_pull(tx: Transaction, actor: Actor, goal: Goal, here: str, dir: str, path: str) -> None:
    """Take over a goal that is done, for its pull request. A result that was never pushed is made again."""
    pull = known(goal.pull)
    if pull.ended or pull.round == goal.round_number:  # all its work is on GitHub
        tx.update(goal, machine=here, dir=dir, path=path, worktree=True, folder=None, branch=None)
        tx.run("DELETE FROM spans WHERE goal = ?", goal.id)
    elif goal.outcome == "undone" or goal.abandoned:
        pulls.let_go(tx, actor, goal.id)
    elif dir == goal.dir and not goal.worktree:  # its work is in the folder, so a turn would change nothing
        pulls.let_go(tx, actor, goal.id)
        said = Phrase("the change of {} can no longer be told from yours; push it yourself", goal.id)
        attention.raise_item(tx, "pull", goal.id, said, goal=goal.id)
    else:
        text = "Finish the work that was done again\n\nThe first result was left on a machine that is gone."
        rounds.continue_goal(tx, actor, goal.id, text, outside=bool(goal.round and goal.round.outside))
        restart_goal(tx, actor, goal.id, here, dir, path)


def _retire_lapsed(tx: Transaction, machine: str) -> None:
    for runner in runners.list_runners(tx):
        if runner.machine == machine:
            runners.retire(tx, runner.id, only_if_expired=True)
