"""What a goal, a todo, a turn or a conversation changed, as a list of files or a patch."""

from functools import lru_cache
from pathlib import Path

from longwatch.core.base.lookup import get, known
from longwatch.core.base.model import Conversation, Goal, GoalState, Todo, Turn
from longwatch.core.goals import spans
from longwatch.core.goals.owners import shares
from longwatch.core.goals.report.history import describe
from longwatch.core.measures import tries
from longwatch.errors import Code, Conflict, NotFound
from longwatch.home import Home
from longwatch.operations.stopping import wait_for_stop
from longwatch.store.database import Store
from longwatch.store.transaction import Transaction
from longwatch.texts import Action, Phrase
from longwatch.workspace.applying import branch_changes, branch_comparison, branch_subjects
from longwatch.workspace.comparisons import Comparison
from longwatch.workspace.moved_branches import left_at
from longwatch.workspace.repository import Repository
from longwatch.workspace.snapshots import FileChange, Snapshots
from longwatch.workspace.trees import Span


def changed_files(home: Home, store: Store, id: str) -> list[FileChange]:
    snapshots, found = _goal_spans(home, store, id)
    return snapshots.changes(found)


def goal_diff(home: Home, store: Store, id: str, limit: int | None = None) -> str:
    wait_for_stop(home, store, id, saved=True)
    snapshots, found = _goal_spans(home, store, id)
    return snapshots.diff(found, limit) if found else ""


def part_files(home: Home, store: Store, id: str) -> list[FileChange]:
    snapshots, found = part_spans(home, store, id)
    return snapshots.changes(found)


def part_diff(home: Home, store: Store, id: str, limit: int | None = None) -> str:
    snapshots, found = part_spans(home, store, id)
    return snapshots.diff(found, limit) if found else ""


def part_spans(home: Home, store: Store, id: str) -> tuple[Snapshots, list[Span]]:
    """What the todo or the turn with this id wrote, even if that has been taken back since."""
    goal, found = store.read(written_by, id)
    return goal_snapshots(home, goal), found


def written_by(tx: Transaction, id: str) -> tuple[Goal, list[Span]]:
    part = get(tx, Turn, id) if _kind(id) == "u" else get(tx, Todo, id)
    if part.goal is None:
        message = "{} is a turn of a chat, whose changes are kept as a whole; see those of {}"
        raise NotFound(Code.NOT_FOUND, message, part.id, part.conversation)
    goal = get(tx, Goal, part.goal)
    if isinstance(part, Turn) and (tried := tries.of_turn(tx, part.id)) and tried.first and tried.last:
        return goal, [(tried.first, tried.last)]
    found = shares.of_turn(tx, goal, part) if isinstance(part, Turn) else shares.of_todo(tx, goal, part).work
    return goal, [(span.first, span.last) for span in found if span.last]


def conversation_files(home: Home, store: Store, id: str) -> list[FileChange]:
    """What its branch has that the owner's checkout lacks. Paths start at the top of the repository."""
    dir, branch = conversation_branch(home, store.read(get, Conversation, id))
    return branch_changes(Path(dir), branch)


def conversation_diff(home: Home, store: Store, id: str, limit: int | None = None) -> str:
    wait_for_stop(home, store, id, saved=True)
    dir, branch = conversation_branch(home, store.read(get, Conversation, id))
    return branch_comparison(Path(dir), branch).patch(limit)


def comparison(home: Home, store: Store, id: str) -> Comparison:
    """For a goal, a todo, a turn or a conversation."""
    if _kind(id) == "c":
        dir, branch = conversation_branch(home, store.read(get, Conversation, id))
        return branch_comparison(Path(dir), branch)
    snapshots, found = (_goal_spans if _kind(id) == "g" else part_spans)(home, store, id)
    return _compared(home, snapshots.folder, tuple(found), snapshots.trees.store.era())


def other_commits(home: Home, goal: Goal) -> list[str]:
    """The subjects of commits that applying would bring too, although they are not the goal's work."""
    if not (goal.branch and goal.dir and goal.ended) or goal.discarded or goal.machine != home.machine:
        return []
    return (
        branch_subjects(Path(goal.dir), goal.branch, of_others=True)
        if Repository.find(Path(goal.dir))
        else []
    )


def moved_after_end(home: Home, goal: Goal) -> str | None:
    """What to say if the branch of a goal that is done is no longer its result."""
    if goal.state is not GoalState.DONE or not goal.branch or goal.machine != home.machine:
        return None
    owner = Repository.find(Path(known(goal.dir)))
    if left := owner and left_at(owner, goal.branch, known(goal.ended)):
        message = "{} has been moved since {} ended; the goal's report and diff are of the commit {}"
        return Phrase(message, goal.branch, goal.id, left[:12])
    return None


def between(home: Home, store: Store, id: str, before: str, after: str) -> Comparison:
    """A `comparison` again, as it was, whatever has changed since."""
    if _kind(id) == "c":
        dir, _ = conversation_branch(home, store.read(get, Conversation, id))
        return Comparison(Repository.require(Path(dir)).git, before, after)
    return Snapshots(home, home.work).between(before, after)


@lru_cache(maxsize=4)
def _compared(home: Home, folder: Path, found: tuple[Span, ...], era: object) -> Comparison:
    """Pruning begins a new `era`, which may lack the trees that were written for showing."""
    return Snapshots(home, folder).comparison(found)


def _kind(id: str) -> str:
    return id.strip().lower()[:1]


def conversation_branch(home: Home, conversation: Conversation) -> tuple[str, str]:
    """The owner's folder, and the branch there."""
    if conversation.branch is None or conversation.dir is None:
        if conversation.moves:
            last = describe(conversation.moves[-1])
            raise Conflict(Code.NO_BRANCH, "{} has no branch now; its work was {}", conversation.id, last)
        message = "{} has no branch; its changes, if any, are in its folder already"
        raise Conflict(Code.NO_BRANCH, message, conversation.id)
    if conversation.machine not in (None, home.machine):
        message = "the files of {} are on {}; ask there"
        raise Conflict(Code.OTHER_MACHINE, message, conversation.id, conversation.machine)
    return conversation.dir, conversation.branch


def _goal_spans(home: Home, store: Store, id: str) -> tuple[Snapshots, list[Span]]:
    goal = store.read(get, Goal, id)
    snapshots = goal_snapshots(home, goal)
    if goal.manual:  # no turns: all that has changed since it was added
        if goal.start is None:
            message = "{}'s files were not recorded; {}"
            raise Conflict(
                Code.NO_START,
                message,
                goal.id,
                Action(
                    Phrase("a manual goal has them only with a check"), "add a manual goal with a --check"
                ),
            )
        return snapshots, [(goal.start.snapshot, goal.closing.snapshot or snapshots.take())]
    return snapshots, closed_spans(snapshots, store.read(spans.list_spans, goal.id, goal.folder))


def closed_spans(snapshots: Snapshots, found: list[spans.Span]) -> list[Span]:
    return [(span.first, span.last or snapshots.take()) for span in found]


def goal_snapshots(home: Home, goal: Goal) -> Snapshots:
    require_here(home, goal)
    return Snapshots(home, Path(goal.folder or home.work))


def require_here(home: Home, goal: Goal) -> None:
    if goal.machine not in (None, home.machine):
        raise Conflict(Code.OTHER_MACHINE, "goal {}'s files are on {}; ask there", goal.id, goal.machine)
