"""What to look for in a reply. Several conditions must all hold, and those on a call must hold for the same call."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from tapbench.diagnose.judge import Trait, codes_with
from tapbench.diagnose.known_codes import check_codes
from tapbench.errors import UsageError
from tapbench.runs.sender import Answer
from tapbench.wire.calls import MISSING, arguments_of, call_key
from tapbench.wire.jsontext import dumps
from tapbench.wire.model import Json, Reply, ToolCall

# These statuses come from the network, the API key or the server's load, whatever the prompt.
_UNRELATED_STATUSES = (None, 401, 403, 404, 408, 429, 502, 503, 504, 529)


@dataclass(frozen=True, slots=True)
class Behaviour:
    calls: str | None = None
    arguments: Sequence[str] = ()
    """Each is KEY=VALUE."""
    says: str | None = None
    finding: str | None = None

    def check(self) -> None:
        if not (self.calls or self.arguments or self.says or self.finding):
            raise UsageError("say which behaviour to explain, with --calls, --argument, --says or --finding.")
        for argument in self.arguments:
            if argument.find("=") < 1:
                raise UsageError(f"bad --argument {argument!r}: give KEY=VALUE, such as city=Oslo.")
        try:
            re.compile(self.says or "")
        except (re.error, OverflowError) as error:
            raise UsageError(f"bad --says {self.says!r}: {error}. It is a regular expression.") from None
        check_codes([self.finding] if self.finding else [], "--finding")
        if self.finding in codes_with(Trait.COMPARES_REQUESTS):
            raise UsageError(f"{self.finding} comes from how requests follow each other, so no one prompt shows it.")

    def __str__(self) -> str:
        call = f"calls {self.calls or 'a tool'}" + (f" with {', '.join(self.arguments)}" if self.arguments else "")
        clauses = (
            call if self.calls or self.arguments else None,
            self.says and f"says /{self.says}/",
            self.finding and f"gets the finding {self.finding}",
        )
        return " and ".join(filter(None, clauses))

    def seen_in(self, answer: Answer, codes: Collection[str]) -> bool | None:
        """Say whether the answer shows the behaviour. A failure gives None, unless it has the finding looked for."""
        if answer.reply is None or answer.timed_out or answer.received.status in _UNRELATED_STATUSES:
            return None
        seen = self._holds_for(answer.reply) and (not self.finding or self.finding in codes)
        if answer.failure and not (seen and self.finding):
            return None
        return seen

    def _holds_for(self, reply: Reply) -> bool:
        called = not (self.calls or self.arguments) or any(map(self._is_the_call, reply.calls))
        return called and re.search(self.says or "", reply.content) is not None

    def _is_the_call(self, call: ToolCall) -> bool:
        named = not self.calls or self.calls in (call.name, call.full_name)
        return named and all(_has_argument(call, each) for each in self.arguments)


def _has_argument(call: ToolCall, argument: str) -> bool:
    """Say whether a call has KEY=VALUE. VALUE is a string without its quotes, or JSON."""
    key, _, wanted = argument.partition("=")
    try:
        value = _value_at(arguments_of(call), key)
    except ValueError:
        return False
    if value is MISSING:
        return False
    as_json = call_key(ToolCall(None, None, dumps(value))) == call_key(ToolCall(None, None, wanted))
    return value == wanted or (as_json and bool(wanted.strip()))


def _value_at(value: Json, path: str) -> Json:
    """Return the value at a path such as `filter.tags[0]`, the form that replay's report uses."""
    if isinstance(value, dict) and path in value:
        return value[path]
    for step in re.findall(r"[^.\[\]]+", path):
        members = {str(at): item for at, item in enumerate(value)} if isinstance(value, list) else value
        value = members.get(step, MISSING) if isinstance(members, dict) else MISSING
    return value
