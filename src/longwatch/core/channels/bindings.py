"""What the owner does with Apps and bindings. Whatever a change takes away is revoked in its transaction."""

from collections.abc import Sequence
from typing import Annotated, Any

from msgspec import Meta, Struct
from msgspec.structs import replace

from longwatch.core.base import attention, owner_routes
from longwatch.core.base.actors import Actor
from longwatch.core.base.lookup import PAGE, get, page
from longwatch.core.base.model import Workspace
from longwatch.core.base.values import Page
from longwatch.core.channels import deliveries, grants, holders, kinds, notices, requests
from longwatch.core.channels.grants import EVERYONE, App, Binding
from longwatch.core.channels.kinds import Kind
from longwatch.core.turns import budgets
from longwatch.errors import Code, Conflict, Invalid, NotFound
from longwatch.store.kinds import EventKind
from longwatch.store.transaction import Transaction, marks
from longwatch.text import one_line
from longwatch.texts import Action, Phrase
from longwatch.texts.actions import Do

DAILY_TOKENS = 5_000_000


class ListedApp(Struct, frozen=True):
    app: App
    kind: str
    runner: str | None  # the one that listens for it
    troubles: list[str]
    chosen: bool  # by the owner, to tell them of things
    tells: bool  # the next notice would go through it


class BindingChange(Struct, frozen=True, forbid_unknown_fields=True):
    """Only what is given changes. `allow` replaces the list."""

    workspace: str | None = None
    write: bool | None = None
    allow: tuple[str, ...] | None = None
    daily_tokens: Annotated[int, Meta(gt=0, lt=10**15)] | None = None


def add_app(tx: Transaction, actor: Actor, app: App) -> App:
    """Add an App or replace its particulars. The owner's DM goes to the steward unless it is bound."""
    actor.require("add an App")
    app.kind.require_person(app.owner)
    old = tx.first(App, "id = ?", app.id)
    if old is None:
        app = tx.insert(replace(app, heard=tx.now))
    else:
        app = tx.update(old, base_url=app.base_url, owner=app.owner, bot=app.bot)
    if old and old.owner != app.owner:
        tx.withdraw("app", app.id)
        # Who is a guest has changed, so no conversation may go on.
        deliveries.close_channel(tx, app.channel, Phrase("the App has a new owner"))
        for binding in grants.bindings_of(tx, app.id):
            _remove(tx, binding)
            if binding.chat != old.owner:
                _insert(tx, binding)
    if not grants.binding_of(tx, app.id, app.owner):
        bind(tx, actor, app.id, app.owner, None)
    owner_routes.set_route(tx, app.channel, app.owner, chat=True)
    tx.emit(EventKind.APP_CHANGED, app=app.id)
    return app


def remove_app(tx: Transaction, actor: Actor, id: str) -> App:
    actor.require("remove an App")
    app = grants.get_app(tx, id)
    for binding in grants.bindings_of(tx, app.id):
        _remove(tx, binding)
    notices.bequeath(tx, app.channel)
    deliveries.close_channel(tx, app.channel, Phrase("the App was removed"))
    tx.run("DELETE FROM apps WHERE id = ?", app.id)
    tx.withdraw("app", app.id)
    tx.emit(EventKind.APP_REMOVED, app=app.id)
    return app


def prefer_app(tx: Transaction, actor: Actor, id: str | None) -> list[ListedApp]:
    """Have the owner told of things by this App, or a service's only one; with None, by the one used last."""
    actor.require("choose where the owner is told")
    kind = kinds.KINDS.get((id or "").strip().lower())
    app = None if id is None else choose_app(tx, None if kind else id, kind)
    owner_routes.choose(tx, app.channel if app else None)
    tx.emit(EventKind.APP_CHANGED, app=app.id if app else None)
    return describe_apps(tx)


