"""A model's price: the owner's, or else its list price. Nothing here uses the network."""

import hashlib
import subprocess
import sys
import time
from pathlib import Path

import msgspec

from longwatch.core.base.model import GoalSpec
from longwatch.core.base.money import Price, Rates
from longwatch.core.goals.agents.lineup import everyone
from longwatch.core.turns import budgets
from longwatch.home import Home
from longwatch.settings import Settings
from longwatch.texts import Phrase
from longwatch.workspace.git import locked, write_whole

_KEPT_SECONDS = 86400  # a price may change on a date, or with the library


def price_of(
    home: Home, settings: Settings, model: str | None, provider: str | None, subscribed: bool = False
) -> Price | None:
    """None if it is unknown. It blocks."""
    if model is None:
        return None
    if own := next((p for name, p in settings.prices.items() if name.casefold() == model.casefold()), None):
        cached, written = (own.input if each is None else each for each in (own.cached, own.cache_write))
        return Price((Rates(own.input, own.output, cached, written),), subscribed)
    tiers = msgspec.json.decode(_listed(home, model, provider), type=tuple[Rates, ...])
    return Price(tiers, subscribed) if tiers else None


def require_prices(home: Home, settings: Settings, spec: GoalSpec) -> None:
    """Refuse a cap on the cost of a named model with no price. A host's own choice is known at its start."""
    for agent in everyone(spec) if spec.budget.dollars and not spec.manual else ():
        # Claude Code also takes short names, such as `opus`, and says what they stand for only then.
        is_whole = agent.model and (agent.host != "claude" or "-" in agent.model)
        if is_whole and price_of(home, settings, agent.model, agent.provider) is None:
            raise budgets.no_price(agent.model, Phrase("leave the cap out"))


def remembered_at(home: Home, model: str, provider: str | None) -> Path:
    return home.state / "prices" / hashlib.sha256(f"{model}\0{provider}".encode()).hexdigest()[:32]


def _listed(home: Home, model: str, provider: str | None) -> bytes:
    """The library takes 170 ms and 25 MB to load, so it runs apart, and once a day for each model."""
    file = remembered_at(home, model, provider)
    with locked(file.with_suffix(".guard")):
        if not (file.exists() and time.time() - file.stat().st_mtime < _KEPT_SECONDS):
            command = [sys.executable, "-Im", f"{__package__}.list_main", model, provider or ""]
            write_whole(file, subprocess.check_output(command, stdin=subprocess.DEVNULL))
        return file.read_bytes()
