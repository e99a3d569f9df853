"""A conversation's turns, the steward's included."""
