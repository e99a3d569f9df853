"""Whether a goal's turns are getting anywhere, and what follows if they are not."""
