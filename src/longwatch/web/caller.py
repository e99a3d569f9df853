"""What a handler is given: who is asking, and the means to run operations for them."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Annotated, Any, Concatenate, ParamSpec, TypeAlias, TypeVar, get_type_hints
from weakref import WeakValueDictionary

import msgspec
from litestar import Request
from litestar.di import NamedDependency
from litestar.params import HeaderParameter, SkipValidation

from longwatch.core.base import replays
from longwatch.core.base.actors import Actor
from longwatch.core.base.tokens import Token
from longwatch.core.turns import stops
from longwatch.home import Home
from longwatch.operations.await_stop import until_stopped
from longwatch.runner.context import Context
from longwatch.settings import Settings
from longwatch.store.database import Operation, Store
from longwatch.store.transaction import Transaction
from longwatch.texts import english

P = ParamSpec("P")
T = TypeVar("T")
AnyRequest: TypeAlias = Request[Any, Any, Any]
_under_way: WeakValueDictionary[tuple[Actor, str], asyncio.Lock] = WeakValueDictionary()


class _Unseen(Exception):
    """The idempotency key has not been used."""


class Caller:
    def __init__(self, request: AnyRequest, key: str | None) -> None:
        context = request.app.state.context
        self.context: Context = context
        self.home: Home = context.home
        self.store: Store = context.store
        self.settings: Settings = context.settings
        self.token: Token = request.scope["state"]["token"]
        self.actor = self.token.actor
        self.request, self._key = request, key
        self._content: object = None

    async def read(self, operation: Operation[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self.store.aread(operation, *args, **kwargs)

    async def write(
        self, operation: Callable[Concatenate[Transaction, Actor, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return await self.store.awrite(await self.change(operation, *args, **kwargs))

    async def change(
        self, operation: Callable[Concatenate[Transaction, Actor, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> Callable[[Transaction], T]:
        """The operation as this actor's, which runs only once for each idempotency key."""

        def run(tx: Transaction) -> T:
            return operation(tx, self.actor, *args, **kwargs)

        if self._key is None:
            return run
        result: type[T] = get_type_hints(operation)["return"]
        return await self._once(self._key, result, run)

    async def perform(self, result: type[T], work: Callable[[], Awaitable[T]]) -> T:
        """Run work of several transactions, such as checks or git, only once for each idempotency key."""

        def unseen(_: Transaction) -> T:
            raise _Unseen

        if self._key is None:
            return await work()
        async with _under_way.setdefault((self.actor, self._key), asyncio.Lock()):
            with suppress(_Unseen):
                return await self.read(await self._once(self._key, result, unseen))
            done = await work()
            return await self.store.awrite(await self._once(self._key, result, lambda _: done))

    async def perform_in_thread(
        self, operation: Callable[Concatenate[Home, Store, Actor, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """`perform` an operation that blocks on files, as this actor."""
        work = partial(asyncio.to_thread, operation, self.home, self.store, self.actor, *args, **kwargs)
        result: type[T] = get_type_hints(operation)["return"]
        return await self.perform(result, work)

    def identify_by(self, digest: str) -> None:
        """Name what a repeat of this request must match, for a handler that streams its body."""
        self._content = digest

    async def wait_for_stops(self, target: str, *, saved: bool = False) -> None:
        if await self.read(stops.unsaved if saved else stops.pending, target):
            await until_stopped(self.home, self.store, target, saved=saved)

    async def _once(
        self, key: str, result: type[T], run: Callable[[Transaction], T]
    ) -> Callable[[Transaction], T]:
        """Wrap `run` to run once for the key. A repeat is matched on the request as it was sent."""
        request = self.request
        content = self._content or (await request.json() if await request.body() else None)
        query = request.scope["query_string"].decode("latin-1")
        sent = request.method, request.scope["path"] + (f"?{query}" if query else ""), content

        def answer(tx: Transaction, _: object) -> str:
            return msgspec.json.encode(run(tx), enc_hook=english).decode()

        id = replays.RequestId(key, "http")
        return lambda tx: replays.decode_result(replays.once(tx, self.actor, id, answer, sent), result)


Calling: TypeAlias = NamedDependency[SkipValidation[Caller]]
_Key: TypeAlias = Annotated[
    str | None,
    HeaderParameter(
        name="Idempotency-Key",
        description="A repeat of a write with the same key gives the first result, and changes nothing.",
    ),
]


def provide_caller(request: AnyRequest, key: _Key = None) -> Caller:
    return Caller(request, key)
