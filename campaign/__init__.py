"""The fault campaign and the soak. See docs/faults.md."""
