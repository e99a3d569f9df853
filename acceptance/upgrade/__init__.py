"""The parts of the `upgrade` case. `old` is always the released program, and `new` this checkout's."""
