"""The parts of the `real_projects` case: its projects, its users, and what happens in one cell."""
