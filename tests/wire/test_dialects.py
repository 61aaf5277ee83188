import ast
import json
import pkgutil
import re
from pathlib import Path

import pytest

from tapbench.wire import dialects
from tapbench.wire.convert import new_request, to_chat
from tapbench.wire.dialects import DIALECTS
from tapbench.wire.edit import Body
from tapbench.wire.model import Message, Tool, ToolCall
from tapbench.wire.parse import dialect_of, parse_request

ROOT = Path(__file__).parents[2]
HISTORY = (
    Message("user", "Weather?"),
    Message("assistant", calls=(ToolCall("call_1", "weather", '{"city":"Oslo"}'),)),
    Message("tool", "Rain.", call_id="call_1"),
)
# SQLite uses the partial index exchanges_by_response_id only for a query that repeats its condition.
INDEXED_LOOKUP = "dialect = 'responses' and reply_id = ?"


def strings_in(node):
    return {each.value for each in ast.walk(node) if isinstance(each, ast.Constant) and isinstance(each.value, str)}


def decides_by_dialect(node):
    """The names are also common words ("messages") and a server's ("ollama"), so one alone is not enough."""
    match node:
        case ast.Constant(value=str(text)):
            in_sql = re.search(r"\bdialect\s*(!?=+|<>|(not )?in)\s*\(?'", text.replace(INDEXED_LOOKUP, ""))
            return bool(in_sql) or text in {spec.path for spec in DIALECTS.values()}
        case ast.Compare():
            return "dialect" in ast.unparse(node).lower() and bool(strings_in(node) & DIALECTS.keys())
        case ast.Match(subject=subject, cases=cases):
            return "dialect" in ast.unparse(subject) and any(strings_in(c.pattern) & DIALECTS.keys() for c in cases)
        case ast.Subscript(value=table, slice=key) | ast.Call(func=ast.Attribute(table, "get"), args=[key, *_]):
            if ast.unparse(table) == "DIALECTS":
                return isinstance(key, ast.Constant)
            return bool(re.fullmatch(r"[\w.]*dialect( or .*)?", ast.unparse(key)))
        case ast.Dict(keys=items) | ast.Set(elts=items) | ast.Tuple(elts=items) | ast.List(elts=items):
            names = [item.value for item in items if isinstance(item, ast.Constant)]
            return len(names) > 1 and set(names) <= DIALECTS.keys()
        case ast.ImportFrom(module=str(module), names=names):
            imported = {module, *(f"{module}.{each.name}" for each in names)}
            return any(f"{dialects.__name__}.{name}" in imported for name in DIALECTS)
    return False


def decisions_in(source):
    return [node.lineno for node in ast.walk(ast.parse(source)) if decides_by_dialect(node)]


def test_no_code_outside_wire_decides_by_a_dialects_name():
    files = [path for package in ("tapbench", "replay") for path in (ROOT / package).rglob("*.py")]
    # A server's file says how that server treats each API, which no DialectSpec can know.
    outside = [path for path in files if not {ROOT / "tapbench/wire", ROOT / "tapbench/servers"} & {*path.parents}]
    outside.remove(ROOT / "tapbench/checking.py")  # its public signature has a default path
    assert ROOT / "replay/edits.py" in outside
    found = [f"{path.relative_to(ROOT)}:{line}" for path in outside for line in decisions_in(path.read_bytes())]
    assert found == [], "Add a field to DialectSpec, and read it from DIALECTS."


@pytest.mark.parametrize(
    "source",
    [
        "request.dialect == 'ollama'",
        "dialect not in ('chat',)",
        "match sent.dialect:\n case 'chat': pass",
        "PATHS[dialect]",
        "NAMES.get(exchange.dialect or '')",
        "{'messages': 'anthropic', 'ollama': 'ollama'}",
        "DIALECTS['chat']",
        "path = '/v1/messages'",
        "sql = \"select 1 from exchanges where dialect = 'chat'\"",
        "from tapbench.wire.dialects import ollama",
    ],
)
def test_each_way_of_deciding_by_a_dialects_name_is_noticed(source):
    assert decisions_in(source) == [1]


def test_every_dialect_module_is_in_the_table():
    assert {module.name for module in pkgutil.iter_modules(dialects.__path__)} == DIALECTS.keys()


def test_only_the_dialect_whose_reply_ids_are_indexed_leaves_history_on_the_server():
    assert [name for name, spec in DIALECTS.items() if spec.server_keeps_history] == ["responses"]


@pytest.mark.parametrize("name", DIALECTS)
def test_a_dialect_is_found_by_its_path_reads_what_it_writes_and_converts_it_to_chat(name):
    body = Body.parse(name, b"{}").appending(HISTORY).encode()
    assert dialect_of("POST", DIALECTS[name].path) == name
    assert parse_request(name, body).messages == HISTORY
    assert parse_request("chat", to_chat(name, body)).messages == HISTORY


@pytest.mark.parametrize("name", DIALECTS)
def test_a_new_request_reads_back_the_same_in_every_dialect(name):
    messages, schema = (Message("system", "Be brief."), *HISTORY), {"type": "object"}
    body = new_request(name, "m", messages, [Tool("weather", "Tells it.", schema)], 7, {"temperature": 0})
    read = parse_request(name, json.dumps(body).encode())
    assert (read.model, read.messages, read.max_output_tokens, read.stream) == ("m", messages, 7, False)
    assert [(tool.name, tool.description, tool.parameters) for tool in read.tools] == [("weather", "Tells it.", schema)]


def test_an_unknown_dialect_is_not_written_in_the_form_of_another():
    with pytest.raises(KeyError, match="gemini"):
        Body.parse("gemini", b"{}").appending(HISTORY)
