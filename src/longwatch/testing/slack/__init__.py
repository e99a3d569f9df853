"""A stand-in for Slack on loopback, for tests, demos and benchmarks.

It shares no code with longwatch's Slack adapter, so that it can't repeat that adapter's mistakes.
"""

from longwatch.testing.slack.server import Call
from longwatch.testing.slack.simulator import Slack
from longwatch.testing.slack.sockets import Push
from longwatch.testing.slack.world import CONTRARY, App, Behaviour, Chat, Message

__all__ = ["CONTRARY", "App", "Behaviour", "Call", "Chat", "Message", "Push", "Slack"]
