"""Turn the doctor's exchanges into a check for each layer, by their findings where they have any.

A failure that says nothing about tools, such as a timeout or a 503, is the server's and no layer's.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from tapbench.diagnose.excerpts import quote
from tapbench.diagnose.judge import RULES, Trait, codes_with, words_for
from tapbench.diagnose.observation import Finding, Observation
from tapbench.diagnose.remedies import CallParser, ThinkingOff, ToolTemplate, TurnToolsOn
from tapbench.doctor.report import Check, CheckName, check
from tapbench.output.text import duration
from tapbench.runs.sender import Answer

_REFUSALS = (400, 422)
_SAME_COUNT = 3
"""Token counts this close are equal, since the two questions differ by a city's name."""
_BROKEN_BY_SERVER = [code for code in codes_with(Trait.INVALID_CALL) if RULES[code].layer == 3]
_MODEL_FIX = "Use a model that is trained for tool calling, with its own chat template."


@dataclass(frozen=True, slots=True)
class JudgedAnswer:
    answer: Answer
    seen: Observation
    findings: tuple[Finding, ...]

    def error(self, layer: int) -> Finding | None:
        return next((each for each in self.findings if each.layer == layer and each.severity == "error"), None)

    def finding(self, *codes: str) -> Finding | None:
        return next((each for each in self.findings if each.code in codes), None)

    @property
    def lost_call(self) -> Finding | None:
        """The finding, if any, that the model wrote a call and the server did not deliver it."""
        reply = self.seen.reply
        claimed = self.finding("wrong-finish-reason") if reply.stop == "calls" and not reply.calls else None
        return self.finding(*_BROKEN_BY_SERVER) or claimed


def _failed_by(name: CheckName, finding: Finding, lead: str = "") -> Check:
    return check(name, "failed", lead + finding.evidence, finding.fix, finding.code)


def server_failure(turn: JudgedAnswer, lead: str = "") -> Check:
    if turn.answer.timed_out:
        fix = "Raise --timeout if the server is slow, or is still loading the model."
        return check("server", "failed", f"{lead}There was {turn.answer.failure}.", fix)
    if turn.seen.status in (401, 403):
        fix = "Give the server a target in tapbench.toml, with api_key_env naming the variable that holds its key."
        return check("server", "failed", f"{lead}{turn.answer.failure}", fix)
    if finding := next((each for each in turn.findings if each.severity == "error"), None):
        return _failed_by("server", finding, lead)
    return check("server", "failed", f"{lead}{turn.answer.failure}", "Read the server's log at this time.")


def server_check(plain: JudgedAnswer) -> Check:
    if plain.answer.failure:
        return server_failure(plain)
    return check("server", "ok", f"It answered in {duration(plain.answer.received.latency_ms)}.")


def first_call_checks(plain: JudgedAnswer, turn: JudgedAnswer) -> Iterator[Check]:
    """Check layers 1 to 3 on the reply that was not streamed. Layer 3 is yielded only if it failed."""
    yield (reached := _tools_check(plain, turn))
    if reached.status == "failed":
        return
    reply = turn.seen.reply
    if lost := turn.lost_call:
        wrote = lost.code != "parser-error"
        yield check("call", "ok" if wrote else "unknown", "It wrote a call." if wrote else "Its output was not shown.")
        yield _failed_by("parse", lost)
    elif exhausted := turn.finding("budget-exhausted"):
        yield check("call", "unknown", exhausted.evidence, f"{words_for(ThinkingOff(), turn.seen)} Then try again.")
    elif reply.calls:
        wrong = turn.error(2)
        called = f"It called {reply.calls[0].name} with {quote(reply.calls[0].arguments)}."
        yield _failed_by("call", wrong) if wrong else check("call", "ok", called)
    elif reached.status == "unknown":
        fix = f"If the model is trained for tools, suspect the template. {words_for(ToolTemplate(), turn.seen)}"
        yield check("call", "unknown", f"It made no call, and wrote {quote(reply.content)}.", fix)
    elif finding := turn.finding("empty-reply", "narrated-call"):
        yield _failed_by("call", finding)
    else:
        yield check("call", "failed", f"It had the tool, made no call, and wrote {quote(reply.content)}.", _MODEL_FIX)


