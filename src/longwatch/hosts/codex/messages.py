"""The parts of the app-server protocol that we read. `codex app-server generate-json-schema` has it all."""

from typing import Any

from msgspec import Struct


class Camel(Struct, frozen=True, rename="camel"):
    pass


class Problem(Camel, frozen=True):
    message: str
    codex_error_info: str | dict[str, Any] | None = None
    additional_details: str | None = None


class Envelope(Camel, frozen=True):
    """With a `method`, a notification or (with an `id` too) a request. Without one, a reply."""

    id: int | str | None = None
    method: str | None = None
    params: Any = None
    result: Any = None
    error: Problem | None = None


class Identified(Camel, frozen=True):
    id: str


class Features(Struct, frozen=True):
    code_mode: dict[str, Any] | bool | None = None


class UserConfig(Struct, frozen=True):
    model: str | None = None
    model_provider: str | None = None
    mcp_servers: dict[str, Any] | None = None
    shell_environment_policy: dict[str, Any] | None = None
    features: Features | None = None


class ConfigReply(Camel, frozen=True):
    config: UserConfig


class Effort(Camel, frozen=True):
    reasoning_effort: str


class Model(Identified, frozen=True):
    supported_reasoning_efforts: tuple[Effort, ...] = ()


class ModelsReply(Camel, frozen=True):
    data: tuple[Model, ...]


class AccountReply(Camel, frozen=True):
    requires_openai_auth: bool
    account: dict[str, Any] | None = None


class Thread(Camel, frozen=True):
    id: str
    path: str | None = None  # of its rollout
    model: str | None = None


class ThreadReply(Camel, frozen=True):
    thread: Thread
    model: str | None = None
    model_provider: str | None = None
    reasoning_effort: str | None = None
    approval_policy: Any = None


class TurnState(Camel, frozen=True):
    id: str
    status: str
    error: Problem | None = None


class TurnNews(Camel, frozen=True):
    turn: TurnState


class Retry(Camel, frozen=True):
    error: Problem
    will_retry: bool = False


class Change(Camel, frozen=True):
    path: str


class Item(Camel, frozen=True):
    type: str
    id: str
    text: str = ""
    client_id: str | None = None
    command: str = ""
    status: str | None = None
    exit_code: int | None = None
    aggregated_output: str | None = None
    changes: tuple[Change, ...] = ()
    tool: str = ""
    path: str = ""
    delivery: str | None = None  # "async" for a message or question that the model sent with a tool


class ItemNews(Camel, frozen=True):
    item: Item


class Delta(Camel, frozen=True):
    item_id: str
    delta: str


class Tokens(Camel, frozen=True):
    input_tokens: int = 0  # with the cached ones
    cached_input_tokens: int = 0
    output_tokens: int = 0


class TokenUsage(Camel, frozen=True):
    total: Tokens
    last: Tokens


class UsageNews(Camel, frozen=True):
    turn_id: str
    token_usage: TokenUsage


class Window(Camel, frozen=True):
    used_percent: float
    resets_at: float | None = None


class Limits(Camel, frozen=True):
    primary: Window | None = None
    secondary: Window | None = None


class LimitNews(Camel, frozen=True):
    rate_limits: Limits


class ToolCall(Camel, frozen=True):
    thread_id: str
    call_id: str
    tool: str
    arguments: Any
    namespace: str | None = None


class Option(Camel, frozen=True):
    label: str


class Question(Camel, frozen=True):
    id: str
    question: str
    options: tuple[Option, ...] | None = None


class Questions(Camel, frozen=True):
    questions: tuple[Question, ...]
