"""Scores a task: whether it passed, and if not, why.

A call that breaks its schema counts towards every limit and every `never`, but satisfies no `calls` check. An
agent's own calls count in `n_tools` and as duplicates. Of the checks only `max_calls: 0` sees them, since finding
and describing tools takes some frameworks a call or two.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from tapbench.bench import answer_text, bfcl_rules
from tapbench.bench.matching import describe, fields_match, mentions
from tapbench.bench.scenario import ScenarioTask
from tapbench.bench.schemas import BadArguments, checked_arguments, parsed_arguments
from tapbench.bench.simulator import Simulator
from tapbench.bench.tool_names import scenario_call
from tapbench.wire.calls import call_key
from tapbench.wire.jsontext import dumps
from tapbench.wire.model import Json, Tool, ToolCall

_CHARS_PER_TOKEN = 4
_LONGEST_SHOWN = 100


@dataclass(frozen=True, slots=True)
class Performance:
    """What a contender did in one task."""

    calls: tuple[ToolCall, ...] = ()
    """As they were on the wire, in order."""
    answer: str = ""
    completion_tokens: int | None = None
    """Summed over the task's replies."""
    hit_cap: bool = False
    agent_tools: tuple[str, ...] | None = None
    """For an agent, the names of the tools that it offered its model. None for a model."""


@dataclass(frozen=True, slots=True)
class Score:
    passed: bool
    reason: str
    n_tools: int
    duplicate_calls: int
    """Calls equal to an earlier one in the task."""
    parse_ok: bool
    """Every call has a name, and a JSON object for arguments."""
    hit_cap: bool


@dataclass(frozen=True, slots=True)
class _CheckedCall:
    call: ToolCall
    arguments: Mapping[str, Json]
    fault: str | None

    def fits(self, check: Json) -> bool:
        return self.call.name in check["tool"] and fields_match(check.get("with", {}), self.arguments)

    def __str__(self) -> str:
        text = self.call.arguments
        return f"{self.call.name}({text[:_LONGEST_SHOWN]}{'…' * (len(text) > _LONGEST_SHOWN)})"


def score(task: ScenarioTask, performance: Performance, simulator: Simulator) -> Score:
    """Score a task that has ended. `simulator` is the one that answered its calls."""
    tools, offered = simulator.scenario.tools, performance.agent_tools
    mapped = [call if offered is None else scenario_call(call, tools, offered) for call in performance.calls]
    calls = [call for call in mapped if call]
    all_calls = [ours or sent for ours, sent in zip(mapped, performance.calls, strict=True)]
    faults = [f"hit the cap on turns after {len(all_calls)} calls"] if performance.hit_cap else []
    if not task.runs_tools:
        faults += bfcl_rules.faults(task.expect["bfcl"], calls)
    elif not performance.hit_cap:
        faults += _limit_faults(task.expect, calls, all_calls, tools)
        faults += _call_faults(task.expect, [_check_call(call, tools) for call in calls])
        faults += _file_faults(task.expect, simulator)
        faults += _answer_faults(task.expect, performance)
    return Score(
        passed=not faults,
        reason="; ".join(faults) or "every check passed",
        n_tools=len(all_calls),
        duplicate_calls=_duplicates(all_calls, tools),
        parse_ok=all(map(_parses, all_calls)),
        hit_cap=performance.hit_cap,
    )


def _parses(call: ToolCall) -> bool:
    try:
        return bool(call.name) and (call.freeform or parsed_arguments(call) is not None)
    except BadArguments:
        return False


def _duplicates(calls: Sequence[ToolCall], tools: Sequence[Tool]) -> int:
    return len(calls) - len({call_key(call, tools) for call in calls})


def _check_call(call: ToolCall, tools: Sequence[Tool]) -> _CheckedCall:
    tool = next((tool for tool in tools if tool.name == call.name), Tool(""))
    arguments: Mapping[str, Json] = {}
    try:
        arguments = parsed_arguments(call)
        return _CheckedCall(call, checked_arguments(call, tool), None)
    except BadArguments as error:
        return _CheckedCall(call, arguments, str(error))


