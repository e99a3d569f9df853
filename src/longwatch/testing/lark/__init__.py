"""A stand-in for Lark on loopback, for tests, demos and benchmarks.

It shares no code with longwatch's Lark client, so that it can't repeat that client's mistakes.
"""

from longwatch.testing.lark.faults import Call
from longwatch.testing.lark.gateway import Push
from longwatch.testing.lark.simulator import Lark
from longwatch.testing.lark.world import App, Behaviour, Chat, Message

__all__ = ["App", "Behaviour", "Call", "Chat", "Lark", "Message", "Push"]
