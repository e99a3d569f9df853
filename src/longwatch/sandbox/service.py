"""A `[[service]]` of `longwatch.toml`: something that the tests need, started inside their sandbox."""

from typing import Annotated

from msgspec import Meta, field

from longwatch.errors import Invalid
from longwatch.settings import Section
from longwatch.text import parse_duration

SERVICES_FOLDER = "/dev/shm/services"  # for their data and logs; each sandbox has a /dev/shm of its own

Command = Annotated[str, Meta(pattern=r"^[^\0]*[^\s\0][^\0]*$")]
Value = Annotated[str, Meta(pattern=r"^[^\0]*$")]
Variable = Annotated[str, Meta(pattern=r"^[A-Za-z_][A-Za-z0-9_]*\Z")]


class Service(Section, frozen=True):
    """One service. `run`, `ready` and the values of `env` may use $PORT, and $DATA, its own empty folder."""

    name: Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]{1,64}\Z")]
    run: Command
    port: Annotated[int, Meta(ge=1024, le=65535)] | None = None  # None: any that is free
    ready: Command | None = None  # None: once the port takes connections
    env: dict[Variable, Value] = field(default_factory=dict)  # for every command in the sandbox
    timeout: str = "60s"

    def __post_init__(self) -> None:
        try:
            parse_duration(self.timeout)
        except Invalid as error:
            raise ValueError(error.message) from None
