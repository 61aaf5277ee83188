"""The top-level fields of the other dialects, as chat completions has them.

A field that is not known here is passed on, since local servers take the same extras (`min_p`, `seed`,
`chat_template_kwargs`) on each of their APIs. Fields that only steer storage, caching or loading are dropped.
"""

from collections.abc import Callable

from tapbench.wire.model import Dialect, Json
from tapbench.wire.request_fields import kind_of
from tapbench.wire.shapes import Object, as_count, as_object, as_text
from tapbench.wire.write import present

_OLLAMA_SAMPLING = (
    "temperature top_p top_k min_p typical_p seed stop repeat_penalty repeat_last_n presence_penalty "
    "frequency_penalty mirostat mirostat_tau mirostat_eta"
)
_DROPPED = {
    "responses": "store include metadata truncation background stream_options max_tool_calls prompt_cache_key "
    "prompt_cache_retention safety_identifier service_tier client_metadata context_management previous_response_id "
    "conversation prompt prompt_cache_options background_options storage_routing",
    "messages": "metadata service_tier cache_control context_management betas anthropic_version anthropic_beta "
    "inference_geo speed mcp_servers container",
    "ollama": "keep_alive truncate shift",
}


def chat_settings(dialect: Dialect, settings: Object) -> Object:
    converted: Object = {}
    dropped = _DROPPED[dialect].split()
    for key, value in settings.items():
        if value is None or key in dropped:
            continue
        rule = _RULES[dialect].get(key)
        for name, setting in (rule(value) if rule else {key: value}).items():
            is_merged = name == "chat_template_kwargs" and name in converted
            converted[name] = as_object(converted[name]) | as_object(setting) if is_merged else setting
    if dialect == "ollama":
        converted.setdefault("stream", True)
    if converted.get("stream") is True:  # the other APIs always count tokens, and chat does when asked
        converted["stream_options"] = {"include_usage": True}
    return converted


def _response_format(wanted: Json) -> Object:
    fields = as_object(wanted)
    if kind_of(fields) == "json_schema":
        described = {"name": "response"} | {key: value for key, value in fields.items() if key != "type"}
        return {"response_format": {"type": "json_schema", "json_schema": described}}
    return {"response_format": fields} if kind_of(fields) == "json_object" else {}


def _thinking(enabled: bool) -> Object:
    """The switch that llama-server and vLLM hand to the chat template."""
    return {"chat_template_kwargs": {"enable_thinking": enabled}}


def _responses_text(text: Json) -> Object:
    return _response_format(as_object(text).get("format")) | present(verbosity=as_object(text).get("verbosity"))


def _messages_output(config: Json) -> Object:
    fields = as_object(config)
    return _response_format(fields.get("format")) | present(reasoning_effort=fields.get("effort"))


def _ollama_options(options: Json) -> Object:
    fields, sampling = as_object(options), _OLLAMA_SAMPLING.split()
    limit = as_count(fields.get("num_predict")) or None  # -1 is "no limit"
    return present(**{key: value for key, value in fields.items() if key in sampling}, max_tokens=limit)


def _ollama_format(wanted: Json) -> Object:
    if wanted == "json":
        return _response_format({"type": "json_object"})
    return _response_format({"type": "json_schema", "schema": wanted}) if as_object(wanted) else {}


_RULES: dict[Dialect, dict[str, Callable[[Json], Object]]] = {
    "responses": {
        "max_output_tokens": lambda limit: {"max_tokens": limit},
        "reasoning": lambda reasoning: present(reasoning_effort=as_object(reasoning).get("effort")),
        "text": _responses_text,
        "top_logprobs": lambda count: {"logprobs": True, "top_logprobs": count} if count else {},
    },
    "messages": {
        "stop_sequences": lambda stops: {"stop": stops} if stops else {},
        "thinking": lambda thinking: _thinking(kind_of(as_object(thinking)) != "disabled"),
        "output_config": _messages_output,
        "output_format": _response_format,
    },
    "ollama": {
        "options": _ollama_options,
        "format": _ollama_format,
        "think": lambda think: {"reasoning_effort": think} if as_text(think) else _thinking(think is True),
    },
}
