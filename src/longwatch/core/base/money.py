"""What tokens cost, in US dollars. It is an estimate from list prices, and never a bill."""

from msgspec import Struct

from longwatch.texts import Phrase


class Rates(Struct, frozen=True):
    """Dollars for a million tokens."""

    input: float
    output: float
    cached: float  # input that was read from the provider's cache
    cache_write: float
    above: int = 0  # they hold for a request with more input tokens than this


class Price(Struct, frozen=True):
    tiers: tuple[Rates, ...]  # by `above`, from 0
    subscribed: bool = False  # the account pays a flat fee instead


class Cost(Struct, frozen=True):
    dollars: float = 0
    priced: int = 0  # how many of the uncached tokens had a known price
    subscribed: float = 0  # how many of the dollars are what the API would have cost, under a subscription

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(
            self.dollars + other.dollars, self.priced + other.priced, self.subscribed + other.subscribed
        )


def cost_of(price: Price | None, tokens: int, cached: int = 0, output: int = 0, written: int = 0) -> Cost:
    """`tokens` are the uncached ones. Of those, `output` came from the model and `written` were cached."""
    if price is None:
        return Cost()
    given = tokens - output
    rates = [each for each in price.tiers if not each.above or each.above < given + cached][-1]
    dollars = (
        (given - written) * rates.input
        + written * rates.cache_write
        + cached * rates.cached
        + output * rates.output
    ) / 1e6
    return Cost(dollars, tokens, dollars * price.subscribed)


def dollars(amount: float) -> str:
    return (
        f"${amount:,.2f}"
        if amount >= 0.1 or not amount
        else f"${amount:.2g}"
        if amount >= 0.001
        else "<$0.001"
    )


def describe_cost(cost: Cost, tokens: int) -> str:
    """For a place beside these `tokens`. Empty if there are none."""
    if not tokens:
        return ""
    if not cost.priced:
        return Phrase("cost unknown")
    shown = dollars(cost.dollars)
    said = shown if shown.startswith("<") else Phrase("about {}", shown)
    said = said if cost.priced >= tokens else Phrase("{} and an unknown rest", shown)
    if not cost.subscribed:
        return said
    if dollars(cost.subscribed) == shown:
        return Phrase("{} if the API had been paid", said)
    return Phrase("{}, of which {} only if the API had been paid", said, dollars(cost.subscribed))


def brief_cost(cost: Cost, tokens: int) -> str:
    """`describe_cost` for a narrow column."""
    if not (tokens and cost.priced):
        return Phrase("unknown") if tokens else ""
    shown = dollars(cost.dollars) + "+" * (cost.priced < tokens)
    return Phrase("{} as API", shown) if cost.subscribed else shown
