"""Speed and memory, beside the peers. Run them with `scripts/benchmark [NAME...]`."""
