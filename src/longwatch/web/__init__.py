"""The web door: pages and the HTTP API."""
