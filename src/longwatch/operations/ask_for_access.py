"""Putting an agent's request for domains or ports to the owner, with what this machine knows of them."""

from collections.abc import Sequence

from longwatch.core.base.model import Gate
from longwatch.core.goals import access_requests
from longwatch.home import Home
from longwatch.sandbox.network.ports import program_on, require_grantable
from longwatch.store.database import Store


def ask_for_access(
    home: Home, store: Store, turn: str, domains: Sequence[str], ports: Sequence[int], reason: str
) -> Gate:
    wanted = access_requests.require_grant(domains, ports)
    for port in wanted.ports:
        require_grantable(home, port)
    programs = {port: program_on(port) for port in wanted.ports}
    return store.write(access_requests.open_request, turn, wanted, programs, reason)
