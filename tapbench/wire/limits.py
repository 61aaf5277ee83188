"""How much of one exchange is kept and parsed. Past any of these its bytes are still relayed, and the reason is stored.

Each is well above real use, and low enough that one exchange cannot hold up the recording of the others.
"""

_MIB = 2**20

# What the journal keeps.
KEPT_BODY_BYTES = 32 * _MIB
"""Of a longer request or reply that is not a generation, only the size and the hash are kept."""
KEPT_GENERATION_REQUEST_BYTES = 256 * _MIB
"""Likewise for a generation's request."""
KEPT_GENERATION_REPLY_BYTES = 64 * _MIB
"""Of a generation's longer reply, this much is kept. 128,000 streamed tokens take about half of it."""
KEPT_CHUNKS = 500_000
"""A body that comes in more pieces than this counts as too long."""
LARGE_BODY_BYTES = 8 * _MIB
"""A longer body may not use the last quarter of the journal, which is left to ordinary exchanges."""

# What is parsed.
PARSED_BYTES = 64 * _MIB
"""Of one body, as it was sent and after each layer of decompression."""
PARSED_START_BYTES = 16 * _MIB
"""Of a reply that is past a limit of size, or is still running, so that its page parses it again each second."""
COMPRESSED_MEMBERS = 200_000
"""The separately compressed parts of one body."""
EVENTS = 500_000
LINES = 4 * EVENTS
JSON_VALUES = 2_000_000
"""In one JSON text: a body, an event or a call's arguments."""
NESTING = 1_000
"""The levels in one JSON text, roughly. The parsers set it: orjson takes 1,024, and Python a few under 1,000."""
MESSAGES = 20_000
PARTS = 100_000
"""The text, image and other parts of all a request's messages."""
TOOLS = 5_000
CALLS_IN_REQUEST = 20_000
CALLS_IN_REPLY = 1_000
SCHEMA_LEVELS = 100
"""How deep a call's arguments are checked against their schema."""


class PastLimit(ValueError):
    """A body is not parsed, or not parsed further, because it has too much of something."""


def check(count: int, limit: int, things: str) -> None:
    """Raise PastLimit if there are more of these things than the limit allows."""
    if count > limit:
        raise PastLimit(f"it has over {limit:,} {things}, which is tapbench's limit")


def check_size(size: int) -> None:
    if size > PARSED_BYTES:
        raise PastLimit(f"it is over {PARSED_BYTES // _MIB} MiB, which is tapbench's limit")
