"""Whether a call is broken, and whether the output limit broke it."""

from tapbench.diagnose.observation import Observation
from tapbench.wire.calls import arguments_of
from tapbench.wire.model import Request, ToolCall


def broken_arguments(call: ToolCall) -> bool:
    try:
        arguments_of(call)
    except ValueError:
        return True
    return False


def hit_output_limit(seen: Observation, request: Request) -> bool:
    """Tell whether the reply reached its limit. The count is read too: vLLM and llama-server can misreport a cut."""
    limit, written = request.max_output_tokens, seen.reply.usage.completion_tokens
    return seen.reply.stop == "length" or bool(limit and written and 0 < limit <= written)


def cut_call(seen: Observation, request: Request) -> ToolCall | None:
    if not seen.reply.calls or not hit_output_limit(seen, request):
        return None
    last = seen.reply.calls[-1]
    return last if broken_arguments(last) or (seen.reply.stop == "length" and not last.arguments.strip()) else None
