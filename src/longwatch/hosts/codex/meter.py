"""Counts a thread's tokens: each once, as early as it is known, and by estimate where the count was lost."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace

from longwatch.hosts.codex.messages import Tokens, UsageNews
from longwatch.hosts.codex.rollout import Returned, Rollout
from longwatch.hosts.protocol import BYTES_PER_TOKEN, Usage

RESPONSE_LIMIT = 10.0  # seconds for a response to end after its tool call
_UNSEEN_END = 0.3  # the same on a server that reports no tokens, where nothing shows the end


class Meter:
    """Charges a turn the larger of two sums, since notifications and the rollout each miss some responses."""

    def __init__(self) -> None:
        self._total: Usage | None = None  # the thread's, as last notified
        self._latest = Usage()  # the last response's
        self.begin(None, lambda _: None, lambda *_: None)

    def begin(self, rollout: str | None, charge: Callable[[Usage], None], returned: Returned) -> None:
        """Begin counting a new turn."""
        self._rollout, self._charge = Rollout(rollout, returned), charge
        self.turn: str | None = None
        self._notified = self._recorded = self._charged = Usage()
        self._responding = False

    def notified(self, news: UsageNews) -> None:
        """Charge what a total adds. Totals replay on resume, repeat on an interrupt, and can drop."""
        before, self._total = self._total, _usage(news.token_usage.total)
        if (last := _usage(news.token_usage.last)) != Usage():
            self._latest = last
        if before is None:  # a thread that was left just after a compaction replays no total
            before = self._total.beyond(last)
        grew = self._total != before and not before.beyond(self._total).input
        if grew and news.turn_id == self.turn:
            self._notified += self._total.beyond(before)
            self._responding = self._rollout.call_uncounted = False
            self._charge_up_to(self._notified)
        self.read()

    def responding(self) -> None:
        """Note that the model has begun a response, which costs tokens whatever becomes of it."""
        self._responding = True

    def read(self) -> None:
        for used in self._rollout.responses(self.turn):
            if used is None:
                self._estimate()
                continue
            self._latest = used
            self._recorded += used
            self._charge_up_to(self._recorded)

    async def follow_response(self, *, waiting: bool = False) -> dict[str, str]:
        """Return once the response that called a tool has ended and is charged, with its unanswered calls.

        `waiting` says that Codex is waiting for our answer to one, which the file may not show yet.
        """
        rollout, pause = self._rollout, 0.001
        self.read()
        with suppress(TimeoutError):
            async with asyncio.timeout(_UNSEEN_END if rollout.never_counted else RESPONSE_LIMIT):
                while rollout.call_uncounted or (waiting and not rollout.open_calls):
                    await asyncio.sleep(pause := min(pause * 2, 0.05))
                    self.read()
        return dict(rollout.open_calls)

    def settle(self) -> None:
        """No response is under way any more."""
        self.read()
        if self._responding or self._rollout.call_uncounted:
            self._estimate()

    def _estimate(self) -> None:
        """Charge a response that never got its count, as if it were like the last."""
        guess = self._latest if self._latest != Usage() else Usage(self._rollout.size // BYTES_PER_TOKEN)
        self._responding = self._rollout.call_uncounted = False
        self._charge(replace(guess, estimated=guess.input + guess.output))

    def _charge_up_to(self, used: Usage) -> None:
        if (new := used.beyond(self._charged)) != Usage():
            self._charged += new
            self._responding = False
            self._charge(new)


def _usage(tokens: Tokens) -> Usage:
    cached = tokens.cached_input_tokens
    return Usage(tokens.input_tokens - cached, cached, tokens.output_tokens)
