"""Drives the real Codex through its host."""

import asyncio
import os
from contextlib import asynccontextmanager
from pathlib import Path

from longwatch.hosts.protocol import Launch, Prompt, ToolResult
from longwatch.hosts.registry import create_host
from longwatch.settings import Settings


class Heard:
    """A listener that keeps everything, and gives fixed answers."""

    def __init__(self, approves=False, answer=None):
        self.approves, self.answer = approves, answer
        self.said, self.activities, self.usages, self.receipts, self.asked = "", [], [], [], []
        self.spoke = asyncio.Event()
        self.told, self.outcomes = [], []
        self.outcome = self.outcomes.append
        self.tell = self.told.append

    def text(self, delta):
        self.said += delta
        self.spoke.set()

    def activity(self, activity):
        self.activities.append(activity)

    def usage(self, usage):
        self.usages.append(usage)

    def steered(self, key):
        self.receipts.append(key)

    async def call(self, tool, arguments):
        self.asked.append((tool, arguments))
        return ToolResult("noted")

    async def approve(self, command, reason):
        self.asked.append((command, reason))
        return self.approves

    async def ask(self, question, options):
        self.asked.append((question, options))
        return self.answer


@asynccontextmanager
async def codex(confinement, settings=None, **launch):
    """A started host, with its `session` as an attribute."""
    host = create_host(Launch(host="codex", confinement=confinement, **launch), settings or Settings())
    try:
        host.session = await host.start()
        yield host
    finally:
        await host.close()


async def say(host, text="hello", listener=None):
    return await host.run(Prompt(text), listener or Heard())


def configure(top="", bottom=""):
    """Add to the user's Codex settings: plain keys on top, tables at the bottom."""
    path = Path(os.environ["CODEX_HOME"], "config.toml")
    path.write_text(f"{top}\n{path.read_text()}\n{bottom}\n")
    return path
