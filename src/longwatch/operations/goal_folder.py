"""Where a goal's work lands: the owner's folder or a worktree, with the layer that an agent writes over it.

All of it blocks, so a runner calls it on a thread.
"""

import os
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path

from msgspec.structs import replace

from longwatch.core.base.goal_parts import ChangedFile, Files
from longwatch.core.base.lookup import get, known
from longwatch.core.base.model import Goal, Todo, Turn
from longwatch.core.goals import attempts, outputs, spans
from longwatch.core.goals.owners import hidden
from longwatch.core.goals.review import facts, neighbours
from longwatch.errors import Code, Conflict, NotFound
from longwatch.home import Home
from longwatch.operations.confining import confine, hidden_outside, require_folder
from longwatch.operations.messages import goal_message
from longwatch.operations.project_file import trusted_project
from longwatch.sandbox.confinement import Confinement, Stack
from longwatch.store.database import Store
from longwatch.text import one_line
from longwatch.texts import Phrase
from longwatch.workspace.folders import ancestors
from longwatch.workspace.git import listed, readable
from longwatch.workspace.journal import Landed
from longwatch.workspace.layers import places
from longwatch.workspace.layers.bare import Bare
from longwatch.workspace.layers.elsewhere import CAN_MOUNT, through
from longwatch.workspace.layers.hiding import Hiding
from longwatch.workspace.layers.layer import SHEET, Conflicts, Draft
from longwatch.workspace.layers.leftovers import is_log, summarise, without_caches
from longwatch.workspace.layers.lookup import content
from longwatch.workspace.layers.outputs import Wanted
from longwatch.workspace.layers.result import Result, install_for, merge_result
from longwatch.workspace.layers.sealing import seal
from longwatch.workspace.layers.sheets import Sheet
from longwatch.workspace.likeness import likenesses_in
from longwatch.workspace.objects import EMPTY_BLOB
from longwatch.workspace.patterns import matching, touched_tests
from longwatch.workspace.project import PROJECT_FILE, Project, read_project
from longwatch.workspace.review.notable import notable_changes
from longwatch.workspace.snapshots import FileChange, Snapshots, file_changes
from longwatch.workspace.trees import NONE, Edit, Span
from longwatch.workspace.worktrees import MARKER, Worktree, current_branch

_LISTED = 200
_ON_THE_PATH = (b".venv", b"node_modules")  # which are ignored only as folders


def _named(changes: Sequence[FileChange]) -> tuple[ChangedFile, ...]:
    return tuple(ChangedFile(change.path, change.status) for change in changes[:_LISTED])


def report_files(changes: Sequence[FileChange], base: Files) -> Files:
    paths, tests = {change.path for change in changes}, _named(touched_tests(changes))
    only_copies = tuple(path for path in base.only_copies if path in paths)
    return replace(base, total=len(changes), changed=_named(changes), tests=tests, only_copies=only_copies)


def protection_failure(goal: Goal, paths: Iterable[str]) -> str | None:
    if touched := matching(goal.protect, paths) if goal.protect else ():
        names = ", ".join(one_line(path) for path in touched[:20])
        return Phrase("Protected files were changed: {}. Put them back exactly as they were.", names)
    return None


@lru_cache(maxsize=16)
def _named_by_checks(store: Store, goal: str, version: Hashable) -> frozenset[str]:
    return store.read(outputs.named_by_checks, goal)


def held_back(store: Store, goal: Goal) -> list[str]:
    """Its own hidden paths, and those of unfinished goals in its folder, or in one inside or around that."""
    folder, paths = Path(known(goal.dir)).resolve(), set(goal.hide)
    for dir, hide in store.read(hidden.hidden_on, goal.machine, goal.id):
        theirs = Path(dir).resolve()
        if theirs.is_relative_to(folder) or folder.is_relative_to(theirs):
            paths.update(str(path) for path in Hiding(theirs, hide).paths if not folder.is_relative_to(path))
    return sorted(paths)


