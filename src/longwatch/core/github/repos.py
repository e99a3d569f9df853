"""Repositories whose labelled issues become goals."""

import re

from longwatch.core.base import attention
from longwatch.core.base.actors import Actor
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Workspace
from longwatch.errors import Code, Invalid, NotFound
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Row, Transaction
from longwatch.text import one_line
from longwatch.texts import Action, Phrase

LABEL, DAILY = "longwatch", 5
_WEEK = 7 * 86400


class Repo(Row, frozen=True, kw_only=True):
    table = "github_repos"
    id: str  # its host and GitHub's number for it, which a new name does not change
    host: str
    repo: str  # OWNER/NAME
    workspace: str
    machine: str  # the one that has the token and the checkout
    label: str = LABEL
    allow: tuple[str, ...] = ()  # logins that may start work beside the owner, while they may write
    writers: bool = False  # anyone may who may write
    gates: bool = False  # an agent's questions are asked in the issue, and those people may answer
    daily: int = DAILY  # issues that may start in any 24 hours
    created: float = 0

    @property
    def number(self) -> int:
        """GitHub's own for it."""
        return int(self.id.rpartition("/")[2])

    def lets_in(self, login: str) -> bool:
        return self.writers or login.lower() in self.allow


def require_rules(label: str, allow: tuple[str, ...], daily: int) -> None:
    if not re.fullmatch(r"[^\s,][^,\0-\x1f\ud800-\udfff]{0,49}", label):
        raise Invalid(Code.BAD_NAME, "a label has 1 to 50 characters, and no comma; choose another")
    if odd := [login for login in allow if not re.fullmatch(r"[a-z0-9][\w-]{0,38}", login, re.ASCII)]:
        raise Invalid(Code.BAD_NAME, "{!r} is not a GitHub login; check it", one_line(odd[0], 60))
    if not 1 <= daily <= 10_000:
        raise Invalid(Code.BAD_BUDGET, "the daily cap is from 1 to 10,000 issues; choose such a number")


def add_repo(tx: Transaction, actor: Actor, repo: Repo) -> Repo:
    """Adding one again replaces its rules."""
    actor.require("add a repository")
    require_rules(repo.label, repo.allow, repo.daily)
    get(tx, Workspace, repo.workspace)
    if (old := tx.first(Repo, "id = ?", repo.id)) and (
        old.writers > repo.writers or not all(map(repo.lets_in, old.allow))
    ):
        tx.withdraw("repo", old.id)
    same = "id = ? OR (host = ? AND LOWER(repo) = ?)"  # its name may have passed to another repository
    tx.run(f"DELETE FROM github_repos WHERE {same}", repo.id, repo.host, repo.repo.lower())
    tx.emit(EventKind.GITHUB_CHANGED, repo=repo.repo)
    return tx.update(tx.insert(repo), created=tx.now)


def list_repos(tx: Transaction) -> list[Repo]:
    return tx.all(Repo, "TRUE ORDER BY repo, host")


def on_machine(tx: Transaction, machine: str) -> list[Repo]:
    return tx.all(Repo, "machine = ? ORDER BY repo, host", machine)


def remove_repo(tx: Transaction, actor: Actor, name: str, host: str | None = None) -> Repo:
    """No more issues start work. Goals and pull requests that have begun go on."""
    actor.require("remove a repository")
    named = [each for each in list_repos(tx) if each.repo.lower() == name.lower()]
    if len(named) > 1 and not host:
        raise Invalid(Code.BAD_NAME, "{} was added on several hosts; name the host too", named[0].repo)
    if not (found := next((each for each in named if not host or each.host == host), None)):
        see = Action(Phrase("see the list"), "see `longwatch github list`")
        raise NotFound(Code.NOT_FOUND, "the repository {!r} was not added; {}", one_line(name, 100), see)
    tx.run("DELETE FROM github_repos WHERE id = ?", found.id)
    tx.withdraw("repo", found.id)
    report(tx, found.repo, None)
    tx.emit(EventKind.GITHUB_CHANGED, repo=found.repo)
    return found


def rename(tx: Transaction, repo: Repo, name: str) -> None:
    tx.run("UPDATE github_repos SET repo = ? WHERE id = ?", name, repo.id)
    report(tx, repo.repo, None)
    tx.emit(EventKind.GITHUB_CHANGED, repo=name)


def report(tx: Transaction, name: str, trouble: str | None) -> None:
    """Say why a repository, or its issue `OWNER/NAME#N`, gets no work. None says that it does again."""
    if trouble is None:
        attention.clear(tx, "github", name.lower())
    else:
        expires = tx.now + _WEEK if "#" in name else None  # an issue that is closed is looked at no more
        attention.raise_item(tx, "github", name.lower(), Phrase("{}: {}", name, trouble), expires=expires)
