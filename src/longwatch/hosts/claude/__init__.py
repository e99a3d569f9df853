"""Claude Code as a host. Importing this does not import its SDK."""

from longwatch.hosts.claude.host import ClaudeHost
from longwatch.hosts.claude.program import problem

__all__ = ["ClaudeHost", "problem"]
