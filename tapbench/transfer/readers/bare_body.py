"""Reads a request's body that was saved by itself, with no address and no reply."""

from tapbench.transfer.readers.call import Call
from tapbench.wire.dialects import DIALECTS
from tapbench.wire.guessing import dialect_of_body
from tapbench.wire.jsontext import loads
from tapbench.wire.parse import request_object


def read(body: bytes) -> Call:
    path = DIALECTS[dialect_of_body(request_object(body, loads))].path
    return Call("POST", path, [("content-type", "application/json")], body.strip())
