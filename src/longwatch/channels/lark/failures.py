"""What each reader is told of a failure.

Its own words may hold the owner's paths, a provider's answer or a command's output, and are English. So a
guest gets only a fixed sentence about its kind, and the words go to the owner.
"""

from longwatch.channels.lark.texts import TEXTS, Texts
from longwatch.core.base import attention
from longwatch.core.base.model import Problem, Turn, TurnState
from longwatch.core.channels.grants import Binding
from longwatch.store.transaction import Transaction

# The sender can deal with these, or the owner hears of them in another way.
_NO_NEWS = ("interrupted", "too_large", "timeout", "context_full", "rate_limit", "attachment", "budget")


def explain(texts: Texts, problem: Problem, private: bool) -> str:
    """`private` if only the owner will read it."""
    if problem.code == "attachment":  # worded for its reader already
        return problem.message
    name = f"why_{problem.code}"
    if not private:
        return texts(name if name in TEXTS else "why_other")
    translated = texts.language != "en" and name in TEXTS
    return f"{texts(name)}\n{problem.message}" if translated else problem.message


def is_news(problem: Problem) -> bool:
    """Whether the owner should hear that a guest met this."""
    return problem.code not in _NO_NEWS and not problem.code.startswith("lark_")


def report(tx: Transaction, binding: Binding, turn: Turn) -> None:
    """Tell the owner once why a chat's guests get no answers, until one of them does."""
    error = turn.error
    if turn.state is TurnState.COMPLETED:
        attention.clear(tx, "channel", binding.pool)
    elif error and is_news(error):
        text = f"a request in {binding.chat} ({binding.workspace}) failed as {turn.id}: {error.message}"
        attention.raise_item(tx, "channel", binding.pool, text)
