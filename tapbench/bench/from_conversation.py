"""Writes a scenario file from a captured conversation.

Each user turn becomes a task, and each recorded result a scripted one. The checks describe what happened, without
invalid calls or repeats that got the same result; the user edits them into what should happen.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

from tapbench.agents.registry import is_trailer
from tapbench.bench import answer_text
from tapbench.bench.matching import mentions
from tapbench.bench.scenario import FORMAT_VERSION
from tapbench.bench.schemas import BadArguments, checked_arguments, parameter_names, schema_fault
from tapbench.bench.yamltree import MAX_DEPTH, plain_value, to_yaml
from tapbench.errors import UsageError
from tapbench.wire.calls import call_key
from tapbench.wire.jsontext import dumps, loads_clean
from tapbench.wire.model import Json, Message, Reply, Request, Tool, ToolCall
from tapbench.wire.plain_tools import plain_call, plain_tool

_HEADER = """\
# The checks describe what the model did. Change them to what it should have done.
# The prompt and the results are as recorded: read them before you share this file.
"""
_FACT = re.compile(r"(?<![\w.,:/-])(?:\d+(?:\.\d+)?|[A-Z][\w-]*\w)(?![\w:/-]|[.,]\d)")
_MAX_FACTS = 3
_MAX_VALUE_DEPTH = MAX_DEPTH - 12


@dataclass(slots=True)
class _RecordedCall:
    call: ToolCall
    arguments: dict[str, Json] | None
    """None for a call that the tool would refuse."""
    result: str | None = None


@dataclass(slots=True)
class _UserTurn:
    user: str
    steps: list[_RecordedCall] = field(default_factory=list)
    answer: str = ""


def scenario_yaml(request: Request, reply: Reply | None, name: str) -> str:
    """Write a conversation as YAML, from its last request, which holds its history. `name` names the tasks."""
    plain = map(plain_tool, request.tools)
    tools = list({tool.name: replace(tool, parameters=_valid_schema(tool.parameters)) for tool in plain}.values())
    tools = [tool for tool in tools if tool.name.strip()]
    turns = _turns(request.messages, reply, tools)
    if not turns:
        raise UsageError(f"{name} has no user message, so there is no task to write.")
    steps = [step for turn in turns for step in turn.steps]
    system = "\n\n".join(message.text for message in request.messages if message.role == "system" and message.text)
    tasks = [
        {"name": f"{name}-{number}", "conversation": name, "user": turn.user, "expect": _expect(turn, tools)}
        for number, turn in enumerate(turns, 1)
    ]
    document = {"version": FORMAT_VERSION, "description": f"Captured from {name}.", "tasks": tasks}
    return _HEADER + to_yaml(
        _without_empty(document | {"system": system, "tools": [_tool(tool, steps) for tool in tools]})
    )


def _without_empty(mapping: dict[str, Json]) -> dict[str, Json]:
    return {key: value for key, value in mapping.items() if value or value == 0}


def _too_deep(value: Json, levels: int = _MAX_VALUE_DEPTH) -> bool:
    members = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return levels == 0 or any(_too_deep(member, levels - 1) for member in members)


def _valid_schema(schema: Json) -> Json:
    """Remove the parts of a schema that servers accept but Python's validator does not, such as a JavaScript regex."""
    if isinstance(schema, dict) and schema.get("type", "object") == "object" and not _too_deep(schema):
        schema = loads_clean(dumps(schema))
        while (fault := schema_fault(schema)) and fault[0]:
            holder = schema
            for step in fault[0][:-1]:
                holder = holder[step]
            del holder[fault[0][-1]]
        if fault is None:
            return schema
    return {"type": "object"}


