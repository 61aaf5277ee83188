"""Builds what a contender is sent: the capture, changed only by its model, its edits and its target's dialect."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from fnmatch import fnmatchcase
from typing import Self

from replay.captures import Capture, Unsendable
from tapbench.config import Target
from tapbench.errors import UsageError
from tapbench.record.redact import MASK
from tapbench.store.runs import Contender
from tapbench.wire import jsontext
from tapbench.wire.convert import dialect_to_send, to_chat
from tapbench.wire.dialects import FEATURE_HEADERS
from tapbench.wire.edit import Body
from tapbench.wire.exchange import HeaderPairs
from tapbench.wire.model import Dialect, Json, Reply, Tool
from tapbench.wire.plain_tools import original_call


@dataclass(frozen=True, slots=True)
class Edits:
    set: Sequence[str] = ()
    """Each is KEY=JSON, kept as text so that a number of any size is sent as it was written."""
    system: str | None = None
    keep_tools: Sequence[str] = ()
    drop_tools: Sequence[str] = ()

    def __post_init__(self) -> None:
        for assignment in self.set:
            _assignment(assignment)

    @classmethod
    def of(cls, contender: Contender) -> Self:
        return cls(**{name: value for name, value in contender.edits.items() if name in cls.__slots__})

    def stored(self) -> Mapping[str, Json]:
        return {name: value for name, value in asdict(self).items() if value or value == ""}

    def keeps(self, tool: Tool) -> bool:
        def matches(globs: Sequence[str]) -> bool:
            return any(fnmatchcase(name, glob) for glob in globs for name in (tool.name, tool.full_name))

        return (not self.keep_tools or matches(self.keep_tools)) and not matches(self.drop_tools)


@dataclass(frozen=True, slots=True)
class Outgoing:
    dialect: Dialect
    body: bytes
    headers: HeaderPairs


def contender(target: Target, edits: Edits | None = None) -> Contender:
    if target.is_agent:
        raise UsageError(f"target {target.name} is an agent, which would run tools. Replay needs a model's own URL.")
    return Contender(target, edits.stored() if edits else {})


def outgoing(capture: Capture, contender: Contender, body: bytes | None = None) -> Outgoing:
    """Build this contender's request, from the captured body or from `body` in its place. Raise Unsendable."""
    target, captured = contender.target, capture.request.dialect
    if capture.request.previous_response_id and (target.start or target.endpoint.root != capture.sent.upstream_url):
        raise Unsendable("previous_response_id refers to a history that only the original server holds")
    dialect = dialect_to_send(captured, target.dialect)
    plain, edits = capture.body, Edits.of(contender)
    try:
        edited = _with_prompt(captured, body or plain, edits)
        edited = _with_fields(dialect, edited if dialect == captured else to_chat(captured, edited), target, edits)
    except ValueError as error:
        raise Unsendable(str(error)) from None
    untouched = dialect == captured and edited == plain
    passed = (FEATURE_HEADERS if dialect == captured else ()) + (("content-encoding",) if untouched else ())
    values = {name: [v for key, v in capture.sent.headers if key == name and v != MASK] for name in passed}
    headers = [(name, ",".join(listed)) for name, listed in values.items() if listed]
    return Outgoing(dialect, capture.sent.body if untouched else edited, headers)


def as_captured(reply: Reply, capture: Capture, sent: Outgoing) -> Reply:
    """Give the calls in a reply to a converted request the form that the capture's own API has for them."""
    if sent.dialect == capture.request.dialect:
        return reply
    return replace(reply, calls=tuple(original_call(call, capture.request.tools) for call in reply.calls))


def _with_prompt(dialect: Dialect, data: bytes, edits: Edits) -> bytes:
    if edits.system is None and not edits.keep_tools and not edits.drop_tools:
        return data
    body = Body.parse(dialect, data).with_tools(edits.keeps)
    return (body if edits.system is None else body.with_system(edits.system)).encode()


def _with_fields(dialect: Dialect, data: bytes, target: Target, edits: Edits) -> bytes:
    """Set the model and `--set` fields. This follows any conversion, so they use the target's field names."""
    fields = ([("model", target.model)] if target.model else []) + [_assignment(text) for text in edits.set]
    if not fields:
        return data
    body = Body.parse(dialect, data)
    for key, value in fields:
        body = body.with_field(key, value)
    return body.encode()


def _assignment(text: str) -> tuple[str, Json]:
    key, equals, value = text.partition("=")
    if not equals or not all(key.split(".")):
        raise UsageError(f"bad --set {text!r}: give KEY=JSON, such as temperature=0.")
    try:
        jsontext.loads_strict(value)
    except ValueError:
        raise UsageError(f"bad --set {text!r}: the value is not JSON. Quote a string: '{key}=\"text\"'.") from None
    return key, jsontext.loads_verbatim(value)
