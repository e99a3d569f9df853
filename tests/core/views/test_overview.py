"""The reads behind the pages stay bounded, and mean the same on both databases."""

from longwatch.core.base.actors import OWNER
from longwatch.core.base.model import GoalSpec, GoalState, TodoState
from longwatch.core.goals import evidence, gates, goals, leases, todos
from longwatch.core.goals.evidence import CheckResult
from longwatch.core.goals.readiness import move
from longwatch.core.views import overview, transcripts
from longwatch.core.views.transcripts import Step

SPEC = GoalSpec(objective="Ship", checks=("make", "lint"), dir="/project", machine="here", manual=True)


def test_a_large_goal_shows_its_next_todos_with_what_they_need(store):
    with store.transaction(write=True) as tx:
        goals.add_goal(tx, OWNER, SPEC)
        for number in range(40):
            todo = todos.add_todo(
                tx, OWNER, "g1", f"Step {number + 1}", after=[f"t{number}"] if number else []
            )
            if number < 20:
                move(tx, todo, TodoState.DONE, "done")
        leases.claim(tx, OWNER, "g1")
        goal = goals.list_goals(tx).items[0]

        plan = overview.plan(tx, goal, 8)
        assert [todo.id for todo in plan.todos] == ["t20", "t21", "t22", "t23", "t24", "t25"]
        assert len(plan.links) == 5
        columns = {
            state: ([card.todo.id for card in column.items], column.total)
            for state, column in overview.board(tx, goal, 2).items()
        }
        assert columns == {
            "waiting": (["t22", "t23"], 19),
            "ready": ([], 0),
            "claimed": (["t21"], 1),
            "done": (["t19", "t20"], 20),
            "dropped": ([], 0),
        }
        assert overview.titles(tx, ["g1", "t2", None, "c9"]) == {"g1": "Ship", "t2": "Step 2"}
        assert overview.recent_folders(tx, "here") == ["/project"]


def test_a_goal_shows_each_checks_last_result_and_its_milestones(store):
    with store.transaction(write=True) as tx:
        goal = goals.add_goal(tx, OWNER, SPEC)
        for passed in (False, True):
            evidence.announce(tx, "g1", None, None, "make")
            evidence.record(tx, "g1", None, None, str(passed), CheckResult("make", passed, 0, "", 1))
        gates.open_gate(tx, OWNER, "g1", "When?")

        assert [proof.evidence and proof.evidence.passed for proof in overview.proofs(tx, goal)] == [
            True,
            None,
        ]
        assert [need.item.text for need in overview.needs_of(tx, "g1", 5)] == ["When?"]
        assert overview.busy_goals(tx, ["g1"]) == {"g1": "needed"}
        newest = overview.milestones(tx, "g1", None, 2)
        kinds = [event.kind for event in newest + overview.milestones(tx, "g1", newest[-1].id, 9)]
        assert kinds == ["gate.opened", "check.passed", "check.failed", "goal.added"]
        assert (overview.charges(tx, "g1", 5), overview.busy_conversations(tx)) == ([], {})
        goals.end_goal(tx, goal, GoalState.DONE)
        assert [each.goal.id for each in overview.recently_done(tx, 5)] == ["g1"]


def test_a_long_transcript_is_read_in_parts_that_lose_nothing(store):
    with store.transaction(write=True) as tx:
        tx.emit("turn.activity", turn="u1", step="command", detail="make")
        for word in "abcde":
            tx.emit("turn.text", turn="u1", text=word)
            tx.emit("turn.text", turn="u2", text="other")
        last = transcripts.read_transcript(tx, "u1", 4)
        first = transcripts.read_transcript(tx, "u1", 4, last.earlier)
        made = Step("command", "make")
        assert [each.text for each in first.entries + last.entries] == ["make", "a", "bcde"]
        assert (first.earlier, transcripts.last_step(tx, "u1")) == (None, made)


def test_the_board_shows_ready_todos_as_they_are_taken_however_many_wait(kernel):
    goal, base, later, soon = kernel.add_goal("base", "later", "soon", manual=True)
    kernel.as_owner(todos.edit_todo, soon, priority=50)
    top = kernel.add_todo(goal, "top", priority=1)
    middle = [kernel.add_todo(goal, "middle", priority=2, after=[base]) for _ in range(9)]
    kernel.as_owner(todos.edit_todo, top, after=[middle[0]])
    kernel.as_owner(leases.claim, goal, 60)
    kernel.clock.advance(60)

    board = kernel.read(overview.board, kernel.goal(goal), 3)

    shown = {name: ([card.todo.id for card in column.items], column.total) for name, column in board.items()}
    assert (shown["waiting"], shown["claimed"]) == (([middle[0], top, middle[1]], 10), ([], 0))
    assert shown["ready"] == ([kernel.as_owner(leases.claim, goal).todo.id for _ in range(3)], 3)
    assert shown["ready"][0] == [soon, base, later]


def test_goals_are_found_by_any_words_of_their_objective_or_folder(kernel):
    kernel.add_goal(objective="Cut the bundle by 50%", dir="/code/shop")
    kernel.add_goal(objective="修复登录 bundle_size")
    kernel.as_owner(goals.cancel_goal, "g1")

    def found(search, state=None):
        return [goal.id for goal in kernel.read(goals.list_goals, state, search=search).items]

    assert found("BUNDLE") == found(" ") == ["g2", "g1"]
    assert found("shop cut") == found("%") == found("g1") == ["g1"]
    assert found("登录") == found("_") == found("bundle", GoalState.ACTIVE) == ["g2"]
    assert found("bundle' OR ''='\0") == []
