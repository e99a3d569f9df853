"""Keeping the store and this machine in order, and taking over from runners and machines that are gone."""
