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
        ("b", {"not": {"pattern": "(?=a)"}}),
        ("b", {"oneOf": [{"pattern": "(?=a)"}, {"type": "string"}]}),
        ({"b": 1}, {"patternProperties": {"(?=a)": False}, "additionalProperties": False}),
        ({TRAP: 1}, {"allOf": [{"patternProperties": {COSTLY: True}}], "unevaluatedProperties": False}),
        ([{"n": number} for number in range(50_000)], {"uniqueItems": True}),
    ],
)
def test_an_odd_schema_raises_no_false_alarm(value, schema):
    assert broken(value, schema) == []


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        ("^[a-z0-9]+(?:-[a-z0-9]+)*$", "my-first-post", "My Post"),
        (r"^((25[0-5]|2[0-4]\d|1?\d?\d)\.){3}(25[0-5]|2[0-4]\d|1?\d?\d)$", "192.168.0.1", "192.168.0.256"),
        (r"^[\u4e00-\u9fa5]+$", "北京", "Beijing"),
        (r"^\uD83D\uDE00\u{1F601}\u002e$", "😀😁.", "😀😁!"),
        (r"^\\u0041$", r"\u0041", "A"),
        (r"^\p{L}+$", "é", "1"),
        (r"^\S+$", "Zoë", "Zoë B"),
        (COSTLY, "aaa", TRAP),
        ("a*a*a*b", "b", "a" * 100_000),
    ],
    ids=range(9),
)
def test_a_pattern_is_checked_on_values_and_on_keys(pattern, good, bad):
    schema = {"$schema": "http://json-schema.org/draft-07/schema#", "pattern": pattern}
    assert (broken(good, schema), broken(bad, schema)) == ([], ["pattern"])
    keyed = {"patternProperties": {pattern: {"type": "integer"}}, "additionalProperties": False}
    assert [broken(value, keyed) for value in ({good: 1}, {good: ""}, {bad: 1})] == [
        [],
        ["type"],
        ["additionalProperties"],
    ]


@pytest.mark.parametrize(
    ("pattern", "value"),
    [
        ("^(?!a)", "a"),
        (r"^(a)\1$", "ab"),
        ("^((){9999}){99999}x", ""),
        (r"^\pL{1000}$", "1"),
        ("(", "a"),
        (7, "a"),
        ("^a$", "\ud800"),
        (r"^[\uD800-\uDBFF][\uDC00-\uDFFF]$", "😀"),
        ("^[^]a[b]$", "xab"),
        ("^a{,3}$", "aa"),
        (r"^\w+$", "é"),
        (r"^\d$", "٣"),
        (r"^a\sb$", "a\u00a0b"),
        ("[ab]*a[ab]{999}c", "ab" * 500_000),
    ],
    ids=range(14),
)
def test_a_pattern_with_no_sure_answer_is_skipped_in_silence(pattern, value, capfd):
    assert broken(value, {"pattern": pattern}) == []
    assert broken(value, {"not": {"pattern": pattern}}) == []
    assert capfd.readouterr().err == ""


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


@pytest.mark.parametrize(("levels", "found"), [(90, 1), (110, 0), (400, 0)])
def test_arguments_are_checked_to_a_hundred_levels_and_no_depth_breaks_the_check(levels, found):
    schema, arguments = {"type": "string"}, 1
    for _ in range(levels):
        schema, arguments = {"type": "object", "properties": {"a": schema}}, {"a": arguments}
    assert len(violations(arguments, schema)) == found
