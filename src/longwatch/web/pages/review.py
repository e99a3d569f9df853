"""The review screen of a goal, a todo, a try or a conversation's branch, and the patches that it loads."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Annotated

from litestar import get
from litestar.params import PathParameter
from markupsafe import Markup

from longwatch.core.base.goal_parts import Concern
from longwatch.core.base.lookup import get as find
from longwatch.core.base.model import Conversation, Goal, Todo, Turn
from longwatch.core.github import pulls
from longwatch.core.goals import spans
from longwatch.core.goals.owners import shares
from longwatch.errors import Code, LongwatchError, NotFound
from longwatch.operations import changes
from longwatch.store.transaction import Transaction
from longwatch.web.api.routes import Id, Offset
from longwatch.web.caller import Caller, Calling
from longwatch.web.pages.goals import last_moves, told_of
from longwatch.web.pages.patches import Line, line_text, read_part
from longwatch.web.pages.rendering import Html, Values, respond
from longwatch.workspace.comparisons import Compared, Comparison, Side
from longwatch.workspace.repository import Repository

_LISTED = 1000  # files on one page
Tree = Annotated[str, PathParameter(pattern=r"^[0-9a-f]{40,64}$")]
_files = lru_cache(maxsize=4)(Comparison.files)


@get("/goals/{id:str}/diff")
async def review_goal(caller: Calling, id: Id, offset: Offset = 0) -> Html:
    def read(tx: Transaction) -> Values:
        goal = find(tx, Goal, id)
        undone = spans.is_undone(spans.list_spans(tx, goal.id, goal.folder))
        review = goal.closing.review
        concerns = review.concerns if review else ()
        return {
            "goal": goal,
            "told": told_of(tx, goal),
            "undone": undone,
            "publishing": pulls.is_due(goal),
            "concerns": concerns,
            "moves": last_moves(goal),
        }

    def others() -> Values:
        goal = caller.store.read(find, Goal, id)
        return {
            "others": changes.other_commits(caller.home, goal),
            "moved": changes.moved_after_end(caller.home, goal),
            "publishable": _is_publishable(goal),
        }

    return await _screen(caller, "review/goal", id, offset, read, others)


@get("/todos/{id:str}/diff")
async def review_todo(caller: Calling, id: Id, offset: Offset = 0) -> Html:
    def read(tx: Transaction) -> Values:
        todo = find(tx, Todo, id)
        goal = find(tx, Goal, todo.goal)
        return {"goal": goal, "todo": todo, "turn": None, "share": shares.of_todo(tx, goal, todo)}

    return await _screen(caller, "review/part", id, offset, read)


@get("/turns/{id:str}/diff")
async def review_turn(caller: Calling, id: Id, offset: Offset = 0) -> Html:
    def read(tx: Transaction) -> Values:
        turn = find(tx, Turn, id)
        if turn.goal is None:
            raise NotFound(Code.NOT_FOUND, "{} is not a goal's turn, so it has no diff of its own", turn.id)
        todo = find(tx, Todo, turn.todo) if turn.todo else None
        return {"goal": find(tx, Goal, turn.goal), "todo": todo, "turn": turn}

    return await _screen(caller, "review/part", id, offset, read)


@get("/conversations/{id:str}/diff")
async def review_conversation(caller: Calling, id: Id, offset: Offset = 0) -> Html:
    def read(tx: Transaction) -> Values:
        chat = find(tx, Conversation, id)
        return {"chat": chat, "moves": last_moves(chat)}

    return await _screen(caller, "review/chat", id, offset, read)


@get("/patches/{id:str}/{before:str}/{after:str}/{number:int}")
async def patch(
    caller: Calling,
    id: Id,
    before: Tree,
    after: Tree,
    number: Annotated[int, PathParameter(ge=0)],
    offset: Offset = 0,
) -> Html:
    """A part of one file's patch. The address names both trees, so it shows what its list counted."""

    def draw() -> Values:
        comparison = changes.between(caller.home, caller.store, id, before, after)
        if number >= len(_files(comparison)):
            raise NotFound(Code.NOT_FOUND, "that change has no such file")
        file = _files(comparison)[number]
        with comparison.patch_of(file) as rows:
            part = read_part(rows, offset)
        return {"part": part, "coloured": _coloured(comparison, file, part.lines)}

    return await respond(caller, "review/patch", lambda _: {}, draw)


async def _screen(
    caller: Caller,
    template: str,
    id: str,
    offset: int,
    read: Callable[[Transaction], Values],
    look: Callable[[], Values] = dict,
) -> Html:
    def compare() -> Values:
        try:
            comparison = changes.comparison(caller.home, caller.store, id)
            files, problem = _files(comparison), None
        except LongwatchError as error:
            return {"files": [], "shown": [], "problem": error.message}
        return {
            "files": files,
            "shown": files[offset : offset + _LISTED],
            "problem": problem,
            "patches": f"/patches/{id}/{comparison.before}/{comparison.after}",
        }

    def values(tx: Transaction) -> Values:
        found: Values = {"concerns": (), "offset": offset, "listed": _LISTED} | read(tx)
        return found | {"marked": _by_path(found["concerns"])}

    return await respond(caller, template, values, lambda: compare() | look())


def _is_publishable(goal: Goal) -> bool:
    try:
        pulls.require_result(goal)
        return goal.dir is not None and Repository.find(Path(goal.dir)) is not None
    except LongwatchError:
        return False


def _by_path(concerns: tuple[Concern, ...]) -> dict[str | None, list[Concern]]:
    marked: dict[str | None, list[Concern]] = {}
    for concern in concerns:
        marked.setdefault(concern.path, []).append(concern)
    return marked


def _coloured(comparison: Comparison, file: Compared, lines: list[Line]) -> list[Markup | None]:
    from longwatch.web.pages import colours  # a service that nobody reviews on needs no lexer

    language = colours.language_of(file.path)

    def of(side: Side | None, wanted: set[int]) -> colours.Coloured:
        if not (language and side and wanted):
            return {}
        rows = comparison.beginning(side, colours.MOST_BYTES).split(b"\n")
        return colours.colour(language, list(map(line_text, rows)), wanted)

    new = of(file.new, {line.new for line in lines if line.new})
    old = of(file.old, {line.old for line in lines if line.old and not line.new})
    found = (new.get(line.new) if line.new else old.get(line.old or 0) for line in lines)
    # Whatever a lexer does to a line, the reader sees the patch's own text.
    return [
        each[1] if each and each[0] == line.text else None for each, line in zip(found, lines, strict=True)
    ]
