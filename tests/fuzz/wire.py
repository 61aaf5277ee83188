"""Requests and replies in each dialect. The first byte of an input picks the dialect and what is done with the rest."""

import contextlib
import gzip
import random

from tests.wire.promises import check_reply, check_request
from tests.wire.samples import BODIES, DIALECTS, EVENTS, REQUESTS, encoded, framed
from tests.wire.scramble import scrambled

ENCODINGS = ("gzip", "deflate", "br", "zstd")


def check(data):
    if not data:
        return
    dialect, mode, rest = DIALECTS[data[0] % 4], data[0] // 4 % 8, data[1:]
    if mode == 0:
        check_request(dialect, rest)
    elif mode in (1, 2):
        check_reply(dialect, rest, 200 if mode == 1 else 500)
    elif mode == 3:
        check_reply(dialect, rest, encoding=ENCODINGS[data[0] % 4])
    elif mode in (4, 5):  # changed bytes are seldom still JSON, so these modes change values
        check_request(dialect, encoded(scrambled(REQUESTS[dialect], random.Random(rest))))
    elif mode == 6:
        check_reply(dialect, encoded(scrambled(BODIES[dialect], random.Random(rest))))
    else:
        chance = random.Random(rest)
        check_reply(dialect, b"".join(framed(dialect, [scrambled(event, chance) for event in EVENTS[dialect]])))


@contextlib.contextmanager
def harness(folder):
    seeds = []
    for number, dialect in enumerate(DIALECTS):
        stream = b"".join(framed(dialect, EVENTS[dialect]))
        samples = [encoded(REQUESTS[dialect]), stream, encoded(BODIES[dialect]), gzip.compress(stream), *[b"seed"] * 4]
        seeds += [bytes([mode * 4 + number]) + sample for mode, sample in enumerate(samples)]
    yield check, seeds
