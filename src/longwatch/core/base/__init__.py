"""What every rule uses: the stored things, who is asking, the event log, the outbox and attention items."""
