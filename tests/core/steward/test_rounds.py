"""Another round that the steward asks for."""

from longwatch.core.base.actors import OWNER
from longwatch.core.base.goal_parts import Review
from longwatch.core.goals import goals
from longwatch.core.goals.attempts import Reviewed
from longwatch.core.steward import rounds
from longwatch.settings import Settings, Steward
from tests.support.kernel import refusal


def test_each_round_ends_in_one_return_however_often_the_model_asks(desk):
    goal = desk.delegate()
    desk.finish(goal)
    turn = desk.ask("nearly; rename it").id

    desk.store.write(rounds.continue_goal, desk.settings, turn, goal, "rename it")
    desk.finish(goal, "renamed")
    desk.end(desk.advance(goal), Reviewed(snapshot="after", review=Review(True, "it is renamed")))
    again = desk.store.write(rounds.continue_goal, desk.settings, turn, goal, "rename it, I said")

    assert (again.state, len(again.rounds)) == ("done", 1)
    assert [each.result for each in desk.returns()] == ["done", "done"]


def test_the_steward_takes_up_nothing_that_it_could_not_delegate_or_that_the_owner_cancelled(desk):
    done, cancelled = desk.delegate(), desk.delegate("something else")
    desk.finish(done)
    desk.store.write(goals.cancel_goal, OWNER, cancelled)
    turn = desk.ask().id

    def code(goal, settings=desk.settings):
        return refusal(desk.store.write, rounds.continue_goal, settings, turn, goal, "more").code

    assert code(cancelled) == "forbidden"
    assert code(done, Settings(steward=Steward(delegate=False))) == "no_delegation"