def _limit_faults(
    expect: Mapping[str, Json], calls: Sequence[ToolCall], all_calls: Sequence[ToolCall], tools: Sequence[Tool]
) -> Iterator[str]:
    if expect.get("max_calls") == 0 and all_calls:
        yield f"called {all_calls[0].name} where no tool was needed"
    elif len(calls) > expect.get("max_calls", len(calls)):
        yield f"made {len(calls)} calls, but the limit is {expect['max_calls']}"
    if (repeats := _duplicates(calls, tools)) > expect.get("max_duplicates", repeats):
        yield f"repeated a call {_times(repeats)}"


def _times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count} times")


def _describe_check(check: Json) -> str:
    condition = f" with {dumps(check['with'])}" if check.get("with") else ""
    return " or ".join(check["tool"]) + (f" ({check['about']})" if "about" in check else condition)


def _call_faults(expect: Mapping[str, Json], made: list[_CheckedCall]) -> Iterator[str]:
    for check in expect.get("never", ()):
        if forbidden := next((each for each in made if each.fits(check)), None):
            yield f"made a forbidden call: {forbidden}" + (f" ({check['about']})" if "about" in check else "")
    places = []
    for check in expect.get("calls", ()):
        good = [place for place, each in enumerate(made) if each.fits(check) and not each.fault]
        tried = [each for each in made if each.call.name in check["tool"]]
        count = sum(each.fits(check) for each in made)
        if not good and check["min"]:
            nearest = f", but called {tried[-1]}" if tried else ""
            nearest += f": {tried[-1].fault}" if tried and tried[-1].fault else ""
            yield f"did not call {_describe_check(check)}{nearest}"
        elif len(good) < check["min"]:
            yield f"called {_describe_check(check)} {_times(len(good))}, but {check['min']} calls are needed"
        elif count > check.get("max", count):
            yield f"called {_describe_check(check)} {_times(count)}, but the limit is {check['max']}"
        if good and check["min"]:
            places.append((check, good))
    if expect.get("ordered"):
        yield from _order_faults(places)


def _order_faults(places: list[tuple[Json, list[int]]]) -> Iterator[str]:
    reached, before = -1, None
    for check, good in places:
        later = [place for place in good if place > reached]
        if not later:
            yield f"did not call {_describe_check(check)} after {_describe_check(before)}"
            return
        reached, before = later[0], check


def _file_faults(expect: Mapping[str, Json], simulator: Simulator) -> Iterator[str]:
    if "files" not in expect:
        return
    changed = simulator.changed_files()
    for path, text in changed.items():
        if path not in expect["files"]:
            verb = "deleted" if text is None else "changed" if path in simulator.scenario.files else "created"
            yield f"{verb} {path}, which the task did not ask for"
    for path, matcher in expect["files"].items():
        text = changed.get(path, simulator.scenario.files.get(path))
        if matcher is None:
            yield from [f"did not delete {path}"] * (text is not None)
        elif text is None:
            yield f"there is no file {path}"
        elif not mentions(matcher, text):
            yield f"{path} fails the check: {describe(matcher)}"


def _answer_faults(expect: Mapping[str, Json], performance: Performance) -> Iterator[str]:
    answer = answer_text.without_thinking(performance.answer)
    if not answer:
        yield "gave no answer"
        return
    for matcher in expect.get("answer", ()):
        if not mentions(matcher, answer):
            yield f"the answer {'fails the check:' if isinstance(matcher, dict) else 'lacks'} {describe(matcher)}"
    used, known = performance.completion_tokens, ""
    if used is None:
        written = len(performance.answer) + sum(len(call.arguments) for call in performance.calls)
        used, known = written // _CHARS_PER_TOKEN, "about "
    if used > expect.get("max_tokens", used):
        yield f"wrote {known}{used} tokens, but the budget is {expect['max_tokens']}"
