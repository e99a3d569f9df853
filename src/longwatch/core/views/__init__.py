"""Reads that put stored state together for a person or a worker. Nothing here writes."""
