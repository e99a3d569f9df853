"""Another round of a goal that has ended."""
