"""What all work with GitHub shares: the store, and the owner's account on each host."""

from collections import Counter
from pathlib import Path
from typing import Self

from longwatch.core.github.repos import Repo
from longwatch.github.api.client import GitHub
from longwatch.github.api.models import User, Viewer
from longwatch.github.api.token import find_token
from longwatch.home import Home
from longwatch.settings import Settings
from longwatch.store.database import Store
from longwatch.tasks import on_thread


class Account:
    def __init__(self, host: str, settings: Settings) -> None:
        self.host, self.api = host, GitHub.at(host, write_gap=settings.github.write_seconds)
        self.without_checks: set[str] = set()  # repositories whose check runs this token may not read
        self.lost_logs = Counter[int]()  # by job: the tries at its log that have failed
        self.passed_over: set[int] = set()  # strangers' answers, which would cost a call in every poll
        self._viewer: Viewer | None = None

    async def me(self) -> Viewer:
        self._viewer = self._viewer or await self.api.viewer()
        return self._viewer

    async def is_me(self, user: User | None) -> bool:
        return user is not None and user.id == (await self.me()).id

    def forget(self) -> None:
        """The next token may be another account's."""
        self._viewer = None
        self.without_checks.clear()

    async def token(self) -> str:
        return await on_thread(find_token, self.host)


class Trust:
    """Who may direct work in one repository. It asks once for each person, so make a new one each time."""

    def __init__(self, account: Account, repo: str) -> None:
        self._account, self._repo = account, repo
        self._writers: dict[int, bool] = {}

    async def may_write(self, user: User | None) -> bool:
        if user is None or user.type != "User":
            return False
        if user.id not in self._writers:
            self._writers[user.id] = await self._account.is_me(user) or await self._ask(user.login)
        return self._writers[user.id]

    async def may_start(self, user: User | None, rules: Repo) -> bool:
        if user is None or not (rules.lets_in(user.login) or await self._account.is_me(user)):
            return False
        return await self.may_write(user)

    async def _ask(self, login: str) -> bool:
        api = self._account.api
        # GitHub tells only those who may push, so the contributor to another's project trusts nobody.
        if not (await api.repository(self._repo)).permissions.push:
            return False
        return await api.permission(self._repo, login) in ("admin", "write")


class Site:
    """With `lasting`, the next process starts with GitHub's answers, and spends no rate limit on them."""

    def __init__(self, home: Home, store: Store, settings: Settings, lasting: bool = False) -> None:
        self.home, self.store, self.settings, self._lasting = home, store, settings, lasting
        self.accounts: dict[str, Account] = {}

    def account(self, host: str) -> Account:
        if host not in self.accounts:
            self.accounts[host] = Account(host, self.settings)
            if self._lasting:
                self.accounts[host].api.cache.load(self._answers_of(host))
        return self.accounts[host]

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for host, account in self.accounts.items():
            if self._lasting:
                account.api.cache.save(self._answers_of(host))
            await account.api.close()

    def _answers_of(self, host: str) -> Path:
        return self.home.state / "pulls" / f"{host}.answers"
