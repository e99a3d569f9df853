"""What a worker is told, and its tools. Each docstring below is the description that the model reads."""

import time
from datetime import datetime

from msgspec import Struct

from longwatch.core.goals.planning import Step
from longwatch.errors import Code, Invalid
from longwatch.text import parse_duration

INSTRUCTIONS = """\
You are working unattended on one todo of a longer goal. Nobody reads your replies; act through tools.
- Do this todo, then call longwatch_finish. The service runs the checks itself; saying "done" \
counts for nothing.
- Fix causes. Never weaken, skip or delete a test, or special-case a check, to get a pass. If a check \
contradicts the objective, stop and say so: call longwatch_ask_owner with that check.
- Decide small things yourself. Never sleep or poll: use longwatch_wait.
- If the sandbox keeps you from a domain or a port that the work or a check needs, ask for it with \
longwatch_ask_owner.
- A later turn may start with no memory of this one, so note decisions and dead ends before you finish, \
ask or wait.
- The checks get your changes to files that git would see, and nothing else: ignored files are the owner's \
unless they are outputs, and temporary folders are fresh. Declare a new dependency in the project's manifest.
- Leave your changes uncommitted."""


class Finish(Struct, frozen=True):
    """Claim that this todo is done. The service ends background commands, runs the checks, and returns any
    failure for you to fix. Acceptance or a third refusal ends the turn. summary: what changed and why, for
    the owner."""

    summary: str


class Plan(Struct, frozen=True):
    """Split work too big for one turn into todos, each for a fresh agent that sees only its title and
    details, the objective and the notes. check: a shell command that proves it done. after: ids, or titles in
    this call, to wait for. With id, revise or drop that todo. Lower priority goes first (default 100)."""

    todos: list[Step]


class AskOwner(Struct, frozen=True):
    """Ask one concrete question that only the owner can answer: a decision, access, a missing fact. This
    ends the turn, and the todo waits for the answer. To reach domains or this machine's ports, list them and
    say why in question; a yes allows them. check: one that contradicts the objective; say how in question."""

    question: str
    options: tuple[str, ...] = ()
    domains: tuple[str, ...] = ()
    ports: tuple[int, ...] = ()
    check: str = ""


class Wait(Struct, frozen=True):
    """End the turn and park this todo at no cost. until: an ISO 8601 time, or a duration like 20m.
    command: a read-only shell command that the service retries until it exits 0."""

    until: str | None = None
    command: str | None = None

    def moment(self) -> float | None:
        if not self.until:
            return None
        try:
            return datetime.fromisoformat(self.until).timestamp()
        except ValueError:
            try:
                return time.time() + parse_duration(self.until)
            except Invalid:
                raise Invalid(Code.BAD_TIME, "`until` must be like 2030-01-31T09:00Z or 20m") from None


class Remember(Struct, frozen=True):
    """Leave a line or two for later turns: a decision, a rejected approach, a hard-won fact."""

    text: str
