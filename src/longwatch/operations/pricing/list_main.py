"""Prints a model's list prices as JSON, from the data that `genai-prices` ships with."""

import sys
from contextlib import suppress
from decimal import Decimal

import msgspec
from genai_prices import Usage, calc_price
from genai_prices.types import ModelPrice, TieredPrices

from longwatch.core.base.money import Rates

_PROVIDERS = {"bedrock": "aws", "vertex": "google", "foundry": "azure"}  # Claude Code's names for them
_ON_THIS_MACHINE = ("ollama", "lmstudio")  # Codex's, for which a hosted model's price would be wrong


def list_prices(model: str, provider: str) -> list[Rates]:
    """A provider that the library doesn't know, such as a gateway, is taken to charge the maker's price."""
    maker, _, name = model.partition("/")
    asked = [(model, _PROVIDERS.get(provider, provider) or None), (model, None), (name, maker)]
    for ref, provider_id in asked if provider not in _ON_THIS_MACHINE else ():
        with suppress(LookupError):
            return _tiers(calc_price(Usage(), ref, provider_id=provider_id).model_price)
    return []


def _tiers(listed: ModelPrice) -> list[Rates]:
    given, output = listed.input_mtok, listed.output_mtok
    if given is None or output is None:
        return []
    cached, written = (
        given if each is None else each for each in (listed.cache_read_mtok, listed.cache_write_mtok)
    )
    parts = (given, output, cached, written)
    starts = {tier.start for part in parts if isinstance(part, TieredPrices) for tier in part.tiers}
    return [
        Rates(_rate(given, at), _rate(output, at), _rate(cached, at), _rate(written, at), at)
        for at in sorted({0, *starts})
    ]


def _rate(part: Decimal | TieredPrices, above: int) -> float:
    if isinstance(part, TieredPrices):
        return float([part.base, *(tier.price for tier in part.tiers if tier.start <= above)][-1])
    return float(part)


if __name__ == "__main__":
    sys.stdout.buffer.write(msgspec.json.encode(list_prices(*sys.argv[1:])))
