"""The HTTP client for all of tapbench's traffic. It sends exactly what it is given.

It adds no header, keeps no cookie, obeys no proxy variable, decodes nothing and has no read timeout. A caller that
wants a deadline wraps the call in `asyncio.timeout`; cancelling closes the connection, which stops the generation.
"""

from tapbench.transport.client import Headers, Transport, explain

__all__ = ["Headers", "Transport", "explain"]
