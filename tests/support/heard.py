"""A listener that remembers what it heard of a turn."""

import asyncio

from longwatch.hosts.protocol import ToolResult, Usage


class Heard:
    """Gives the answers that it was made with, in order."""

    def __init__(self, *answers):
        self.answers = list(answers)
        self.deltas, self.activities, self.usages, self.steers = [], [], [], []
        self.calls, self.approvals, self.reasons, self.questions = [], [], [], []
        self.told, self.outcomes = [], []
        self.outcome = self.outcomes.append
        self.text = self.deltas.append
        self.tell = self.told.append
        self.activity = self.activities.append
        self.usage = self.usages.append
        self.steered = self.steers.append

    @property
    def said(self):
        return "".join(self.deltas)

    @property
    def used(self):
        return Usage(*(sum(getattr(each, kind) for each in self.usages) for kind in Usage.__struct_fields__))

    async def call(self, tool, arguments):
        self.calls.append((tool, arguments))
        return await self._answer() if self.answers else ToolResult("noted")

    async def approve(self, command, reason):
        self.approvals.append(command)
        self.reasons.append(reason)
        return await self._answer()

    async def ask(self, question, options):
        self.questions.append((question, options))
        return await self._answer()

    async def _answer(self):
        answer = self.answers.pop(0)
        return await answer if isinstance(answer, asyncio.Future) else answer
