"""Another round of a goal that has ended."""

from longwatch.core.base.actors import AGENT
from longwatch.core.base.values import Access, Budget
from longwatch.core.goals import brief, evidence, goals, notes
from longwatch.core.goals.review.brief import review_brief
from longwatch.core.goals.steering.rounds import continue_goal
from tests.support.kernel import CHECK, refusal


def go_on(kernel, goal, text="more", **options):
    kernel.as_owner(continue_goal, goal, text, **options)
    kernel.record_start(kernel.take(goal), "good")
    return kernel.take(goal)


def test_neither_the_evidence_nor_the_acceptance_of_one_round_verifies_the_next(kernel):
    (goal,) = kernel.add_goal(checks=(CHECK,))
    kernel.finish(kernel.take(goal))

    turn = go_on(kernel, goal)
    assert not kernel.read(evidence.all_passed, goal, "good", [CHECK])
    kernel.finish(turn)

    assert (kernel.goal(goal).state, kernel.goal(goal).outcome) == ("active", None)
    kernel.judge(kernel.take(goal), accepted=True)
    assert kernel.goal(goal).outcome == "verified"


def test_a_later_rounds_reviewer_is_told_of_access_that_an_earlier_one_had(kernel):
    (goal,) = kernel.add_goal(checks=(CHECK,), access=Access(network=True))
    kernel.leave(kernel.take(goal), "changed")
    kernel.edit_goal(goal, access=Access())
    kernel.as_owner(goals.cancel_goal, goal)

    assert kernel.as_owner(continue_goal, goal, "more").closing.reached_out


def test_each_round_has_the_whole_budget_and_the_total_stays(kernel):
    (goal,) = kernel.add_goal(budget=Budget(turns=2))
    kernel.finish(kernel.take(goal))

    for _ in range(3):
        kernel.as_owner(goals.cancel_goal, goal)
        kernel.leave(go_on(kernel, goal), "changed")

    assert (kernel.goal(goal).spent.turns, kernel.goal(goal).budget.turns) == (4, 5)


def test_worker_and_reviewer_get_the_new_words_whole_with_the_notes_and_earlier_requests(kernel):
    (goal,) = kernel.add_goal(checks=(CHECK,))
    kernel.write(notes.add_note, AGENT, goal, "a dead end")
    kernel.as_owner(goals.cancel_goal, goal)
    kernel.as_owner(continue_goal, goal, "rename it")
    kernel.as_owner(goals.cancel_goal, goal)
    comments = "Review comments:\n" + "app.py:3: not this way\n" * 2000

    new = kernel.as_owner(continue_goal, goal, comments, ["make lint", CHECK])

    assert new.checks == (CHECK, "make lint")
    worker, reviewer = kernel.read(brief.work_brief, new.round.todo), kernel.read(review_brief, goal, "")
    for text in (worker, reviewer):
        assert (text.count(comments), "rename it" in text, "fix it" in text) == (1, True, True)
    assert "a dead end" in worker


def test_a_round_is_refused_while_work_goes_on_and_for_anyone_but_the_owner(kernel):
    (goal,) = kernel.add_goal()
    turn = kernel.take(goal)
    assert refusal(kernel.as_owner, continue_goal, goal, "more").code == "not_done"
    kernel.as_owner(goals.cancel_goal, goal)
    assert refusal(kernel.as_owner, continue_goal, goal, "more").code == "still_running"
    kernel.end(turn)

    assert refusal(kernel.write, continue_goal, AGENT, goal, "more").code == "forbidden"
    assert refusal(kernel.as_owner, continue_goal, goal, " ").code == "empty_text"
    assert refusal(kernel.as_owner, continue_goal, goal, "more", merge=True).code == "no_branch"
    assert kernel.goal(goal).state == "cancelled"
