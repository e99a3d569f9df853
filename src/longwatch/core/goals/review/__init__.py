"""The review that ends a goal: what calls for one, and what the reviewer is told."""
