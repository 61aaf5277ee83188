"""What a bug report says was expected, for each finding."""

from tapbench.diagnose.observation import Finding
from tapbench.diagnose.stages import stage_of

_EXPECTED = {
    "answer-cut": "The answer is finished before any limit on output.",
    "bad-arguments": "Each call's arguments are one JSON object.",
    "budget-exhausted": "An answer or a whole call comes before the limit on output.",
    "cache-bust": "The start of the prompt stays the same from turn to turn.",
    "cache-miss": "The server reads only the new part of a prompt that grew.",
    "client-timeout": "The client waits until the first token comes.",
    "compaction-loop": "A summary leaves room for several more steps.",
    "context-overflow": "The prompt and the reply fit in the context.",
    "empty-reply": "The reply has text or a call.",
    "format-blocks-tools": "The model can call a tool when a response format is set.",
    "format-ignored": "The answer is JSON in the format that was asked for.",
    "image-dropped": "Each image reaches the model, or the request is refused.",
    "malformed-call": "Each call has the fields that its API requires.",
    "message-dropped": "Each message reaches the prompt, or the request is refused.",
    "model-reloaded": "The model stays loaded between requests.",
    "narrated-call": "The model makes the call that it announces.",
    "orphan-result": "Each tool result answers a call in the history.",
    "overflow-spiral": "The system prompt and the tools fit in the context.",
    "parser-error": "The server returns the model's output, as a call or as text.",
    "poisoned-history": "A broken call does not end the conversation.",
    "prompt-bloat": "The system prompt and the tools leave most of the context free.",
    "prompt-truncated": "The whole prompt reaches the model, or the request is refused.",
    "protocol-mismatch": "The model writes its call in the form that the prompt teaches.",
    "reasoning-dropped": "The reasoning that came with a call reaches the next prompt.",
    "repetition-loop": "The reply ends without repeating itself.",
    "request-rejected": "The server takes the request.",
    "result-missing": "Each call in the history has a result.",
    "schema-violation": "Each call's arguments follow its tool's schema.",
    "template-error": "The chat template renders the conversation.",
    "template-leak": "The content has no special tokens or think tags.",
    "thinking-off-ignored": "No reasoning comes, since the request turns thinking off.",
    "tool-choice-ignored": "The reply follows `tool_choice`.",
    "tool-loop": "The model goes on once it has a call's result.",
    "tools-dropped": "Each tool reaches the prompt, or the request is refused.",
    "tools-not-sent": "The request has the tools that its system prompt offers.",
    "tools-rejected": "The server takes the tools.",
    "unknown-tool": "Each call names a tool that was offered.",
    "unparsed-tool-call": "The model's call comes back as a tool call, and not as text.",
    "wrong-finish-reason": "The finish reason agrees with the reply.",
}


def expected_of(finding: Finding) -> str:
    return _EXPECTED.get(finding.code) or f"{stage_of(finding).meaning.capitalize()}."
