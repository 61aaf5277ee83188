"""The HTTP client for all of tapbench's traffic. It sends exactly what it is given.

It adds no header, keeps no cookie, obeys no proxy variable, decodes nothing and has no read timeout. A caller that
wants a deadline wraps the call in `asyncio.timeout`; cancelling closes the connection, which stops the generation.
"""

from tapbench.transport.client import OpenReply, Transport, explain, is_out_of_descriptors
from tapbench.transport.request_bytes import Headers

__all__ = ["Headers", "OpenReply", "Transport", "explain", "is_out_of_descriptors"]
