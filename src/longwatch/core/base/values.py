"""Small values that rows of several kinds hold."""

from typing import Any, Generic, TypeVar

from msgspec import Struct

from longwatch.core.base.money import Cost
from longwatch.errors import Code

T = TypeVar("T")


class Page(Struct, Generic[T], frozen=True):
    items: list[T]
    total: int


class Problem(Struct, frozen=True):
    code: Code
    message: str


class Agent(Struct, frozen=True, forbid_unknown_fields=True):
    host: str = "codex"
    model: str | None = None
    provider: str | None = None
    effort: str | None = None
    name: str | None = None  # of its table in config.toml

    @property
    def setup(self) -> str:
        return " ".join(filter(None, [self.host, self.model, self.provider, self.effort]))

    @property
    def label(self) -> str:
        """What a person calls it. No two of a goal's agents have the same."""
        return self.name or self.setup

    @property
    def described(self) -> str:
        return f"{self.name} ({self.setup})" if self.name else self.setup


class Access(Struct, frozen=True, forbid_unknown_fields=True):
    write: bool = False  # for a chat; a goal's work always writes
    network: bool = False
    allow_write: tuple[str, ...] = ()
    env: tuple[str, ...] = ()
    guest: bool = False  # not the owner's own turn: it sees committed files only
    repository_only: bool = False  # a goal's words are others', and its result is published
    allow_domain: tuple[str, ...] = ()  # as `core.base.domains` spells them
    allow_port: tuple[int, ...] = ()  # of the machine that runs the turn

    @property
    def reaches_out(self) -> bool:
        """Whether an agent can leave something outside its folder, where a check may meet it."""
        return bool(self.allow_write or self.network or self.allow_port)

    @property
    def reachable(self) -> list[str]:
        """Its domains and ports, for a person."""
        return [*self.allow_domain, *(f"localhost:{port}" for port in self.allow_port)]


class Grant(Struct, frozen=True):
    domains: tuple[str, ...] = ()
    ports: tuple[int, ...] = ()


class Budget(Struct, frozen=True, forbid_unknown_fields=True):
    turns: int = 50
    tokens: int = 5_000_000  # uncached
    seconds: float = 8 * 3600
    turn_seconds: float = 3600
    check_seconds: float = 1800
    dollars: float | None = None


class Spent(Struct, frozen=True):
    turns: int = 0
    tokens: int = 0
    seconds: float = 0
    estimated: int = 0  # how many of the tokens are a guess, because their count was lost
    cost: Cost = Cost()

    @property
    def parts(self) -> dict[str, Any]:
        """By the names that a `Budget` has for them."""
        return {
            "turns": self.turns,
            "tokens": self.tokens,
            "seconds": self.seconds,
            "dollars": self.cost.dollars,
        }

    @property
    def anything(self) -> bool:
        """Whether an agent has been at work. `turns` leaves out those that the provider cut short."""
        return bool(self.turns or self.tokens or self.seconds)


class Route(Struct, frozen=True):
    """Where a reply goes. Only the channel knows what `place` and `request` mean."""

    channel: str
    place: str  # replies to one place go out in order
    request: str | None = None
