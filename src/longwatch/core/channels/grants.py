"""Lark Apps, their bindings, and whom each binding serves."""

from typing import ClassVar, Literal

from longwatch.core.base.actors import OWNER, Actor
from longwatch.errors import Code, NotFound
from longwatch.settings import Settings
from longwatch.store.transaction import Row, Transaction
from longwatch.text import one_line
from longwatch.texts import Action, Voice
from longwatch.texts.actions import ChatVoice, Do

EVERYONE = "all"
KINDS = ("lark",)  # of chat service; each names a door, and starts its own error codes


class App(Row, frozen=True, kw_only=True):
    """A bot on a chat service, and its owner. Its secret is not in the store."""

    table = "apps"
    kind: ClassVar[str] = "lark"
    id: str
    base_url: str
    owner: str
    bot: str
    heard: float = 0  # when its events were last known to arrive

    @property
    def channel(self) -> str:
        return channel_of(self.id)

    @property
    def secret_name(self) -> str:
        return secret_name(self.id)

    @property
    def language(self) -> Literal["en", "zh"]:
        """The language of its fixed texts, unless a setting chooses one."""
        return "zh" if self.base_url.endswith(".feishu.cn") else "en"

    def voice(self, settings: Settings, tx: Transaction | None = None) -> Voice:
        """With a transaction, it can translate stored texts too."""
        return ChatVoice(settings.language or self.language, tx.recall if tx else None)

    def actor(self, person: str) -> Actor:
        return OWNER if person == self.owner else Actor("member", person)


class Binding(Row, frozen=True, kw_only=True):
    """A chat's grant. Its id is never used again, so nothing that was accepted under it outlives it."""

    table = "bindings"
    id: str
    app: str
    chat: str  # a chat's id, or a person's for their DM
    dm: str | None = None  # the chat's id, once it is known to be a DM
    workspace: str | None  # None for the steward
    write: bool
    allow: dict[str, float]  # who besides the owner may use it, and since when
    daily_tokens: int
    created: float

    @property
    def pool(self) -> str:
        return f"{channel_of(self.app)}/{self.chat}"

    def serves(self, app: App, person: str, written: float) -> bool:
        """Whether this person had the grant when their message was `written`."""
        since = self.created if person == app.owner else self.granted(person)
        return since is not None and written >= since

    def granted(self, person: str) -> float | None:
        return min((self.allow[name] for name in (person, EVERYONE) if name in self.allow), default=None)


def channel_of(app: str) -> str:
    return f"lark:{app}"


def secret_name(app: str) -> str:
    return f"lark_app_secret:{app}"


def list_apps(tx: Transaction) -> list[App]:
    return tx.all(App, "TRUE ORDER BY id")


def get_app(tx: Transaction, id: str) -> App:
    if app := tx.first(App, "id = ?", id.strip()):
        return app
    raise NotFound(
        Code.NOT_FOUND,
        "there is no App '{}'; {}",
        one_line(id, 40),
        Action(Do.SEE_WORKSPACES, "see `longwatch lark list`"),
    )


def bindings_of(tx: Transaction, app: str) -> list[Binding]:
    return tx.all(Binding, "app = ? ORDER BY created, id", app)


def groups_of(tx: Transaction, app: str) -> list[str]:
    return [each.chat for each in bindings_of(tx, app) if each.chat.startswith("oc_") and not each.dm]


def binding_of(tx: Transaction, app: str, chat: str) -> Binding | None:
    """Find a chat's binding. A DM's is found by its person's id, or by its own once that is known."""
    named = tx.first(Binding, "app = ? AND chat = ?", app, chat)
    return named or tx.first(Binding, "app = ? AND dm = ?", app, chat)


def learn_dm(tx: Transaction, app: str, person: str, chat: str) -> None:
    sql = "UPDATE bindings SET dm = ? WHERE app = ? AND chat IN (?, ?) AND dm IS NULL"
    tx.run(sql, chat, app, person, chat)


def mark_heard(tx: Transaction, app: str) -> None:
    tx.run("UPDATE apps SET heard = ? WHERE id = ?", tx.now, app)
