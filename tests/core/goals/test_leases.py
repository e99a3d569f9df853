"""One worker at a time holds a todo, and no earlier holder can act."""

from longwatch.core.base import tokens
from longwatch.core.base.actors import Actor
from longwatch.core.base.model import Conversation
from longwatch.core.dispatch import dispatch, runners
from longwatch.core.goals import assignments, finishing, leases, planning, todos
from longwatch.core.upkeep import revoking
from tests.support.kernel import CHECK, refusal


def test_an_expired_or_replaced_token_is_refused_and_changes_nothing(kernel):
    goal, todo = kernel.add_goal("a", manual=True)
    old = kernel.as_owner(leases.claim, goal, 60).lease

    def all_refused():
        before = kernel.todo(todo)
        for operation in (leases.renew, leases.release, finishing.finish_todo):
            assert refusal(kernel.as_owner, operation, todo, old).code == "lease_lost"
        assert kernel.todo(todo) == before

    kernel.clock.advance(60)
    all_refused()
    new = kernel.as_owner(leases.claim, goal, 60).lease
    all_refused()
    assert kernel.as_owner(finishing.finish_todo, todo, new).state == "done"


def test_an_expired_lease_shows_as_open_everywhere_with_no_write(kernel):
    goal, todo = kernel.add_goal("a", manual=True)
    expires = kernel.as_owner(leases.claim, goal).expires
    assert expires == kernel.clock.now + 30 * 60 == kernel.next(goal).until

    kernel.clock.now = expires

    assert kernel.next(goal).todo.id == todo
    assert kernel.read(assignments.show_todo, todo).state == "open"
    assert [found.id for found in kernel.read(todos.list_todos, goal, todos.TodoState.OPEN).items] == [todo]
    assert kernel.read(todos.list_todos, goal, todos.TodoState.CLAIMED).total == 0


def test_a_renewed_lease_lasts_and_none_lasts_over_a_day(kernel):
    goal, todo = kernel.add_goal("a", manual=True)
    assert refusal(kernel.as_owner, leases.claim, goal, 86401).code == "bad_lease"
    token = kernel.as_owner(leases.claim, goal, 5).lease

    for _ in range(5):
        kernel.clock.advance(4)
        kernel.as_owner(leases.renew, todo, token)

    assert kernel.as_owner(leases.claim, goal).reason == "claimed"
    for seconds in (86401, 0, float("nan")):
        assert refusal(kernel.as_owner, leases.renew, todo, token, seconds).code == "bad_lease"


def test_a_runner_that_wakes_from_sleep_carries_on(kernel):
    goal, _ = kernel.add_goal("a", checks=(CHECK,))
    turn = kernel.take(goal)
    kernel.clock.advance(600)

    kernel.write(runners.renew, kernel.runner, 30)
    kernel.write(runners.retire, kernel.runner, only_if_expired=True)

    assert kernel.as_owner(leases.claim, goal).reason == "claimed"
    kernel.finish(turn)
    assert kernel.goal(goal).outcome == "verified"


def test_a_retired_runners_todo_opens_and_its_late_finish_counts_for_nothing(kernel):
    goal, todo = kernel.add_goal("a", checks=(CHECK,))
    lost, gone = kernel.take(goal), kernel.runner
    kernel.clock.advance(31)
    kernel.runner = kernel.new_runner()
    assert kernel.advance(goal).turn is None

    kernel.write(runners.retire, gone, only_if_expired=True)
    assert kernel.take(goal).todo == todo
    kernel.finish(lost)

    assert kernel.todo(todo).state == "claimed"
    assert refusal(kernel.write, planning.note, lost.id, "late").code == "turn_ended"
    assert refusal(kernel.write, dispatch.advance_goal, gone, goal).code == "runner_retired"


def test_a_todo_taken_away_starts_again_only_once_its_turn_has_ended(kernel):
    goal, todo = kernel.add_goal("a", workers=2)
    turn = kernel.take(goal)

    kernel.as_owner(todos.reopen_todo, todo)
    assert kernel.advance(goal).turn is None

    kernel.end(turn)
    assert kernel.take(goal).todo == todo


def test_a_turns_id_is_no_lease_for_an_outside_worker(kernel):
    goal, todo = kernel.add_goal("a")

    assert refusal(kernel.as_owner, finishing.finish_todo, todo, kernel.take(goal).id).code == "lease_lost"


def test_workers_and_the_reviewer_each_have_a_conversation_of_their_own(kernel):
    goal, *ids = kernel.add_goal("a", "b", "c", workers=2)
    turns = [kernel.take(goal), kernel.take(goal)]
    assert kernel.advance(goal).turn is None
    kernel.finish(turns[0])
    turns.append(kernel.take(goal))
    kernel.finish(turns[1]), kernel.finish(turns[2])
    kernel.judge(kernel.take(goal))

    review = kernel.take(goal)

    assert [turn.todo for turn in turns] == ids
    assert (review.kind, kernel.goal(goal).worktree) == ("review", True)
    assert len({turn.conversation for turn in (*turns, review)}) == 4
    assert kernel.read(lambda tx: tx.first(Conversation, "id = ?", review.conversation)).session is None


def test_a_workers_claims_end_with_its_token_and_nobody_elses_do(kernel):
    goal, first, second = kernel.add_goal("a", "b", manual=True)
    kernel.as_owner(tokens.add_worker, "robot")
    lease = kernel.write(leases.claim, Actor("worker", "robot"), goal).lease
    kernel.as_owner(leases.claim, goal, name="robot")

    kernel.as_owner(revoking.revoke_worker, "Robot")

    assert (kernel.todo(first).state, kernel.todo(second).state) == ("open", "claimed")
    assert refusal(kernel.write, leases.renew, Actor("worker", "robot"), first, lease).code == "lease_lost"
