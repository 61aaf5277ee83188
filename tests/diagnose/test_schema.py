import socket

import pytest

from tapbench.diagnose.schema import violations

COSTLY = "^(a+)+$"
TRAP = "a" * 60 + "!"


def broken(value, schema):
    """The keywords broken by one property, beside a plain fault that must never be lost."""
    whole = {"required": ["absent"], "properties": {"x": schema}}
    first, *rest = [violation.keyword for violation in violations({"x": value}, whole)]
    assert first == "required"
    return rest


@pytest.mark.parametrize(
    ("value", "schema", "keyword"),
    [
        ("c", {"enum": ["a", "b"]}, "enum"),
        (True, {"type": "integer"}, "type"),
        (None, {"type": "string"}, "type"),
        (11, {"maximum": 10}, "maximum"),
        ("tomorrow", {"pattern": r"^\d{4}-\d{2}-\d{2}$"}, "pattern"),
        ("ann at example.org", {"pattern": r"^[^@]+@[^@]+\.[a-z]+$"}, "pattern"),
        ([1, 1], {"uniqueItems": True}, "uniqueItems"),
        ({"b": 1}, {"properties": {}, "additionalProperties": False}, "additionalProperties"),
        ({"n_1": "a"}, {"patternProperties": {"^n_": {"type": "integer"}}}, "type"),
        (1.5, {"anyOf": [{"type": "string"}, {"type": "null"}]}, "anyOf"),
        (1, {"type": "string", "nullable": True}, "type"),
    ],
)
def test_a_broken_keyword_is_named(value, schema, keyword):
    assert broken(value, schema) == [keyword]


def test_a_local_reference_is_followed():
    schema = {"properties": {"x": {"$ref": "#/definitions/n"}}, "definitions": {"n": {"type": "integer"}}}
    assert [(each.path, each.keyword) for each in violations({"x": "a"}, schema)] == [("x", "type")]


@pytest.mark.parametrize(
    ("value", "schema"),
    [
        (None, {"type": "string", "nullable": True}),
        (19.99, {"multipleOf": 0.01}),
        (1, {"minimum": 0, "exclusiveMinimum": True}),
        ({}, {"type": "dict"}),
        ({}, {"required": True}),
        ([1, "a"], {"items": [{"type": "integer"}, {"type": "string"}]}),
        ("é", {"pattern": r"^\p{L}+$"}),
        ("soon", {"format": "date"}),
        (1, {"$ref": "#/nowhere"}),
        (1, {"$ref": "#/properties/x"}),
        (TRAP, {"not": {"pattern": COSTLY}}),
        (TRAP, {"oneOf": [{"pattern": COSTLY}, {"type": "string"}]}),
    ],
)
def test_an_odd_schema_raises_no_false_alarm(value, schema):
    assert broken(value, schema) == []


@pytest.mark.parametrize(
    ("value", "schema"),
    [
        (TRAP, {"pattern": COSTLY}),
        (TRAP, {"pattern": "^(a|a)*$"}),
        (TRAP, {"pattern": "^" + "a?" * 60 + "a" * 60 + "$"}),
        ("", {"pattern": "^((){9999}){99999}x"}),
        (TRAP, {"$schema": "http://json-schema.org/draft-07/schema#", "pattern": COSTLY}),
        ("a" * 100_000, {"pattern": "a*a*a*b"}),
        ({TRAP: 1}, {"patternProperties": {COSTLY: False}, "additionalProperties": False}),
        ({TRAP: 1}, {"allOf": [{"patternProperties": {COSTLY: True}}], "unevaluatedProperties": False}),
        ([{"n": number} for number in range(50_000)], {"uniqueItems": True}),
    ],
    ids=range(9),
)
def test_a_costly_keyword_is_passed_over(value, schema):
    assert broken(value, schema) == []


@pytest.mark.parametrize("keyword", ["anyOf", "allOf", "oneOf"])
def test_references_that_multiply_are_given_up(keyword):
    levels = {f"d{level}": {keyword: [{"$ref": f"#/$defs/d{level + 1}"}] * 2} for level in range(40)}
    last = {"type": "object" if keyword == "allOf" else "null"}
    assert violations({}, {"$ref": "#/$defs/d0", "$defs": levels | {"d40": last}}) == []


def test_a_remote_reference_is_not_fetched():
    with socket.create_server(("127.0.0.1", 0)) as server:
        assert broken(1, {"$ref": f"http://127.0.0.1:{server.getsockname()[1]}/schema.json"}) == []
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