def choose_app(tx: Transaction, id: str | None, kind: Kind | None = None) -> App:
    """Give the App with this id or, with none, the only one of its kind."""
    if id is not None:
        return grants.get_app(tx, id, kind)
    apps = grants.list_apps(tx, kind)
    if not apps:
        kind, elsewhere = kind or kinds.LARK, Phrase("set one up on the machine that runs longwatch")
        remedy = Action(elsewhere, "run `longwatch {} setup`", kind.name)
        raise NotFound(Code.NO_APP, "there is no {} App yet; {}", kind.title, remedy)
    if len(apps) > 1:
        names = ", ".join(app.id for app in apps)
        raise Invalid(
            Code.WHICH_APP,
            "there are several Apps ({}); {}",
            names,
            Action(Phrase("choose one"), "choose one with --app-id"),
        )
    return apps[0]


def bind(
    tx: Transaction,
    actor: Actor,
    app_id: str | None,
    chat: str,
    workspace: str | None,
    write: bool = False,
    allow: Sequence[str] = (),
    daily_tokens: int | None = None,
) -> Binding:
    """Bind a chat, or replace its grant. Another workspace or access starts its conversations afresh."""
    actor.require("bind a chat")
    app = _app_for(tx, app_id, chat)
    kind = app.kind
    chat = kind.require_chat(chat)
    old = grants.binding_of(tx, app.id, chat)
    chat = old.chat if old else chat
    if workspace is None and (chat != app.owner or write or allow):
        raise Invalid(
            Code.NO_WORKSPACE,
            "only the owner's DM can go to the steward; {}",
            Action(Phrase("choose a workspace"), "give --workspace NAME"),
        )
    people = [*(_grantee(kind, name) for name in allow), *([chat] if kind.person.fits(chat) else [])]
    wanted = Binding(
        id="",
        app=app.id,
        chat=chat,
        dm=old.dm if old else None,
        former=old.former if old else None,
        workspace=None if workspace is None else get(tx, Workspace, workspace).id,
        write=write,
        allow={name: _granted_since(tx, kind, old, name) for name in people if name != app.owner},
        daily_tokens=daily_tokens or (old.daily_tokens if old else DAILY_TOKENS),
        created=tx.now,
    )
    if old and (old.workspace, old.write) == (wanted.workspace, wanted.write):
        for name in old.allow.keys() - wanted.allow.keys():
            tx.withdraw("guest", old.id, name)
        binding = tx.update(old, allow=wanted.allow, daily_tokens=wanted.daily_tokens)
        requests.revoke(tx)
        return _announce(tx, binding)
    if old:
        _remove(tx, old)
    return _insert(tx, wanted)


def add_binding(tx: Transaction, actor: Actor, app_id: str | None, chat: str, *grant: Any) -> Binding:
    """`bind` a chat, but refuse to replace a grant that it has."""
    actor.require("bind a chat")
    if (old := standing_grant(tx, app_id, chat)) and old.workspace:
        name = kinds.of_app(old.app).name
        remedy = Action(
            Phrase("edit it in the list"), "change it with `longwatch {} edit {}`", name, old.chat
        )
        raise Conflict(Code.EXISTS, "{} is bound to {} already; {}", old.chat, old.workspace, remedy)
    return bind(tx, actor, app_id, chat, *grant)


def standing_grant(tx: Transaction, app_id: str | None, chat: str) -> Binding | None:
    """The grant that binding this chat would replace."""
    return grants.binding_of(tx, _app_for(tx, app_id, chat).id, chat.strip())


def _app_for(tx: Transaction, app_id: str | None, chat: str) -> App:
    return choose_app(tx, app_id, None if app_id else kinds.of_chat(chat))


def edit_binding(
    tx: Transaction,
    actor: Actor,
    app_id: str | None,
    chat: str,
    change: BindingChange,
    kind: Kind | None = None,
) -> Binding:
    actor.require("bind a chat")
    app, old = _bound(tx, app_id, chat, kind)
    write = old.write if change.write is None else change.write
    allow = list(old.allow) if change.allow is None else change.allow
    return bind(
        tx, actor, app.id, old.chat, change.workspace or old.workspace, write, allow, change.daily_tokens
    )


