"""Who is asking."""

from typing import Literal

from msgspec import Struct

from longwatch.errors import Code, Forbidden
from longwatch.texts import Phrase

Role = Literal["owner", "steward", "worker", "agent", "member", "service"]


class Actor(Struct, frozen=True):
    """Who asks. A worker is an outside agent or script; an agent runs in a turn; a member is in a chat."""

    role: Role
    name: str

    def require(self, action: str, *others: Role) -> None:
        """Refuse everyone but the owner and those roles."""
        if self.role != "owner" and self.role not in others:
            raise Forbidden(Code.FORBIDDEN, "a {} can't {}; ask the owner", Phrase(self.role), Phrase(action))


OWNER = Actor("owner", "owner")
STEWARD = Actor("steward", "steward")
AGENT = Actor("agent", "agent")
SERVICE = Actor("service", "longwatch")
