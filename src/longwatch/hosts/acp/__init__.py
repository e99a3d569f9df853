"""Any agent that speaks the Agent Client Protocol, as a host. Importing this does not import the SDK."""

from longwatch.hosts.acp.host import AcpHost, problem

__all__ = ["AcpHost", "problem"]
