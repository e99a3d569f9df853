"""The owner's token and the login link. The token itself is kept with this machine's other secrets."""

from longwatch.core.base import tokens
from longwatch.core.base.actors import Actor
from longwatch.home import Home
from longwatch.secrets import read_secrets, write_secret
from longwatch.store.transaction import Transaction


def owner_token(tx: Transaction, actor: Actor, home: Home) -> str:
    """Give the owner's token, issuing one if need be. Run as a write, so that racing starts agree."""
    actor.require("see the owner's token")
    kept = read_secrets(home).get("web_token")
    if kept and tokens.find(tx, kept, "owner"):
        return kept
    token = tokens.add_owner(tx, actor)
    write_secret(home, "web_token", token)
    return token


def rotate(tx: Transaction, actor: Actor, home: Home) -> str:
    tokens.revoke_owner(tx, actor)
    return owner_token(tx, actor, home)


def link(url: str, code: str) -> str:
    return f"{url}/login?code={code}"
