"""A worker's honest way out of a check that it can't pass without going against the objective."""

from longwatch.text import clip, one_line, require_text
from longwatch.texts import Action, Phrase, quote
from longwatch.texts.actions import Do

OPTIONS = (
    Phrase("The objective is right: correct the tests or data that the check uses"),
    Phrase("The check is right: make it pass, and let the objective give way"),
    Phrase("I have changed the check or the objective: go on"),
)


def question_about(goal: str, check: str, why: str) -> str:
    return Phrase(
        "The agent stopped, because it thinks that the check `{}` contradicts the objective:\n{}\n\n"
        "Which is right? {}",
        one_line(check, 200),
        quote(clip(require_text("question", why), 4000)),
        Action(Do.EDIT_GOAL, "`longwatch goal edit {}` changes either.", goal),
    )
