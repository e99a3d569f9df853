"""The rules of chat channels: who may ask, what is owed to them, and how far it has been sent."""
