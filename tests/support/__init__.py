"""Helpers that several areas share. A module here that defines a fixture is loaded as a plugin."""
