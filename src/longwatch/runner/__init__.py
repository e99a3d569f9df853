"""Takes turns from the store, drives hosts, runs checks and sends the outbox."""