def _tools_check(plain: JudgedAnswer, turn: JudgedAnswer) -> Check:
    seen, facts = turn.seen, turn.seen.facts
    if finding := turn.error(1):
        return _failed_by("tools", finding)
    if seen.status in _REFUSALS and not turn.lost_call:
        evidence = f"The server took a request without tools, and refused one with them: {turn.answer.failure}"
        return check("tools", "failed", evidence, words_for(TurnToolsOn(), seen))
    if turn.answer.failure and not turn.lost_call:
        return server_failure(turn, "With a tool in the request: ")
    if facts and (seen.proof or facts.same_prompt_without_tools is False):
        added = f", which adds {facts.tools_tokens:,} tokens" if facts.tools_tokens else ""
        return check("tools", "ok", f"The server renders the tool{added}.")
    before, after = plain.seen.reply.usage.prompt_tokens, seen.reply.usage.prompt_tokens
    counts = (
        f"The server counted {after:,} prompt tokens with the tool, and {before:,} without." if before and after else ""
    )
    if before and after and after > before + _SAME_COUNT:
        return check("tools", "ok", counts)
    if seen.reply.calls or turn.finding("unparsed-tool-call", "narrated-call"):
        return check("tools", "ok", "The model knew the tool.")
    if before and after and abs(after - before) <= _SAME_COUNT and not turn.lost_call:
        evidence = f"{counts} This is inferred, not proved."
        return check("tools", "failed", evidence, words_for(ToolTemplate(), seen), "tools-dropped")
    return check("tools", "unknown", "The server shows neither its prompt nor a token count that tells.")


def streamed_call_check(turn: JudgedAnswer) -> Check:
    """Check the streamed call. The same request has just worked unstreamed, so any failure comes from streaming."""
    reply, lead = turn.seen.reply, "Only when streamed: "
    if dropped := turn.finding("tools-dropped"):
        return _failed_by("tools", dropped, lead)
    broken = turn.finding("tools-rejected", "bad-arguments", "unknown-tool", "empty-reply")
    if finding := turn.lost_call or broken:
        return _failed_by("parse", finding, lead)
    if turn.seen.status in _REFUSALS:
        return check("parse", "failed", f"{lead}{turn.answer.failure}", words_for(CallParser(), turn.seen))
    if turn.answer.failure:
        return server_failure(turn, "With streaming on: ")
    if violation := turn.finding("schema-violation"):
        return _failed_by("parse", violation, lead)
    if not reply.calls:
        evidence = f"It parsed a whole reply's call, but the streamed reply had none: {quote(reply.content)}."
        return check("parse", "unknown", evidence, "Run this again. If the stream never has a call, update the server.")
    how = "streamed and not" if reply.streamed else "but the server did not stream when asked to"
    return check("parse", "ok", f"The call came whole, {how}.")


def result_check(turn: JudgedAnswer, marker: str) -> Check:
    """Check that a result can be sent back. `marker` is a word of it."""
    seen = turn.seen
    if turn.answer.failure:
        if finding := turn.finding("template-error", "poisoned-history"):
            return _failed_by("result", finding)
        if seen.status not in (*_REFUSALS, 500) or turn.finding("context-overflow", "parser-error"):
            return server_failure(turn, "After the tool's result: ")
        fix = f"Check that the server takes messages with the role tool. {words_for(ToolTemplate(), seen)}"
        return check("result", "failed", f"The server refused its own call with a result: {turn.answer.failure}", fix)
    if finding := turn.finding("message-dropped"):
        return _failed_by("result", finding)
    if marker in seen.reply.content:
        return check("result", "ok", f"The model used it: {quote(seen.reply.content)}.")
    taken = "It reached the prompt" if seen.proof else "The server took it"
    return check("result", "ok", f"{taken}, though the model's reply does not use it.")
