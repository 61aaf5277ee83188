"""What an exchange must have for a fault to have had a chance in it. Each rule names its own with `needs`.

A fault needs only those of its rule's features that its own latest exchange had, and those in ALWAYS_NEEDED.
"""

import math
from enum import Flag

from tapbench.diagnose.history import first_unreported, pair_up
from tapbench.diagnose.observation import Observation
from tapbench.wire.switches import asked_format, thinking_off_switches

FEWEST_CLEAN, MOST_CLEAN = 3, 20
_LUCK = 0.05


class Feature(Flag):
    """The values are stored in `faults.features`."""

    TURN = 1  # It is no side call and no request for a summary.
    TOOLS = 2
    CALL = 4  # The reply has a call.
    SAME_TOOL = 8  # The reply calls the tool that the fault's cause names.
    AS_LARGE = 16  # The request is about as large as the fault's.
    RESULT = 32  # The history has a tool result.
    PAIRED = 64  # The history has tool results, and each call has its own.
    FOLLOW_UP = 128  # It continues a conversation.
    STREAM = 256
    IMAGE = 512
    FORMAT = 1024
    TOOL_CHOICE = 2048
    THINKING_OFF = 4096
    CONTEXT_KNOWN = 8192
    PROMPT_CHECKED = 16384  # The server was asked about the prompt, or a call shows that the tools arrived.
    COMPACTION = 32768


ALWAYS_NEEDED = Feature.AS_LARGE | Feature.PAIRED
"""The faulty exchange cannot have these."""
NEEDED_WITH_TOOLS = Feature.CALL | Feature.SAME_TOOL


def features_of(seen: Observation) -> Feature:
    """Return the features that an exchange has by itself. SAME_TOOL and AS_LARGE depend on the fault."""
    if (request := seen.request) is None:
        return Feature(0)
    has_result, facts = any(message.role == "tool" for message in request.messages), seen.facts
    steps, orphans = pair_up(request) if has_result else ((), ())
    unreported = request.messages[first_unreported(seen, request, "image-dropped") :]
    was_asked = facts and (facts.proof or facts.same_prompt_without_tools is not None)
    return combined(
        {
            Feature.TURN: not seen.is_chore,
            Feature.TOOLS: request.tools,
            Feature.CALL: seen.reply.calls,
            Feature.RESULT: has_result,
            Feature.PAIRED: has_result and not orphans and all(step.result_index is not None for step in steps),
            Feature.FOLLOW_UP: seen.previous,
            Feature.STREAM: request.stream,
            Feature.IMAGE: any("image" in message.attachments for message in unreported),
            Feature.FORMAT: asked_format(request),
            Feature.TOOL_CHOICE: request.tool_choice.mode != "auto",
            Feature.THINKING_OFF: thinking_off_switches(request),
            Feature.CONTEXT_KNOWN: facts and facts.context,
            Feature.PROMPT_CHECKED: was_asked or seen.reply.calls,
            Feature.COMPACTION: seen.compaction == "resumed",
        }
    )


def combined(present: dict[Feature, object]) -> Feature:
    return Feature(sum(feature.value for feature, is_there in present.items() if is_there))


def clean_needed(faulty: int, clean: int) -> int:
    """Return how many clean chances in a row a fault that came at this rate would give only one time in 20."""
    if not clean or not faulty:
        return FEWEST_CLEAN
    return max(FEWEST_CLEAN, min(MOST_CLEAN, math.ceil(math.log(_LUCK) / math.log(clean / (faulty + clean)))))
