import pytest

from tapbench.wire.calls import MISSING, Difference, argument_differences, arguments_of, call_key
from tapbench.wire.model import Tool, ToolCall

SCHEMA = {
    "properties": {
        "limit": {"default": 10},
        "exact": {"default": True},
        "page": {"$ref": "#/$defs/page", "default": {"size": 20}},
        "rows": {"items": {"anyOf": [{"$ref": "#/$defs/page"}, {"type": "null"}]}},
        "either": {"anyOf": [{"default": 1}, {"default": 2}]},
        "again": {"$ref": "#", "default": {"again": {}}},
    },
    "$defs": {"page": {"properties": {"size": {"default": 20.0}}}},
}
TOOLS = [Tool("f", parameters=SCHEMA)]


def call(arguments, name="f"):
    return ToolCall(arguments, name, arguments)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ('{"a":1,"b":[5,"é"]}', '{ "b": [5.0, "\\u00e9"], "a": 1e0 }'),
        ('{"a":1e23}', '{"a":100000000000000000000000}'),
        (" ", "{}"),
        ('{"limit":10.0}', "{}"),
        ('{"rows":[{"size":20}]}', '{"rows":[{}]}'),
        ('{"page":{"size":20}}', "{}"),
        ('{"again":{"limit":10,"x":1}}', '{"again":{"x":1}}'),
        ("{cut", "{cut "),
        ("[" * 900 + "]" * 900, "[" * 900 + " " + "]" * 900),
    ],
    ids=range(9),
)
def test_spelling_and_defaults_make_no_difference(a, b):
    assert call_key(call(a), TOOLS) == call_key(call(b), TOOLS)
    assert argument_differences(call(a), call(b), TOOLS) == []


@pytest.mark.parametrize(
    ("a", "b", "shown"),
    [
        ('{"since":"2026-06-10"}', '{"since":"2026-06-03"}', ["since: 2026-06-10 → 2026-06-03"]),
        ('{"a":true}', '{"a":1}', ["a: true → 1"]),
        ('{"a":"5"}', '{"a":5}', ['a: "5" → 5']),
        ('{"exact":1}', "{}", ["exact: 1 → (missing)"]),
        ('{"either":1}', '{"a":null}', ["either: 1 → (missing)", "a: (missing) → null"]),
        ('{"a":{"b":[1,"x"]}}', '{"a":{"b":[1,"x\\n"]}}', ['a.b[1]: x → "x\\n"']),
        ('{"a":[1]}', '{"a":[1,2]}', ["a: [1] → [1,2]"]),
        (f'{{"n":{2**70}}}', f'{{"n":{2**70 + 1}}}', ["n: 1180591620717411303424 → 1180591620717411303425"]),
        ("{cut", "{cu", ["arguments: {cut → {cu"]),
    ],
)
def test_a_difference_names_the_argument(a, b, shown):
    assert call_key(call(a), TOOLS) != call_key(call(b), TOOLS)
    assert [str(difference) for difference in argument_differences(call(a), call(b), TOOLS)] == shown


def test_a_default_counts_only_with_its_schema():
    assert argument_differences(call('{"limit":10}'), call("{}")) == [Difference("limit", 10, MISSING)]


def test_the_name_is_part_of_the_key():
    assert call_key(call("{}", "f")) != call_key(call("{}", "g"))


def test_a_long_value_is_shown_where_it_differs():
    shown = str(Difference("text", "x" * 500 + "old", "x" * 500 + "new"))
    assert shown == f"text: …{'x' * 30}old → …{'x' * 30}new"


@pytest.mark.parametrize("text", ["{'a':1}", '{"a":NaN}', "{}{}"])
def test_arguments_that_are_not_json_raise(text):
    with pytest.raises(ValueError):
        arguments_of(call(text))


def test_a_custom_tools_input_need_not_be_json():
    assert arguments_of(ToolCall("a", "sql", "select 1", freeform=True)) == "select 1"
