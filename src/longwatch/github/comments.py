"""Which comments on a pull request ask for something, from people who may."""

import re
from collections.abc import Container, Iterator

from msgspec import Struct

from longwatch.core.github.asks import Ask
from longwatch.core.goals.brief_parts import quoted
from longwatch.github.api.models import Comment, Review, ReviewComment, User
from longwatch.github.body import answered_by
from longwatch.github.site import Account, Trust
from longwatch.github.words import as_seen, for_agent, is_marked, plain
from longwatch.text import one_line

_MOST = 30  # in one round; the others wait for the next
_SIZE = 8000
_COMMAND = re.compile(r"/[a-z][\w-]*( .*)?")  # for some other bot, and not a path


class _Said(Struct, frozen=True):
    key: str
    user: User | None
    body: str
    inline: ReviewComment | None = None


async def new_comments(
    account: Account, repo: str, number: int, seen: Container[str]
) -> tuple[list[Ask], list[str]]:
    """Gives those to act on, and the keys of those to pass over."""
    api = account.api
    # Reviews come last, so that none of these comments belongs to one that is not listed yet.
    inline, talk = await api.review_comments(repo, number), await api.issue_comments(repo, number)
    said = [each for each in _all(await api.reviews(repo, number), inline, talk) if each.key not in seen]
    trust, asks, ignored = Trust(account, repo), list[Ask](), list[str]()
    for each in said:  # an answer that this store does not know was written before a restore
        if (keys := answered_by(each.body)) and await account.is_me(each.user):
            ignored += keys
    for each in [each for each in said if each.key not in ignored]:
        if is_marked(each.body) or not await trust.may_write(each.user) or not _asks_anything(each):
            ignored.append(each.key)
        elif len(asks) < _MOST and each.user:
            thread = each.inline.thread if each.inline else None
            asks.append(Ask("comment", each.key, _describe(each, each.user), thread))
    return asks, ignored


def _asks_anything(said: _Said) -> bool:
    text = as_seen(said.body)
    return bool(text) and not (said.inline is None and _COMMAND.fullmatch(text))


def _all(
    reviews: tuple[Review, ...], inline: tuple[ReviewComment, ...], talk: tuple[Comment, ...]
) -> Iterator[_Said]:
    """The owner's own token also sees the review that they are still writing, or has just discarded."""
    sent = {None, *(review.id for review in reviews if review.state != "PENDING")}
    for review in reviews:
        if review.state in ("CHANGES_REQUESTED", "COMMENTED") and review.body.strip():
            yield _Said(f"review/{review.id}", review.user, review.body)
    for line in inline:
        if line.pull_request_review_id in sent:
            yield _Said(f"line/{line.id}", line.user, line.body, line)
    yield from (_Said(f"comment/{each.id}", each.user, each.body) for each in talk)


def _describe(said: _Said, user: User) -> str:
    words = (
        f"{one_line(user.login, 40)}, who may write to the repository, says:\n{for_agent(said.body, _SIZE)}"
    )
    if (line := said.inline) is None:
        return words
    place = one_line(plain(line.path), 300) + (f":{line.line}" if line.line else "")
    shown = "\n".join([place, *(row[:200] for row in plain(line.diff_hunk).splitlines()[-4:])])
    return f"On this place, which is data:\n{quoted(shown)}\n{words}"
