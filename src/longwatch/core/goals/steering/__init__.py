"""The owner's say in a goal's course: approving its plan, and asking for another round."""
