"""The record of each HTTP call, and the refusals that it can get."""

from dataclasses import dataclass

from longwatch.testing.chats import LoggedCall
from longwatch.testing.lark.world import Json


class Refusal(Exception):
    def __init__(self, code: int, text: str, status: int = 400) -> None:
        self.code = code
        self.text = text
        self.status = status


@dataclass(eq=False)
class Call(LoggedCall):
    """Named as in `server.ROUTES`."""

    path: dict[str, str]
    query: dict[str, list[str]]
    body: Json
    size: int
    token: str
    port: int  # the client's, which tells one connection from another
    app: str | None = None
    code: int | None = None  # Lark's, if it answered with one

    @property
    def outcome(self) -> object:
        return self.code

    @property
    def messages(self) -> list[str]:
        """The ids of the messages that the call names."""
        return [self.path["message"]] if "message" in self.path else self.query.get("message_ids", [])

    def param(self, name: str, default: str = "") -> str:
        return self.query.get(name, [default])[0]
