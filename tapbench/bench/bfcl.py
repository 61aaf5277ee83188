"""Opens a single-turn file of the Berkeley Function Calling Leaderboard as a battery.

Such a file has a JSON object a line, and its answers are in a file of the same name in `possible_answer/`. An
entry's category is the start of its id. Only the Python categories are matched.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from tapbench.bench.scenario import Battery, Scenario, ScenarioTask
from tapbench.errors import UsageError
from tapbench.files import read_text
from tapbench.wire.jsontext import loads_clean
from tapbench.wire.model import Json, Message, Tool

_JSON_TYPES = {"dict": "object", "float": "number", "tuple": "array", "any": "string"}
_UNSUPPORTED = {
    r"multi_turn|^memory|^web_search": "a multi-turn entry; only BFCL's single-turn files can be run",
    r"(^|_)(java|javascript|sql|rest)$|^exec": "in a category that is not matched as Python; only those can be run",
}
_LONGEST_NAME = 64


def load_bfcl(path: Path) -> Battery:
    answers = path.parent / "possible_answer" / path.name
    answers_by_id: dict[str, Json] = {}
    scenarios: dict[str, Scenario] = {}
    for place, entry in _entries(path):
        category = re.sub(r"_[\d-]+$", "", entry["id"])
        _refuse_unsupported(entry, category, place)
        if "relevance" not in category:
            answers_by_id = answers_by_id or _read_answers(answers, path)
            if answers_by_id.get(entry["id"]) is None:
                raise UsageError(f"{place}: {answers} has no ground_truth for {entry['id']}.")
        if entry["id"] in scenarios:
            raise UsageError(f"{place}: the id {entry['id']} is used twice.")
        try:
            scenarios[entry["id"]] = _scenario(entry, category, answers_by_id.get(entry["id"]))
        except (LookupError, TypeError, AttributeError, ValueError, RecursionError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            raise UsageError(f"{place}: {entry['id']} or its answer is not in BFCL's form: {cause}.") from None
    if not scenarios:
        raise UsageError(f"{path} has no entries.")
    return Battery(path.stem, "Single-turn tasks, scored by BFCL's matching rules.", tuple(scenarios.values()))


def _entries(path: Path) -> Iterator[tuple[str, dict[str, Json]]]:
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if not line.strip():
            continue
        try:
            entry = loads_clean(line)
        except ValueError:
            entry = None
        if not isinstance(entry, dict) or not isinstance(entry.get("id"), str):
            raise UsageError(f"{path}, line {number}: a BFCL file has one JSON object a line, each with an id.")
        yield f"{path}, line {number}", entry


def _read_answers(answers: Path, questions: Path) -> dict[str, Json]:
    if not answers.exists():
        raise UsageError(f"the answers to {questions} are not at {answers}. Put them there.")
    return {entry["id"]: entry.get("ground_truth") for _, entry in _entries(answers)}


def _refuse_unsupported(entry: dict[str, Json], category: str, place: str) -> None:
    if "ground_truth" in entry and "question" not in entry:
        raise UsageError(f"{place}: this file has answers. Name the file of questions, which is one folder up.")
    turns = entry.get("question")
    if isinstance(turns, list) and len(turns) > 1 and isinstance(turns[0], list):
        category = "multi_turn"
    for pattern, why in _UNSUPPORTED.items():
        if re.search(pattern, category):
            raise UsageError(f"{place}: {entry['id']} is {why}.")


def _scenario(entry: dict[str, Json], category: str, truth: Json) -> Scenario:
    *earlier, question = [_message(message) for message in entry["question"][0]]
    names = _tool_names([function["name"] for function in entry["function"]])
    functions = {function["name"]: function for function in reversed(entry["function"])}
    tools = tuple(
        Tool(valid, functions[name].get("description", ""), _schema(functions[name]["parameters"]) | {"type": "object"})
        for name, valid in names.items()
    )
    expected: Json = "none" if "irrelevance" in category else "some"
    if "relevance" not in category:
        expected = [
            {"tool": names[name], "parameters": functions[name]["parameters"], "accepts": _checked_options(accepts)}
            for call in truth
            for name, accepts in call.items()
        ]
    task = ScenarioTask(entry["id"], question.text, {"bfcl": expected}, tags=(category,))
    return Scenario(entry["id"], (task,), opening=tuple(earlier), tools=tools)


def _message(message: Json) -> Message:
    if message["role"] not in ("system", "user", "assistant") or not isinstance(message["content"], str):
        raise ValueError("a message needs text, and the role system, user or assistant")
    return Message(message["role"], message["content"])


def _checked_options(accepts: Json) -> Json:
    if not all(isinstance(options, list) for options in accepts.values()):
        raise ValueError("each parameter needs a list of accepted values")
    return accepts


def _tool_names(names: list[str]) -> dict[str, str]:
    """Map each name to a unique one that OpenAI's API accepts: it allows no dot, for one."""
    valid: dict[str, str] = {}
    for name in dict.fromkeys(names):
        safe = re.sub(r"[^A-Za-z0-9_-]", "_", name)[:_LONGEST_NAME]
        valid[name] = f"{safe[: _LONGEST_NAME - 5]}_{len(valid)}" if safe in valid.values() else safe
    return valid


def _schema(declared: Json) -> dict[str, Json]:
    schema = {key: value for key, value in declared.items() if key != "optional"}
    kind = declared.get("type", "any")
    schema["type"] = _JSON_TYPES.get(kind, kind)
    if "properties" in declared:
        schema["properties"] = {name: _schema(member) for name, member in declared["properties"].items()}
    if "items" in declared:
        schema["items"] = _schema(declared["items"])
    if "required" in declared:
        schema["required"] = list(dict.fromkeys(declared["required"]))
    return schema
