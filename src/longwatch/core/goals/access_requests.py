"""An agent's request for a domain or a port. longwatch words the question, and only a plain yes grants it."""

from collections.abc import Mapping, Sequence

from longwatch.core.base.actors import SERVICE
from longwatch.core.base.domains import require_domain, require_port
from longwatch.core.base.lookup import get, known
from longwatch.core.base.model import Gate, Goal
from longwatch.core.base.values import Grant
from longwatch.core.goals import gates
from longwatch.core.turns import turns
from longwatch.errors import Code, Conflict, Invalid
from longwatch.store.transaction import Transaction
from longwatch.text import one_line
from longwatch.texts import Phrase, joined

_MOST = 5  # so that every door can show the whole question


def require_grant(domains: Sequence[str], ports: Sequence[int]) -> Grant:
    grant = Grant(
        tuple(dict.fromkeys(map(require_domain, domains))), tuple(dict.fromkeys(map(require_port, ports)))
    )
    if len(grant.domains) + len(grant.ports) > _MOST:
        raise Invalid(Code.TOO_LARGE, "ask for at most {} domains and ports at once", _MOST)
    if any("*" in domain for domain in grant.domains):
        raise Invalid(Code.BAD_DOMAIN, "ask for each domain by its whole name")
    return grant


def open_request(
    tx: Transaction, turn_id: str, wanted: Grant, programs: Mapping[int, str | None], reason: str
) -> Gate:
    """`programs` tells what listens on each port: None if nothing does, and "" if its name is not known."""
    turn = turns.live(tx, turn_id)
    goal = get(tx, Goal, known(turn.goal))
    grant = Grant(
        tuple(domain for domain in wanted.domains if domain not in goal.access.allow_domain),
        tuple(port for port in wanted.ports if port not in goal.access.allow_port),
    )
    if goal.access.network or grant == Grant():
        raise Conflict(Code.EXISTS, "this goal is allowed that already")
    reached = joined(", ", [*grant.domains, *(Phrase("port {} of this machine", n) for n in grant.ports)])
    lines = [
        Phrase("May the commands of goal {} reach {}?", goal.id, reached),
        Phrase("An allowed name can receive whatever the agent can read.") if grant.domains else None,
        *(_describe(port, programs[port]) for port in grant.ports),
        Phrase("A plain yes allows it until the goal ends. Any other answer allows nothing."),
        Phrase("The agent's own reason, unverified: {}", one_line(reason, 300)) if reason.strip() else None,
    ]
    gate = gates.open_gate(tx, SERVICE, goal.id, joined("\n", lines), [known(turn.todo)], ("Yes", "No"))
    return tx.update(gate, grants=grant)


def _describe(port: int, program: str | None) -> Phrase:
    if program is None:
        return Phrase("Nothing listens on port {} now; the agent could use whatever does later.", port)
    name = program or Phrase("another user's program")
    return Phrase("On port {} is {}; the agent could do whatever that lets a client do.", port, name)