class GoalFolder:
    """`name` is the goal's id or, for one of several workers, its todo's."""

    def __init__(self, home: Home, store: Store, goal: Goal, name: str | None = None) -> None:
        self.home, self.store, self.goal, self.name = home, store, goal, name or goal.id
        require_folder(owners := Path(known(goal.dir)))
        hide = held_back(store, goal)
        if goal.worktree:
            self.layer = places.layer_on_branch(
                home, goal.id, self.name, owners, hide, bare=goal.access.repository_only
            )
        else:
            self.layer = places.layer_in_place(home, goal.id, owners, self.spans, hide)
        self.path = self.layer.ground.folder if goal.worktree else owners
        self.snapshots = Snapshots(home, self.path)

    @cached_property
    def worktree(self) -> Worktree:
        return Worktree(self.home, Path(known(self.goal.dir)), self.name)

    @property
    def _is_mending(self) -> bool:
        """Whether the owner's commits have been merged in with conflicts."""
        if self.goal.round and self.goal.round.conflicts:
            return True
        return self.goal.worktree and self.name == self.goal.id and bool(self.worktree.conflicts())

    def confinement(self, stacks: Sequence[Stack], write: bool = True) -> Confinement:
        goal = self.goal
        if goal.access.repository_only and not isinstance(self.layer.ground, Bare):
            message = "goal {} may see only the repository and its tools, which needs a branch of its own"
            raise Conflict(Code.NO_BRANCH, message, goal.id)
        confinement = confine(self.home, goal.id, self.layer.ground.path, goal.path, goal.access, write)
        hide = (*self.layer.ground.hiding.with_caches(), *self._hidden_elsewhere)
        return through(replace(confinement, hide=hide), stacks)

    @cached_property
    def _hidden_elsewhere(self) -> tuple[Path, ...]:
        return hidden_outside(self.store, self.home, self.layer.ground.path)

    def open_layer(self, turn: str) -> tuple[Sequence[Stack], Conflicts]:
        """Begin an agent's turn. Gives what its sandbox is to show, with the protected files read-only."""
        stacks, conflicts = self.layer.open(turn)
        if not (self.goal.protect and CAN_MOUNT):
            return stacks, conflicts
        result = self.result()
        paths, changed = (
            [*result.files, *self.layer.ground.lent()],
            {*result.net, *result.outputs, *result.conflicts},
        )
        return [*stacks, *seal(stacks[0], self.goal.protect, paths, changed)], conflicts

    def spans(self) -> list[Span]:
        found = self.store.read(spans.list_spans, self.goal.id, str(self.path))
        return [(span.first, span.last) for span in found if span.last]

    def watch_branch(self) -> None:
        """Raises if the owner's folder has gone, or has changed its branch under a goal in place.

        A goal's own branch is followed, wherever the owner has moved it.
        """
        require_folder(self.path)
        if self.goal.worktree:
            self.worktree.follow()
        goal, branch = self.goal, current_branch(self.path) or ""
        if goal.start and not goal.worktree and branch != goal.start.branch:
            self.store.write(attempts.watch_branch, goal.id, branch)

    def land(self, turn: str, *, last: bool) -> list[bytes]:
        """Merge what a turn has written into the folder, and give the paths in conflict."""

        def record(landed: Landed) -> None:
            span = landed.before, landed.after
            paths = [readable(path) for path, *_ in self.snapshots.trees.compare(*span)]
            self.store.write(spans.record_span, self.goal.id, turn, str(self.path), *span, paths)

        self.watch_branch()
        return self.layer.land(turn, record, last=last)

    def land_leftovers(self) -> None:
        """Land what a turn left in the layer, because its runner died or the folder was not fit for it."""
        self._close_open_span()
        turn = self.layer.turn and self.store.read(lambda tx: tx.first(Turn, "id = ?", self.layer.turn))
        if self.layer.turn and not (turn and turn.ended is None):
            self.land(known(self.layer.turn), last=True)
            if self.name == self.goal.id:
                self.commit_turn(turn.todo if turn else None, None)
                self.store.write(attempts.note_files, self.goal.id, self.files())

    def _close_open_span(self) -> None:
        """Logs and hidden files are the owner's, whoever else writes in the folder."""
        if span := self.store.read(spans.left_open, self.goal.id, str(self.path)):
            trees, present = self.snapshots.trees, self.snapshots.take()
            before = {path: old for path, old, _ in trees.compare(span.first, present)}
            owners = {*self.layer.ground.hiding.among(before), *filter(is_log, before)}
            last = trees.write({path: before[path] for path in owners}, present)
            self.store.write(spans.close_left_open, self.goal.id, str(self.path), last)

    def commit_turn(self, todo: str | None, summary: str | None) -> None:
        """Without the `summary` of an accepted finish, the work is unfinished.

        What `premerge` refuses would stay in the branch's history, so with it only a result goes in.
        """
        if self._is_mending and self.worktree.is_marked():
            return  # the work stays in the worktree until the merge can be committed
        if self.goal.worktree and (summary is not None or not self.goal.premerge):
            step = self.store.read(get, Todo, todo) if todo else None
            title = step.title if step else self.goal.objective
            if summary is None:
                title, summary = f"Unfinished: {title}", "The turn ended before this had passed its checks."
            self.worktree.commit(
                goal_message(self.home, self.goal, title, summary, todo, agent=step.agent if step else None)
            )

    def keep_outside_work(self, author: str, subject: str) -> None:
        """Record and commit what was written straight into the goal's worktree, as by an outside worker."""
        self.record_the_rest(author)
        self.worktree.commit(goal_message(self.home, self.goal, subject, "", by="an outside worker"))

    def record_the_rest(self, author: str) -> None:
        """What the worktree holds and no span tells of, such as a worker's merge just before a crash.

        The owner's own commits are a part of the branch's change, but breach no protection.
        """
        if start := self.goal.start:
            first = self.snapshots.after(start.snapshot, self.spans())
            last = self.without_owners(first, self.layer.ground.take())
            self.store.write(spans.record_span, self.goal.id, author, str(self.path), first, last)

    def without_owners(self, first: str, last: str) -> str:
        """`last`, but with the protected files that the owner committed to the branch as in `first`."""
        if not (self.goal.worktree and self.goal.protect and (brought := self.worktree.as_brought())):
            return last
        trees, owners = self.snapshots.trees, set(matching(self.goal.protect, map(readable, brought)))
        kept = {path: old for path, old, _ in trees.compare(first, last) if readable(path) in owners}
        return trees.write(kept, last)

    def moved_since(self, result: Result) -> list[bytes]:
        """The files that the owner has changed since then by moving the goal's branch."""
        return self.layer.ground.touched((), result.taken) if self.goal.worktree else []

    def wanted(self) -> Wanted:
        globs = self.store.read(outputs.output_globs, self.goal.id)
        setup = places.setup_place(self.home, self.goal.id) / SHEET
        return Wanted(self.layer.ground.path, globs, self._named_paths, setup, self.layer.ground.hiding)

    def _named_paths(self) -> Collection[str]:
        return _named_by_checks(
            self.store, self.goal.id, self.store.read(outputs.checks_version, self.goal.id)
        )

    def result(self, *, landed: bool = False, draft: Draft | None = None) -> Result:
        """With `landed`, it leaves out whatever a running turn has written. A `draft` takes its place."""
        self.watch_branch()
        self._close_open_span()
        shared = self.shared_outputs() if self.name != self.goal.id else None
        return merge_result(self.layer, self.snapshots, self.spans(), self.wanted(), shared, landed, draft)

    def shared_outputs(self) -> Sheet:
        """Where several workers gather theirs."""
        return Sheet(self.layer.place.parent / self.goal.id / SHEET)

    def breach(self, result: Result) -> str | None:
        if self.goal.worktree and (inside := self.worktree.in_submodules(result.net)):
            message = (
                "A branch can't hold changes inside a submodule: {}. Put them back exactly as they were."
            )
            return Phrase(message, listed(inside))
        written = (path for path, (_, new) in result.net.items() if new != NONE)
        if held := self.layer.ground.hiding.among({*written, *result.outputs, *result.writes.ignored}):
            return Phrase("The owner keeps these paths back: {}. Remove what you wrote there.", listed(held))
        if links := [path for path in _ON_THE_PATH if path in result.net and path in result.files]:
            message = (
                "The checks look for programs in {}, so no link can take its place. Put it back as it was."
            )
            return Phrase(message, listed(links))
        conflicts = result.files.keys() & self.worktree.conflicts() if self._is_mending else ()
        store = self.snapshots.trees.store
        if marked := [path for path in conflicts if MARKER.search(content(store, result.files[path]))]:
            return Phrase("Conflict markers are left in {}. Resolve them; keep both intents.", listed(marked))
        return protection_failure(self.goal, map(readable, [*result.net, *result.outputs]))

    def setup(self) -> str | None:
        """On a branch, a fault in the file is an error."""
        owners = self.goal.worktree and not (self.goal.start and self.goal.start.pinned)
        return (read_project(self.layer.ground.path) if owners else self._project()).setup

    def with_services(self, confinement: Confinement) -> Confinement:
        return replace(confinement, services=self._project().services)

    def _project(self) -> Project:
        return trusted_project(self.goal, lambda: PROJECT_FILE.encode() in self.snapshots.net(self.spans()))

    def whole_change(self, result: Result) -> Mapping[bytes, Edit]:
        """With that of the other workers."""
        if not (start := self.goal.start) or self.name == self.goal.id:
            return result.net
        compared = self.snapshots.trees.compare(start.snapshot, result.present)
        return {path: (old, new) for path, old, new in compared}

    def others_change(self, result: Result) -> dict[bytes, Edit]:
        """What else has changed in the owner's folder, unless nobody but the owner can have done that."""
        goal, trees = self.goal, self.snapshots.trees
        if goal.worktree or goal.manual or not goal.start:  # all that changes there is the goal's own
            return {}
        before = {path: old for path, old, _ in trees.compare(goal.start.snapshot, result.present)}
        with suppress(NotFound):  # those of a goal that ended long ago are pruned
            landed = trees.edits(self.store.read(neighbours.landings, goal))
            before |= {path: edits[0][0] for path, edits in landed.items()}
        edits = {path: (old, result.files.get(path, NONE)) for path, old in before.items()}
        others = {path for path, edit in edits.items() if edit[0] != edit[1] and edit != result.net.get(path)}
        if not others or not self.store.read(neighbours.could_write, goal):
            return {}
        return {path: edits[path] for path in others.difference(self.layer.ground.hiding.among(others))}

    def _others_ignored(self, result: Result) -> set[bytes]:
        """Likewise for the ignored files, which the checks are lent, even on a branch."""
        if self.goal.manual or not self.store.read(neighbours.could_write_ignored, self.goal):
            return set()
        changed = set(self.layer.ground.lent_since(self.goal.created)).difference(result.outputs)
        return without_caches(changed - self.layer.ground.hiding.among(changed))

    def install(self, result: Result) -> str | None:
        """The command that installs the result's dependencies, if the goal has changed them."""
        store, edits = self.snapshots.trees.store, self.whole_change(result)
        implied = install_for(store, edits, result.files, self.layer.ground.path)
        return implied and (self.setup() or implied)

    def files(self, result: Result | None = None) -> Files:
        """The goal's change. Only with a `result` does it say what to install, and what checks call."""
        net = result.net if result else self.snapshots.net(self.spans())
        held = places.ignored_files(self.home, self.goal.id)
        if result:
            made = set(result.outputs)
        else:
            made = {path for place, files in held.items() for path in self.wanted().among(place, files)}
        kept = {place: files - made for place, files in held.items()}
        holders = [place for place, files in kept.items() if files]
        others = Files(
            outputs=self.name_ignored(made),
            ignored=self.name_ignored({path for files in kept.values() for path in files}),
            kept=os.path.commonpath(holders) if holders else None,
            install=self.install(result) if result else None,
            only_copies=tuple(map(readable, self._only_copies(net)[:_LISTED])),
        )
        files = report_files(file_changes(net), others)
        return self._with_notable(files, result) if result else files

    def _only_copies(self, net: Mapping[bytes, Edit]) -> list[bytes]:
        """The owner's files that git has no copy of, and most of whose content is in no file any more."""
        olds = {old.blob for old, _ in net.values()} - {NONE.blob, EMPTY_BLOB}
        precious = olds and self.layer.ground.irreplaceable(olds) - {new.blob for _, new in net.values()}
        lost = {path for path, (old, _) in net.items() if old.blob in precious}
        return sorted(lost - {old for _, old, _ in likenesses_in(self.snapshots.trees.store, net, lost)})

    def _with_notable(self, files: Files, result: Result) -> Files:
        commands = [*self.store.read(facts.checks_to_follow, self.goal.id), files.install or ""]
        store, others = self.snapshots.trees.store, self.others_change(result)
        found = notable_changes(store, result, commands)
        if changes := file_changes(others):
            notable = notable_changes(store, replace(result, net=others), commands).values()
            paths = {change.path for kind in notable for change in kind}
            paths.update(matching(self.goal.protect, (change.path for change in changes)))
            found["others"] = [change for change in changes if change.path in paths]
        files = replace(files, others_ignored=self.name_ignored(self._others_ignored(result)))
        return replace(files, **{field: _named(changes) for field, changes in found.items()})

    def left_out(self) -> tuple[str, ...]:
        """The owner's uncommitted files, which a branch lacks."""
        return tuple(map(readable, self.layer.ground.uncommitted()[:_LISTED]))

    def unfilled(self) -> tuple[str, ...]:
        return tuple(self.worktree.unfilled()[:_LISTED]) if self.goal.worktree else ()

    def name_ignored(self, paths: Collection[bytes]) -> tuple[str, ...]:
        """A short list, in which a folder that is ignored as a whole stands for many files."""
        if not paths:
            return ()
        folders = {parent + b"/" for path in paths for parent in list(ancestors(path))[-4:]}
        ignored = {folder[:-1] for folder in self.layer.ground.ignoring().ignored(folders)}
        return tuple(summarise(paths, ignored)[:_LISTED])
