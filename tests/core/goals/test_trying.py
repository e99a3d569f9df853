"""A goal with a measure ends only on the number that its files give, and a refusal leads somewhere."""

import pytest

from longwatch.cli.goal_report import goal_report
from longwatch.core.base.goal_parts import Measure, Review
from longwatch.core.base.model import Gate, TurnKind
from longwatch.core.base.values import Agent
from longwatch.core.goals import brief, gates, goals, spans
from longwatch.core.goals.attempts import Reviewed
from longwatch.core.goals.owners import moves
from longwatch.core.goals.steering.rounds import continue_goal
from longwatch.core.goals.trying.lanes import is_lane
from longwatch.core.measures import course, tries
from longwatch.core.measures.tries import Finding, Measured
from tests.support.kernel import CHECK


class Trying:
    """Stands in for the runner of one goal. The files are known by the `size` that they measure."""

    def __init__(self, kernel, target=None, **options):
        self.kernel, self.size = kernel, 100
        (self.id,) = kernel.add_goal(checks=(CHECK,), measure=Measure("size", "minimize", target), **options)

    @property
    def goal(self):
        return self.kernel.goal(self.id)

    @property
    def snapshot(self):
        return f"good{self.size}"

    def turn(self):
        """Does the service's own turns, and gives the next of an agent's, or None if there is none."""
        kernel = self.kernel
        while (turn := kernel.advance(self.id).turn) and turn.kind is TurnKind.CHECK:
            if self.goal.start is None or self.goal.round_unbegun:
                kernel.record_start(turn, self.snapshot)
            elif kernel.read(course.needs_service, self.goal):
                self._take_stock(turn)
            else:
                kernel.judge(turn, self.snapshot)
        return turn

    def _take_stock(self, turn):
        while found := self.kernel.read(tries.next_pending, self.id):
            self.size = int(found.against)
            self.kernel.write(tries.settled, found.id)
        measure, seen = self.goal.measure, Measured(self.snapshot, [self.size] * 5)
        if measure.start is None:
            self.kernel.write(tries.record_start, turn.id, seen, "")
        elif course.owes_measuring(measure):
            reached = tries.is_at_target(measure, seen.scores)
            self.kernel.write(tries.record_confirmation, turn.id, seen, reached)
        self.kernel.end(turn)

    def keep(self, size):
        """Gives the brief."""
        kernel, turn, best = self.kernel, self.turn(), self.snapshot
        told, before, self.size = kernel.read(brief.work_brief, turn.todo), self.size, size
        seen = {"scores": (size,), "best_scores": (before,), "snapshot": self.snapshot}
        kernel.write(tries.record, turn, Finding(outcome="kept", gain=size < before, **seen), best)
        kernel.write(tries.settled, turn.id)
        kernel.finish(turn, self.snapshot)
        return told

    def idle(self):
        """Tries change nothing for as long as they are given."""
        while self.goal.measure.search.misses < course.PATIENCE:
            turn = self.turn()
            self.kernel.write(tries.record, turn, Finding(outcome="unchanged"))
            self.kernel.end(turn)

    def review(self, accepted, first_bad_try=None):
        turn = self.turn()
        assert turn.kind is TurnKind.REVIEW
        self.kernel.check(self.id, self.snapshot, [CHECK])
        review = Review(accepted, "the docs are wrong", turn=turn.id)
        seen = Reviewed(snapshot=self.snapshot, review=review, first_bad_try=first_bad_try)
        self.kernel.end(turn, attempt=seen)

    def question(self):
        assert self.turn() is None
        return self.kernel.read(lambda tx: tx.first(Gate, "state = 'open'"))

    def report(self):
        return self.kernel.read(goal_report, self.goal)


def in_round_two(kernel):
    trying = Trying(kernel, target=50)
    trying.keep(40)
    trying.review(True)
    kernel.as_owner(continue_goal, trying.id, "add docs")
    return trying


def test_a_goal_ends_on_the_number_that_the_owners_edit_left(kernel):
    trying = Trying(kernel)
    trying.keep(80)
    trying.size = 90
    trying.idle()

    trying.review(True)

    assert (trying.goal.outcome, trying.goal.measure.best) == ("verified", 90)


def test_a_gain_that_the_files_have_lost_ends_in_a_question(kernel):
    trying = Trying(kernel)
    trying.keep(80)
    trying.size = 300
    trying.idle()

    assert "The best is 300, from 100" in trying.question().question


