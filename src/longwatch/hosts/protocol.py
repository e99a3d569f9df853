"""What the runner asks of an agent program, and what it hears back."""

from pathlib import Path
from typing import Any, Literal, Protocol

from msgspec import Struct
from msgspec.structs import astuple

from longwatch.hosts.failures import HostError
from longwatch.sandbox.confinement import Confinement

BYTES_PER_TOKEN = 4  # roughly, for estimates


class Tool(Struct, frozen=True):
    name: str  # without the `longwatch_` prefix, which the host adds in its own way
    description: str
    schema: dict[str, Any]


class ToolResult(Struct, frozen=True):
    text: str
    ok: bool = True
    # The model is not asked again, unless a correction waits for it or the host can't do without.
    ends_turn: bool = False


class Launch(Struct, frozen=True, kw_only=True):
    """Everything that is fixed for the life of one host process."""

    host: str  # codex, claude or acp:NAME
    model: str | None = None
    provider: str | None = None
    effort: str | None = None
    confinement: Confinement
    instructions: str = ""
    tools: tuple[Tool, ...] = ()
    resume: str | None = None  # a `Session.id` from an earlier process
    interactive: bool = False  # the agent may ask questions, and ask to leave the sandbox


class Session(Struct, frozen=True):
    """What the host reported back once it was ready."""

    id: str
    model: str | None
    provider: str | None
    history_lost: bool = False  # `resume` was unknown to the host, so this is a fresh start
    exact_usage: bool = True  # false where the host under-reports tokens
    subscribed: bool = False  # its login pays a flat fee, and not by the token
    login_problem: HostError | None = None  # what its first prompt is likely to meet


class Prompt(Struct, frozen=True):
    text: str
    images: tuple[Path, ...] = ()


class Usage(Struct, frozen=True):
    """Tokens used since the last report. `input` leaves out the `cached` ones."""

    input: int = 0
    cached: int = 0
    output: int = 0
    estimated: int = 0  # how many of `input` and `output` are a guess, because their count was lost
    written: int = 0  # how many of `input` went into the provider's cache, where that costs more

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))

    def beyond(self, counted: "Usage") -> "Usage":
        return Usage(*(max(a - b, 0) for a, b in zip(astuple(self), astuple(counted), strict=True)))


class Activity(Struct, frozen=True):
    """A step that the agent began. `detail` may hold a command's arguments, so only the owner sees it."""

    kind: Literal["command", "edit", "read", "tool", "compaction", "retry"]
    detail: str = ""
    id: str = ""  # the host's name for a command or an edit, by which its `Outcome` is known


class Outcome(Struct, frozen=True):
    """How a step ended. It was `rejected` if the host, or the person whom it asked, did not let it start."""

    id: str
    state: Literal["ok", "failed", "rejected"]
    output: str = ""
    exit_code: int | None = None


class Listener(Protocol):
    """Hears one turn. The host keeps reading its program while the async methods wait."""

    def text(self, delta: str) -> None:
        """More of what the agent says. A blank line parts one message from the next."""

    def tell(self, message: str) -> None:
        """A message or question that the agent sent the person in mid-turn. Its answer won't repeat it."""

    def activity(self, activity: Activity) -> None: ...

    def outcome(self, outcome: Outcome) -> None:
        """A step has ended. One that the turn's end cuts short may have none."""

    def usage(self, usage: Usage) -> None: ...

    def steered(self, key: str) -> None:
        """The correction sent under `key` has reached the model's context."""

    async def call(self, tool: str, arguments: dict[str, Any]) -> ToolResult: ...

    async def approve(self, command: str, reason: str) -> bool:
        """May this one command run outside the sandbox, once?"""

    async def ask(self, question: str, options: tuple[str, ...]) -> str | None:
        """The person's answer, or None if there was none."""


class Host(Protocol):
    """One agent process under its keeper. `start` and `run` fail with `HostError` and nothing else."""

    @property
    def alive(self) -> bool:
        """False before `start`, and once the process has died or was closed."""

    @property
    def confinement(self) -> Confinement: ...

    def sandboxed(self) -> set[int]:
        """The live processes of the turn's sandbox. Any thread may ask."""

    def take_over(self, rested: "Host") -> bool:
        """Before `start`, take that host's process, if it is one that this host would have started."""

    async def start(self) -> Session: ...

    async def run(self, prompt: Prompt, listener: Listener) -> str:
        """Run one turn to its end, and return the agent's last message."""

    async def steer(self, key: str, text: str) -> bool:
        """Offer a correction to the running turn. Only `Listener.steered` says that it arrived."""

    async def end_commands(self) -> None:
        """End every command that the agent left running; the host itself lives on."""

    async def rest(self) -> None:
        """End the conversation, between turns. The host stays alive only if another could take it over."""

    async def has_rested(self) -> bool:
        """After `rest`: whether it has let go of the conversation, so that another can take it over."""

    async def close(self) -> None:
        """Interrupt, hear the last usage, and return once every process is gone. Safe at any time, twice."""
