"""How a goal with a measure goes from try to try, and what its agents are told."""