def test_agreeing_to_a_number_that_the_files_no_longer_give_ends_nothing(kernel):
    trying = Trying(kernel, target=50)
    trying.keep(80)
    trying.idle()
    trying.size = 300
    kernel.as_owner(gates.answer_gate, trying.question().id, "finish")

    asked = trying.question()
    kernel.as_owner(gates.answer_gate, asked.id, "finish")
    trying.review(True)

    assert "The best is 300" in asked.question and trying.goal.outcome == "verified"


def test_a_fallback_gets_five_tries_before_the_owner_is_asked_and_an_answer_goes_to_the_first(kernel):
    trying = Trying(kernel, target=50, fallback=(Agent("codex", provider="work", name="spare"),))
    trying.idle()

    assert "stalled, so try another way" in trying.keep(80) and trying.goal.roster.worker == "spare"
    trying.idle()
    kernel.as_owner(gates.answer_gate, trying.question().id, "try a cache")

    assert trying.turn().agent == "codex"


@pytest.mark.parametrize("outcome", ["conflict", "cut"])
def test_an_idea_that_was_never_judged_may_be_tried_again(kernel, outcome):
    trying = Trying(kernel)
    kernel.write(tries.record, turn := trying.turn(), Finding(outcome=outcome, summary="a cache"))
    kernel.end(turn)

    told = trying.keep(80)

    assert "a cache" in told.partition("may still help")[2] and "don't repeat" not in told


def test_a_try_that_began_as_the_fifth_miss_came_in_is_not_sent_to_mend_a_failure(kernel):
    trying = Trying(kernel)
    trying.keep(80)
    turn = trying.turn()
    kernel.write(tries.save, trying.goal, misses=course.PATIENCE)

    assert "Make one try" in kernel.read(brief.work_brief, turn.todo)


def test_undone_tries_count_no_more(kernel):
    trying = Trying(kernel)
    trying.keep(80)
    _, found = kernel.as_owner(spans.to_undo, trying.id)
    kernel.write(moves.record_undo, trying.id, found, ("good80", "good100"), 1, "main")
    trying.size = 100

    told = kernel.read(brief.work_brief, (turn := trying.turn()).todo)
    kernel.end(turn)
    trying.idle()

    assert "the files have these" not in told and "the best is 100" in told
    assert "The best is 100, from 100" in trying.question().question


def test_the_third_refusal_asks_with_its_reasons_although_the_target_holds(kernel):
    trying = in_round_two(kernel)
    for _ in range(course.REFUSALS):
        trying.keep(40)
        trying.review(False)

    asked = trying.question()
    kernel.as_owner(gates.answer_gate, asked.id, "finish")
    trying.keep(40)
    trying.review(True)

    assert "refused the result 3 times" in asked.question and "the docs are wrong" in asked.question


def test_a_merge_that_fails_the_checks_is_mended_before_it_is_measured(kernel):
    trying = Trying(kernel, target=50, worktree=True)
    trying.keep(40)
    trying.review(True)
    kernel.as_owner(continue_goal, trying.id, "mend it", merge=True)
    kernel.record_start(kernel.advance(trying.id).turn, "broken")

    assert kernel.advance(trying.id).turn.todo == trying.goal.round.todo


def test_any_refusal_opens_the_rounds_todo_and_says_why(kernel):
    trying = in_round_two(kernel)
    kernel.edit_goal(trying.id, measure=Measure("size", "minimize", 35))
    trying.keep(40)
    trying.keep(30)
    trying.review(False)

    turn = trying.turn()

    assert (turn.todo, trying.goal.measure.best) == (trying.goal.round.todo, 40)
    assert kernel.read(brief.work_brief, turn.todo).count("the docs are wrong") == 1


def test_a_refusal_may_spare_the_tries_and_then_a_todo_mends_it_before_another_review(kernel):
    trying = Trying(kernel, target=50)
    trying.keep(40)
    trying.review(False, first_bad_try=0)
    assert "the docs are wrong" in trying.keep(40)
    assert not is_lane(trying.goal, kernel.read(tries.list_tries, trying.id).items[-2].todo)

    trying.review(True)

    assert (trying.goal.outcome, trying.goal.measure.kept) == ("verified", 2)


def test_the_report_warns_of_a_refused_try_until_it_is_out_of_the_files(kernel):
    trying, warning = Trying(kernel, target=50), "Try 1 was refused, but is still in the files"
    trying.keep(1)
    trying.review(False)
    assert warning in trying.report() and "taken back" not in trying.report()

    kernel.as_owner(goals.cancel_goal, trying.id)
    assert warning in trying.report()

    kernel.write(tries.settled, kernel.read(tries.next_pending, trying.id).id)
    assert warning not in trying.report()
