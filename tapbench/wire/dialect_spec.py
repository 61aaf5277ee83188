"""What each module in `dialects/` must define. A piece with no default is required, and mypy reports its absence."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from tapbench.wire.draft import ReplyReader
from tapbench.wire.model import Json, Message, Request, Tool
from tapbench.wire.request_fields import LocatedMessage
from tapbench.wire.shapes import Object
from tapbench.wire.write import chat_tool


@dataclass(frozen=True, slots=True, kw_only=True)
class ChatConversion:
    """How a dialect's request becomes a chat completions request."""

    renamed: Mapping[str, Callable[[Json], Object]]
    """For each top-level field that chat spells differently, a function from its value to chat's fields."""
    dropped: str
    """The top-level fields that only steer storage, caching or loading, with spaces between them."""
    defaults: Object = field(default_factory=dict)  # where they differ from chat's
    server_state: Sequence[str] = ()  # top-level fields that refer to something that only the original server holds
    unsupported_item: Callable[[Object], str | None] = lambda item: None  # its type, if chat has no such item


@dataclass(frozen=True, slots=True, kw_only=True)
class DialectSpec:
    path: str
    provider: str  # its `gen_ai.provider.name` in OpenTelemetry
    items_key: str  # the top-level field that lists the history
    system_key: str | None = None  # the top-level field for system text
    read_messages: Callable[[Object], list[LocatedMessage]]
    reply_reader: Callable[[], ReplyReader]
    write_items: Callable[[Sequence[Message], int], list[Object]]
    """Write messages as items. The number says how many items precede them, and keeps made-up ids unique."""
    write_tool: Callable[[Tool], Object] = chat_tool
    write_sampling: Callable[[int, Object], Object] = lambda limit, sampling: {"max_tokens": limit} | sampling
    """Write the limit on the reply, and settings such as the temperature, as top-level fields."""
    format_field: str  # the setting that asks for a reply in JSON; `a.b` is `b` in the object `a`
    write_format: Callable[[Object | None], Json]  # its value for a schema, or for any JSON
    to_chat: ChatConversion | None  # None only for chat itself
    read_own_settings: Callable[[Request], Request] = lambda request: request
    required_headers: Callable[[str | None], Mapping[str, str]] = lambda api_key: {}
    feature_headers: Sequence[str] = ()  # request headers that change the reply, which a replay passes on
    only_server: str | None = None  # the kind of server, if no other has this API
    server_keeps_history: bool = False
    items_may_be_text: bool = False  # a string in place of the list is one user message
    sampling_prefix: str = ""  # what stands before the name of a sampling setting
    takes_system_items: bool = True
    refuses_text_arguments: bool = False  # in the calls of a request's history
    streams_usage_on_request: bool = False  # only with `stream_options.include_usage`
    needs_finish_reason: bool = True  # clients wait for one