def unbind(tx: Transaction, actor: Actor, app_id: str | None, chat: str, kind: Kind | None = None) -> Binding:
    """Remove a chat's binding. The owner's DM goes back from a workspace to the steward."""
    actor.require("unbind a chat")
    app, binding = _bound(tx, app_id, chat, kind)
    _remove(tx, binding)
    if binding.chat == app.owner and binding.workspace:
        _insert(tx, replace(binding, workspace=None, write=False, allow={}))
    return binding


def _bound(tx: Transaction, app_id: str | None, chat: str, kind: Kind | None) -> tuple[App, Binding]:
    apps = grants.list_apps(tx, kind) if app_id is None else [grants.get_app(tx, app_id, kind)]
    found = [(app, binding) for app in apps if (binding := grants.binding_of(tx, app.id, chat.strip()))]
    if not found:
        message = "chat '{}' is not bound; {}"
        raise NotFound(
            Code.NOT_FOUND,
            message,
            one_line(chat, 40),
            Action(Do.SEE_WORKSPACES, "see `longwatch channel list`"),
        )
    if len(found) > 1:
        raise Invalid(
            Code.WHICH_APP,
            "that chat is bound under several Apps; {}",
            Action(Phrase("choose one"), "choose one with --app-id"),
        )
    return found[0]


def binding_with_pool(tx: Transaction, pool: str) -> Binding | None:
    return next((binding for binding in tx.all(Binding, "TRUE") if binding.pool == pool), None)


def double_cap(tx: Transaction, actor: Actor, pool: str) -> Binding:
    actor.require("raise a daily cap")
    binding = binding_with_pool(tx, pool)
    if binding is None:
        raise NotFound(
            Code.NOT_FOUND,
            "that chat is no longer bound; {}",
            Action(Do.SEE_WORKSPACES, "see `longwatch channel list`"),
        )
    return _announce(tx, tx.update(binding, daily_tokens=2 * binding.daily_tokens))


def list_bindings(
    tx: Transaction, limit: int | None = PAGE, offset: int = 0, kind: Kind | None = None
) -> Page[Binding]:
    apps = ["", *(app.id for app in grants.list_apps(tx, kind))]
    where = f"app IN ({marks(apps)})"
    return page(tx, Binding, where, *apps, order="app, created, id", limit=limit, offset=offset)


def describe_apps(tx: Transaction, kind: Kind | None = None) -> list[ListedApp]:
    return [
        ListedApp(
            app,
            app.kind.name,
            holders.holder(tx, app.channel),
            [item.text for item in holders.troubles(tx, app.channel)],
            chosen=app.channel == owner_routes.chosen(tx),
            tells=app.channel in [route.channel for route in owner_routes.chats(tx)[:1]],
        )
        for app in grants.list_apps(tx, kind)
    ]


def _granted_since(tx: Transaction, kind: Kind, old: Binding | None, person: str) -> float:
    """A grant to everyone counts for someone who is named later, unless it may have left them out."""
    if old is None:
        return tx.now
    covered = EVERYONE in old.allow and (kind.outsider is None or requests.was_member(tx, old.id, person))
    return old.granted(person, outsider=not covered) or tx.now


def _grantee(kind: Kind, name: str) -> str:
    return EVERYONE if name.strip().lower() == EVERYONE else kind.require_sender(name)


def _insert(tx: Transaction, binding: Binding) -> Binding:
    attention.clear(tx, "channel", binding.pool)
    return _announce(tx, tx.insert(replace(binding, id=f"b{tx.number('b')}", created=tx.now)))


def _announce(tx: Transaction, binding: Binding) -> Binding:
    budgets.set_daily_cap(tx, binding.pool, binding.daily_tokens)
    tx.emit(EventKind.BINDING_CHANGED, binding=binding.id, app=binding.app, chat=binding.chat)
    return binding


def _remove(tx: Transaction, binding: Binding) -> None:
    tx.withdraw("binding", binding.id)
    tx.run("DELETE FROM bindings WHERE id = ?", binding.id)
    attention.clear(tx, "daily_cap", binding.pool)
    attention.clear(tx, "channel", binding.pool)
    requests.revoke(tx)
    tx.emit(EventKind.BINDING_REMOVED, binding=binding.id, app=binding.app, chat=binding.chat)
