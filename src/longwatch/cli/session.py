"""What one command has open. Each part is opened on first use."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, ParamSpec, TypeVar

from longwatch.core.base.actors import OWNER
from longwatch.home import Home
from longwatch.store.database import Operation, Store, open_store
from longwatch.store.transaction import Transaction

if TYPE_CHECKING:
    from longwatch.settings import Settings

P = ParamSpec("P")
T = TypeVar("T")


class Session:
    def __init__(self, json: bool = False) -> None:
        self.json = json
        self.request: tuple[str, str] | None = None  # `--request-id`, and the command that it was given to

    @cached_property
    def home(self) -> Home:
        return Home.open()

    @cached_property
    def settings(self) -> "Settings":
        from longwatch.settings import load_settings

        return load_settings(self.home)

    @cached_property
    def store(self) -> Store:
        if self.home.config.exists():
            self.settings  # noqa: B018  (a broken config.toml is reported by every command, not some)
        return open_store(self.home)

    def write(self, operation: Operation[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self.store.write(self.change(operation, *args, **kwargs))

    def change(
        self, operation: Operation[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> Callable[[Transaction], T]:
        """The command's change, which is made only once for each `--request-id`."""
        if self.request is None:
            return lambda tx: operation(tx, *args, **kwargs)
        from longwatch.core.base.replays import RequestId, once

        request = RequestId(*self.request)
        return lambda tx: once(tx, OWNER, request, operation, *args, **kwargs)

    def close(self) -> None:
        if "store" in self.__dict__:
            self.store.close()
