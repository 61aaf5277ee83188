"""What the rules may know of an agent's tools without naming it. An agent's file overrides what differs for it."""

import re

from tapbench.wire.model import ToolCall

# Only measured times count. A clock's reading, or a wait in whole seconds, may be what a call was made to learn.
_MEASURED = r"(?:\d{1,9}\.\d{1,20} ?(?:ms|s|secs?|seconds)?|\d{1,9} ?ms)\b"
_TIMING_LABEL = r"(?:wall|execution|query|response|run)[ _-]?time|duration|elapsed|latency|took"
_IDS_AND_TIMINGS = re.compile(
    r"\b(?:chunk|request|trace|span|correlation)[ _-]?id\W{1,4}[\w-]{1,80}\n?"
    rf"|\b(?:{_TIMING_LABEL})(?:_?(?:ms|s|seconds)\W{{1,4}}[\d.]{{1,30}}|\W{{1,4}}{_MEASURED})\n?"
    r"| in (?:\d{1,9}\.\d{1,20} ?(?:s|seconds)|[\d.]{1,30} ?ms)\b",
    re.IGNORECASE,
)


class Habits:
    def changes_something(self, call: ToolCall) -> bool:
        """Say whether a call is known to change something, so that repeating an earlier check after it is no loop."""
        return False

    def stable_result(self, text: str) -> str:
        """Return a tool's result without the parts that differ on every call."""
        return _IDS_AND_TIMINGS.sub("", text)
