"""Changes one value of a JSON sample. Changed bytes are seldom still JSON, and so seldom reach the code behind it."""

import copy
import json
import random

from tests.wire.scramble import junk

_EDGES = [2**63, -(2**63) - 1, 1e308, -1e18, "\0", "9" * 5000, "0001-01-01T00:00:00+23:59", "http://[", "http://a:b/"]


def with_a_changed_value(sample, data):
    """The first four bytes pick the place. The rest is the new value: as JSON if it is that, else as text or a seed."""
    chance, changed = random.Random(data[:4]), [copy.deepcopy(sample)]
    holder, key = chance.choice(list(_places(changed)))
    try:
        holder[key] = json.loads(data[4:])
    except (ValueError, RecursionError):
        chance = random.Random(data)
        holder[key] = chance.choice([data[4:].decode("latin-1"), junk(chance), junk(chance), chance.choice(_EDGES)])
    if holder is not changed and chance.random() < 0.1:
        del holder[key]
    return changed[0]


def _places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])
