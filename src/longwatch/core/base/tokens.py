"""Who may use the web page and the API. Only digests are stored, and each use looks its own up afresh."""

import hashlib
import os
import re
from typing import Literal

from msgspec import Struct

from longwatch.core.base.actors import OWNER, Actor
from longwatch.core.base.lookup import PAGE, page
from longwatch.core.base.values import Page
from longwatch.errors import Code, Conflict, Invalid, NotFound
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Row, Transaction
from longwatch.text import one_line
from longwatch.texts import Action

Kind = Literal["owner", "worker", "link", "cookie"]  # the last is a browser's login
LINK_SECONDS = 86400
LOGIN_SECONDS = 30 * 86400


class Token(Row, frozen=True, kw_only=True):
    """A credential. A link is good for nothing but one login, which trades it for a browser's key."""

    table = "tokens"
    id: str  # the secret's digest
    kind: Kind
    name: str
    created: float
    expires: float | None = None

    @property
    def actor(self) -> Actor:
        return Actor("worker", self.name) if self.kind == "worker" else OWNER


class Worker(Struct, frozen=True):
    name: str
    created: float


class Issued(Struct, frozen=True):
    """A new token with its secret, which is never shown again."""

    name: str
    token: str


def find(tx: Transaction, secret: str, *kinds: Kind) -> Token | None:
    token = standing(tx, _digest(secret))
    return token if token and token.kind in kinds else None


def standing(tx: Transaction, id: str) -> Token | None:
    return tx.first(Token, "id = ? AND (expires IS NULL OR expires > ?)", id, tx.now)


def add_owner(tx: Transaction, actor: Actor) -> str:
    """Issue an owner's token. Each machine that shares the store has its own."""
    actor.require("have the owner's token")
    return _issue(tx, "owner", OWNER.name)


def revoke_owner(tx: Transaction, actor: Actor) -> None:
    """End the owner's tokens, links and logins, on every machine. Workers keep theirs."""
    actor.require("rotate the owner's token")
    _withdraw(tx, "kind <> 'worker'")
    tx.emit(EventKind.TOKEN_REVOKED, name=OWNER.name)


def add_link(tx: Transaction, actor: Actor) -> str:
    actor.require("make a login link")
    tx.run("DELETE FROM tokens WHERE expires <= ?", tx.now)
    return _issue(tx, "link", OWNER.name, LINK_SECONDS)


def log_in(tx: Transaction, code: str) -> str | None:
    """Use up a link, for a browser's key. None if it is unknown, used or too old."""
    link = find(tx, code, "link")
    if link is None:
        return None
    _withdraw(tx, "id = ?", link.id)
    key = _new_secret()
    _issue(tx, "cookie", link.name, LOGIN_SECONDS, _digest(key))
    return key


def find_login(tx: Transaction, key: str) -> Token | None:
    """A key is hashed twice, so that no cookie of version 0.1, which every port was given, is one."""
    return find(tx, _digest(key), "cookie")


def log_out(tx: Transaction, token: Token) -> None:
    if _withdraw(tx, "id = ? AND kind = 'cookie'", token.id):
        tx.emit(EventKind.TOKEN_REVOKED, name=token.name)


def add_worker(tx: Transaction, actor: Actor, name: str) -> Issued:
    actor.require("add a worker's token")
    name = name.strip().lower()
    if not re.fullmatch(r"\w[\w.-]{0,63}", name) or name == OWNER.name:
        message = "a worker's name is up to 64 letters, digits, '.', '-' or '_', not 'owner'; change it"
        raise Invalid(Code.BAD_NAME, message)
    if tx.first(Token, "kind = 'worker' AND name = ?", name):
        raise Conflict(Code.EXISTS, "worker {} has a token already; revoke it, or choose another name", name)
    tx.emit(EventKind.TOKEN_ADDED, name=name)
    return Issued(name, _issue(tx, "worker", name))


def revoke_worker(tx: Transaction, actor: Actor, name: str) -> Worker:
    actor.require("revoke a worker's token")
    token = tx.first(Token, "kind = 'worker' AND name = ?", name.strip().lower())
    if token is None:
        message = "there is no worker '{}'; {}"
        raise NotFound(
            Code.NOT_FOUND, message, one_line(name, 40), Action(None, "see `longwatch token list`")
        )
    _withdraw(tx, "id = ?", token.id)
    tx.emit(EventKind.TOKEN_REVOKED, name=token.name)
    return Worker(token.name, token.created)


def list_workers(tx: Transaction, limit: int | None = PAGE, offset: int = 0) -> Page[Worker]:
    found = page(tx, Token, "kind = 'worker'", order="name", limit=limit, offset=offset)
    return Page([Worker(token.name, token.created) for token in found.items], found.total)


def _new_secret() -> str:
    return f"lw_{os.urandom(24).hex()}"


def _withdraw(tx: Transaction, where: str, *values: str) -> bool:
    for id in (ids := tx.column(f"DELETE FROM tokens WHERE {where} RETURNING id", *values)):
        tx.withdraw("token", id)
    return bool(ids)


def _issue(tx: Transaction, kind: Kind, name: str, seconds: float | None = None, secret: str = "") -> str:
    secret = secret or _new_secret()
    expires = seconds and tx.now + seconds
    tx.insert(Token(id=_digest(secret), kind=kind, name=name, created=tx.now, expires=expires))
    return secret


def _digest(secret: str) -> str:
    """Hash a secret. It has 192 random bits, so a plain hash is enough and timing tells nothing."""
    return hashlib.sha256(secret.encode()).hexdigest()