def _turns(messages: Sequence[Message], reply: Reply | None, tools: list[Tool]) -> list[_UserTurn]:
    spoken = [m for m in messages if m.role != "system" and not (m.role == "user" and is_trailer(m.text))]
    turns: list[_UserTurn] = []
    previous = None
    for message in [*spoken, *([reply.as_message()] if reply else [])]:
        if message.role == "user" and previous == "user":
            turns[-1].user += f"\n\n{message.text}"
        elif message.role == "user":
            turns.append(_UserTurn(message.text))
        elif turns and message.role == "assistant":
            turns[-1].steps += [_RecordedCall(call, _arguments(call, tools)) for call in map(plain_call, message.calls)]
            turns[-1].answer = "" if message.calls else message.text
        elif turns:
            waiting = [step for step in turns[-1].steps if step.result is None]
            answered = [step for step in waiting if step.call.id == message.call_id] or (
                [] if message.call_id else [step for step in waiting if message.name in (None, step.call.name)]
            )
            if answered:
                answered[0].result = message.text
        previous = message.role
    return turns


def _arguments(call: ToolCall, tools: list[Tool]) -> dict[str, Json] | None:
    for tool in tools:
        if tool.name == call.name:
            try:
                arguments = checked_arguments(call, tool)
            except BadArguments:
                return None
            names = parameter_names(tool.parameters)
            return {k: v for k, v in arguments.items() if (names is None or k in names) and not _too_deep(v)}
    return None


def _matchers(arguments: dict[str, Json], *, exact: bool = False) -> dict[str, Json]:
    return {k: {"equals": v} if exact or isinstance(v, dict | list) else v for k, v in arguments.items()}


def _tool(tool: Tool, steps: list[_RecordedCall]) -> dict[str, Json]:
    recorded: dict[str, tuple[dict[str, Json], list[str]]] = {}
    for step in steps:
        if step.call.name == tool.name and step.arguments is not None and step.result is not None:
            key = call_key(ToolCall(None, None, dumps(step.arguments)))
            recorded.setdefault(key, (step.arguments, []))[1].append(step.result)
    # A bare value ignores case, spaces and quotes, so calls that differ only in those need `equals`.
    loose_keys = {re.sub(r'[\s"]|\\[nrt]', "", key.casefold()) for key in recorded}
    rules = []
    # The first result that fits is used, so a call with more arguments must come before one with fewer.
    for arguments, results in sorted(recorded.values(), key=lambda each: -len(each[0])):
        when = _without_empty({"when": _matchers(arguments, exact=len(loose_keys) < len(recorded))})
        *earlier, (last, _) = [(result, len(list(run))) for result, run in groupby(results)]
        rules += [{**when, "times": times, "result": result} for result, times in earlier]
        rules.append({**when, "result": last})
    keys = {"name": tool.name, "description": tool.description, "parameters": tool.parameters, "results": rules}
    return _without_empty(keys) | {"parameters": tool.parameters}


def _expect(turn: _UserTurn, tools: list[Tool]) -> dict[str, Json]:
    valid = [step for step in turn.steps if step.arguments is not None]
    distinct = {call_key(step.call, tools): step for step in valid}
    outcomes = {(call_key(step.call, tools), step.result) for step in valid if step.result is not None}
    calls = [_without_empty({"tool": s.call.name, "with": _matchers(s.arguments or {})}) for s in distinct.values()]
    repeats = len(outcomes) - len({key for key, _ in outcomes})
    limit = {"max_duplicates": repeats} if turn.steps or not turn.answer else {"max_calls": 0}
    return _without_empty({"calls": calls, **limit, "answer": _facts(turn)})


def _facts(turn: _UserTurn) -> list[Json]:
    """Pick the figures and names that the answer took from the tools, and not from the question."""
    answer = answer_text.without_thinking(turn.answer)
    results = "\n".join(step.result or "" for step in turn.steps if step.arguments is not None)
    given = set(_FACT.findall(results.replace(":", ": ").replace(",", ", ")))
    words = [word for word in dict.fromkeys(_FACT.findall(answer)) if word in given and word.isascii()]
    facts = [word for word in words if not answer_text.has_phrase(turn.user, word)]
    facts.sort(key=lambda word: not word[0].isdigit())
    values = [plain_value(word) if word[0].isdigit() else word for word in facts]
    return [value for value in values if mentions(value, answer)][:_MAX_FACTS]
