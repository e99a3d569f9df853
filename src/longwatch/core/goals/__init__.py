"""Goals and their todos: what is ready, what a turn's end means, and when they are done."""
