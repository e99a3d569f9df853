"""A stand-in for Telegram's Bot API on loopback, for tests, demos and benchmarks.

It shares no code with longwatch's Telegram adapter, so that it can't repeat that adapter's mistakes.
"""

from longwatch.testing.telegram.server import Call
from longwatch.testing.telegram.simulator import Telegram
from longwatch.testing.telegram.world import Behaviour, Bot, Chat, Message, Update, user_id

__all__ = ["Behaviour", "Bot", "Call", "Chat", "Message", "Telegram", "Update", "user_id"]
