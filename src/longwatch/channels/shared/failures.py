"""What each reader is told of a failure.

Its own words may hold the owner's paths, a provider's answer or a command's output. So a
guest gets only a fixed sentence about its kind, and the words go to the owner.
"""

from longwatch.core.base import attention
from longwatch.core.base.model import Problem, Turn, TurnState
from longwatch.core.channels.grants import KINDS, Binding
from longwatch.errors import Code
from longwatch.store.transaction import Transaction
from longwatch.texts import Phrase, Voice

NOT_YOURS = Phrase("Only the turn's requester or the owner can do that.")
# The sender can deal with these, or the owner hears of them in another way.
_NO_NEWS = ("interrupted", "too_large", "timeout", "context_full", "rate_limit", "attachment", "budget")
_SENTENCES = {
    "budget": Phrase(
        "Today's token cap is spent. It starts again at 00:00 UTC, or when the owner raises it."
    ),
    "too_large": Phrase("That is over the limit of 1 MB. Send it as a file."),
    "timeout": Phrase("The turn ran out of time. Ask for less at once."),
    "context_full": Phrase("That is too much for the model at once. Ask for less."),
    "rate_limit": Phrase("The model is busy. Try again in a moment."),
    "usage_limit": Phrase("The model's usage limit is reached. Try again later."),
    "model_unavailable": Phrase("There is an outage of the provider or the network. Try again later."),
    "host_crashed": Phrase("The agent broke down. Try again."),
    "host_missing": Phrase("The agent is not installed."),
    "login": Phrase("The agent is not logged in."),
    "provider": Phrase("The model's provider is set up wrongly."),
    "model": Phrase("The chosen model can't be used."),
    "sandbox": Phrase("The agent's sandbox could not start."),
    "setup_failed": Phrase("The workspace's set-up command failed."),
    "no_workspace": Phrase("The workspace was removed."),
    "no_folder": Phrase("The workspace's folder is gone."),
    "no_repository": Phrase("The workspace is not a git repository."),
    "no_commits": Phrase("The workspace has no commits."),
    "not_found": Phrase("There is nothing with that id."),
    "settled": Phrase("That has been settled already."),
    "not_waiting": Phrase("That message is no longer waiting."),
    "provider_refused": Phrase("The model's provider refused this."),
    "request_rejected": Phrase("The model's provider rejected the request."),
    "host_settings": Phrase("The agent is set up wrongly."),
}


def explain(say: Voice, problem: Problem, private: bool) -> str:
    """Word a failure for its reader, who is the owner alone if `private`."""
    if problem.code == Code.ATTACHMENT:  # worded for its reader already
        return say.translate(problem.message)
    kind = _SENTENCES.get(problem.code)
    if not private:
        return say(kind or "Something went wrong on longwatch's side.")
    words = say.translate(problem.message)
    return f"{say(kind)}\n{words}" if kind and say.language != "en" and words == problem.message else words


def is_news(problem: Problem) -> bool:
    """Whether the owner should hear that a guest met this."""
    return problem.code not in _NO_NEWS and problem.code.partition("_")[0] not in KINDS


def report(tx: Transaction, binding: Binding, turn: Turn) -> None:
    """Tell the owner once why a chat's guests get no answers, until one of them does."""
    error = turn.error
    if turn.state is TurnState.COMPLETED:
        attention.clear(tx, "channel", binding.pool)
    elif error and is_news(error):
        text = Phrase(
            "a request in {} ({}) failed as {}: {}",
            binding.chat,
            binding.workspace,
            turn.id,
            Phrase(error.message),
        )
        attention.raise_item(tx, "channel", binding.pool, text)
