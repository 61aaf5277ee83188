"""Diagnose a request that is written out as its body, and apply the edits that its remedies give."""

import json

from tapbench.assess import diagnoses_of
from tapbench.diagnose.observation import Observation, ServerFacts
from tapbench.wire.parse import parse_reply, parse_request
from tests.support.dialects import Answer, error_body, reply_chunks
from tests.support.judging import Refusal


def diagnosed(body, answer, dialect="chat", stream=False, *, server=None, context=None, **observed):
    """The diagnoses by their codes. `answer` is a text, an Answer or a Refusal."""
    if isinstance(answer, Refusal):
        status, kind, chunks = answer.status, "application/json", [error_body(dialect, answer.message)]
    else:
        answer = Answer(answer) if isinstance(answer, str) else answer
        status, (kind, chunks) = 200, reply_chunks(dialect, answer, stream=stream)
    request = parse_request(dialect, json.dumps(body).encode())
    reply = parse_reply(dialect, chunks, status=status, content_type=kind)
    facts = ServerFacts(server, context) if server else None
    found = diagnoses_of(Observation(request, reply, status, facts=facts, **observed), _fail)
    return {each.finding.code: each for each in found}


def only(code, *exchange, **options):
    found = diagnosed(*exchange, **options)
    assert list(found) == [code]
    return found[code]


def edited(body, advice):
    return {name: value for name, value in (body | dict(advice.fields)).items() if value is not None}


def _fail(code, error):
    raise error
