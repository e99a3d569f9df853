"""The MCP door: a worker's operations, for the agent that a person already uses."""
