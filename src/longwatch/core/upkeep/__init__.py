"""Looking after a store: pruning it, settling it after a restore, and moving work between machines."""
