"""What is kept of a review, and what the next worker is told of a refusal."""

from msgspec.structs import replace

from longwatch.core.base.goal_parts import Concern, Requirement, Review
from longwatch.core.base.model import Goal
from longwatch.errors import Code, Invalid
from longwatch.store.transaction import Transaction
from longwatch.text import clip, one_line, storable
from longwatch.texts import Phrase, joined

_LISTED = 30


def require_review(review: Review, folder: str | None) -> Review:
    """Refuse a verdict that contradicts itself, and cut any other to a size that a goal can hold."""
    unmet = [each for each in review.requirements if not each.met]
    if review.accepted and unmet:
        message = "a requirement is unmet; refuse the work, or leave out what the objective doesn't ask for"
        raise Invalid(Code.BAD_VALUE, message)
    if not (review.reasons.strip() or review.requirements or review.concerns):
        raise Invalid(Code.EMPTY_TEXT, "a verdict needs reasons; say what you verified, or what must change")
    kept = review.requirements
    if len(kept) > _LISTED:
        kept = tuple(sorted(kept, key=lambda each: each.met))[:_LISTED]
    return replace(
        review,
        reasons=clip(storable(review.reasons), 4000),
        requirements=tuple(Requirement(_short(each.text), each.met) for each in kept),
        concerns=tuple(_placed(each, folder) for each in review.concerns[:_LISTED]),
    )


def _short(text: str) -> str:
    return one_line(storable(text), 300)


def _placed(concern: Concern, folder: str | None) -> Concern:
    path = _short((concern.path or "").removeprefix(f"{folder}/").removeprefix("./"))
    line = concern.line if path and 0 < (concern.line or 0) < 10**9 else None
    return Concern(_short(concern.text), path or None, line)


def describe_refusal(review: Review) -> str:
    unmet = [Phrase("Not met: {}", each.text) for each in review.requirements if not each.met]
    concerns = [": ".join(filter(None, [each.place, each.text])) for each in review.concerns]
    return Phrase("A reviewer refused the result:\n{}", joined("\n", [review.reasons, *unmet, *concerns]))


def withdraw_acceptance(tx: Transaction, goal: Goal) -> None:
    """An acceptance that did not end the goal says nothing of the work that follows."""
    if not goal.ended and goal.closing.review and goal.closing.review.accepted:
        tx.update(goal, closing=replace(goal.closing, review=None, outputs=None))
