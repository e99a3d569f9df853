"""What a script sees and what it can answer, in terms that fit every host."""

import threading
from collections.abc import Callable, Sequence
from typing import Any, Literal

from msgspec import Struct, field


class Message(Struct, frozen=True):
    role: str  # system, user, assistant, or tool for a tool's result
    text: str


class Request(Struct, frozen=True, kw_only=True):
    """One call to the model. It holds its conversation's whole history."""

    arrived: float  # by time.monotonic
    path: str
    headers: dict[str, str]  # by lower-case name
    body: dict[str, Any]
    messages: tuple[Message, ...]
    tools: tuple[str, ...]  # as the host names them, whether they are called directly or from code
    images: int

    @property
    def model(self) -> str:
        return str(self.body["model"])

    @property
    def text(self) -> str:
        """Every instruction, message and tool result."""
        return "\n".join(message.text for message in self.messages)

    @property
    def prompt(self) -> str:
        """The last user message."""
        return next((message.text for message in reversed(self.messages) if message.role == "user"), "")

    @property
    def results(self) -> list[str]:
        """Tool results since the last user message. Their count says how far the turn has come."""
        results: list[str] = []
        for message in self.messages:
            if message.role == "user":
                results.clear()
            elif message.role == "tool":
                results.append(message.text)
        return results

    def tool(self, name: str) -> str | None:
        """The host's name for one of longwatch's tools, if it is on offer."""
        endings = (f"longwatch_{name}", f"longwatch__{name}")
        return next((tool for tool in self.tools if tool.endswith(endings)), None)


class Tokens(Struct, frozen=True):
    """What one response reports. `input` leaves out the `cached` ones."""

    input: int = 100
    cached: int = 0
    output: int = 20


class Say(Struct, frozen=True):
    """Answer with text, which ends the turn."""

    text: str
    usage: Tokens = Tokens()
    chunks: int = 1
    pause: threading.Event | None = None  # the stream stalls after its first chunk until this is set


class Shell(Struct, frozen=True):
    command: str
    usage: Tokens = Tokens()
    escalate: bool = False  # ask to leave the sandbox
    background: bool = False  # go on without waiting for the command, where the host can


class Ask(Struct, frozen=True):
    """Put a question to the person through the host's own tool."""

    question: str
    options: tuple[str, ...] = ("yes", "no")
    usage: Tokens = Tokens()


class Native(Struct, frozen=True):
    """Call any tool by the host's own name for it. In Codex's code mode, that may take JavaScript."""

    name: str
    arguments: dict[str, Any] | str  # text, for those of Codex's tools that take no JSON
    usage: Tokens = Tokens()
    namespace: str | None = None  # Codex's group for it, such as "mcp__longwatch"


class Call:
    """Call one of longwatch's tools: `Call("finish", summary="fixed")`."""

    def __init__(self, tool: str, /, *, usage: Tokens | None = None, **arguments: Any) -> None:
        self.tool = tool
        self.usage = usage or Tokens()
        self.arguments = arguments


class Together(Struct, frozen=True):
    """One response that holds several steps. Their own `usage` is not reported."""

    steps: Sequence[Say | Shell | Ask | Native | Call]
    usage: Tokens = Tokens()
    pause: threading.Event | None = None  # the stream stalls before its end and its usage until this is set


class Fail(Struct, frozen=True):
    """Answer with an HTTP error. `kind` picks the body where the status alone says too little."""

    status: int = 500
    kind: Literal["usage_limit", "context", "model"] | None = None
    resets: float | None = None  # when a usage limit ends, in seconds since the epoch
    message: str = "scripted failure"


class Cut(Struct, frozen=True):
    """Stream some text, then drop the connection."""

    text: str = "I was about to"


class Hold(Struct, frozen=True):
    """Send nothing until `event` is set. `Hold()` hangs for as long as the server runs."""

    event: threading.Event = field(default_factory=threading.Event)
    then: "Step" = Say("ok")


Step = Say | Shell | Ask | Native | Call | Together | Fail | Cut | Hold
Script = Sequence[Step] | Callable[[Request], Step]
