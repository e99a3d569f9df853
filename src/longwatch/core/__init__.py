"""The rules. Synchronous, no network; every operation runs in the one transaction that it is given."""
