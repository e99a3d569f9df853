"""What every kind of turn shares: its life cycle, its exchange with a host, and its tools."""
