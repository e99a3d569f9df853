"""Which of a goal's agents takes a turn, and what is kept of who did what."""
