import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tapbench.bench.loading import load_battery, parse_battery
from tapbench.bench.scenario import Scenario
from tapbench.errors import UsageError

FILE = """\
tools:
  - name: weather
    parameters:
      type: object
      properties: {city: {type: string}}
    results:
      - when: {city: Oslo}
        result: fog
tasks:
  - name: first
    user: Météo à Oslo?
    expect:
      calls: [weather]
      answer: [fog]
"""
BOMB = "a0: &a0 [x, x, x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 12))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("expect:", "expcet:", "line 12: unknown key 'expcet'. Did you mean 'expect'?"),
        ("    user: Météo à Oslo?\n", "", "line 10: an item of 'tasks' needs the key 'user'."),
        ("Météo à Oslo?", "[a]", "line 11: 'user' must be text, but is a list."),
        ("answer: [fog]", "max_calls: two", "line 14: 'max_calls' must be a whole number, 0 or more, but is 'two'."),
        ("answer: [fog]", "ordered: yes", "line 14: 'ordered' must be true or false, but is 'yes'."),
        ("answer: [fog]", "calls: []", "line 14: duplicate key 'calls', first used on line 13."),
        ("[fog]", "[{matches: '(fog'}]", "line 14: '(fog' is not a regular expression"),
        ("[fog]", '[{matches: "\\d"}]', "Put a regular expression in single quotes"),
        ("[fog]", "[{date: 2026-02-30}]", "line 14: '2026-02-30' is not a YYYY-MM-DD date"),
        ("[fog]", "[{mathces: a}]", "line 14: unknown key 'mathces'. Did you mean 'matches'?"),
        ("[fog]", "['']", "line 14: an item of 'answer' is blank"),
        ("type: string", "type: strng", "line 5: bad schema: 'strng' is not one of ['array', "),
        ("type: string", "pattern: '('", "line 5: bad schema: '(' is not a 'regex'"),
        ("type: string", "$ref: 'http://127.0.0.1:1/s'", "line 5: bad schema: the $ref 'http://127.0.0.1:1/s' is not"),
        ("type: object", "type: array", "line 4: bad schema: the type of 'parameters' must be 'object'."),
        ("[weather]", "[wether]", "line 13: there is no tool named 'wether'. Did you mean 'weather'?"),
        ("[weather]", "[{max: 1}]", "line 13: an item of 'calls' needs the key 'tool'."),
        ("[weather]", "[{tool: weather, with: {cty: a}}]", "line 13: unknown key 'cty'. Did you mean 'city'?"),
        ("[weather]", "[{tool: weather, min: 2, max: 1}]", "line 13: 'max' must be a whole number, 2 or more"),
        ("{city: Oslo}", "{town: Oslo}", "line 7: unknown key 'town'. Choose from: city."),
        ("result: fog", "select: rows", "line 8: there is no table named 'rows'."),
        ("    results:", "    simulate: shell\n    results:", "line 6: a simulated shell tool needs a required string"),
        ("[weather]", "[weather", "line 14: not valid YAML"),
        ("name: first", "name:\u00a0first", "Line 10 has a no-break space where YAML needs a plain one."),
        ("    user", "\tuser", "line 11: not valid YAML"),
        ("result: fog", "result: !!python/object/apply:os.getcwd []", "line 8: the YAML tag"),
        ("result: fog", "result: &a [*a]", "line 8: *a names no anchor"),
        ("result: fog", "result: \x07", "line 8: YAML does not allow the character U+0007."),
        ("result: fog", "result: " + "[" * 200 + "]" * 200, "line 8: values are nested more than 64 deep."),
        ("tools:", BOMB + "tools:", "line 7: the aliases expand to more than a scenario may hold."),
        ("tools:", "version: 2\nnovelty: 1\ntools:", "line 1: this is format version 2, and tapbench reads up to 1."),
        ("[fog]\n", "[fog]\n  - {name: first, user: a}\n", "line 15: a task on line 10 is also named 'first'."),
        ("[fog]\n", "[fog]\n---\na: 1\n", "line 16: a second YAML document starts here."),
        (FILE, "# nothing\n", "line 1: the file is empty."),
    ],
)
def test_a_mistake_is_reported_with_file_line_and_cause(old, new, message):
    with pytest.raises(UsageError, match=r"^mine\.yaml, line \d+: [^\n]+$") as caught:
        parse_battery(FILE.replace(old, new), "mine.yaml")
    assert message in str(caught.value)


def test_a_mistyped_placeholder_is_named():
    text = "tables: {t: [{a: 1}]}\n" + FILE.replace("result: fog", "select: t\n        where: {a: $cty}")
    with pytest.raises(UsageError, match=r"line 10: \$cty is not a parameter of this tool. Did you mean 'city'"):
        parse_battery(text, "mine.yaml")


def test_only_what_json_would_call_a_number_or_a_boolean_changes_type():
    values = "[2026-03-20, no, on, 007, 12:30, 1_000, 0x1F, .nan, '5', !!str 6, 5, 1.5, true, null]"
    (scenario,) = parse_battery(FILE.replace("result: fog", f"result: {values}"), "a").scenarios
    texts = ["2026-03-20", "no", "on", "007", "12:30", "1_000", "0x1F", ".nan", "5", "6"]
    assert scenario.behaviours["weather"].results[0]["result"] == [*texts, 5, 1.5, True, None]


def test_a_number_where_text_belongs_keeps_its_spelling():
    assert parse_battery(FILE.replace("Météo à Oslo?", "3.10"), "a").tasks[0].user == "3.10"


def test_neighbours_that_name_a_conversation_share_it():
    tasks = "tasks: [{name: a, user: x, conversation: c}, {name: b, user: x, conversation: c}, {name: d, user: x}"
    battery = parse_battery(tasks + "]", "mine.yaml")
    assert [(s.name, [t.name for t in s.tasks]) for s in battery.scenarios] == [("c", ["a", "b"]), ("d", ["d"])]
    with pytest.raises(UsageError, match="must follow one another"):
        parse_battery(tasks + ", {name: e, user: x, conversation: c}]", "mine.yaml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_opens_as_windows_saves_it(tmp_path, encoding):
    path = tmp_path / "mine.yaml"
    path.write_bytes(FILE.replace("\n", "  \r\n\r\n").encode(encoding))
    assert load_battery(str(path)) == parse_battery(FILE, "mine.yaml")


def test_a_mistyped_battery_gets_a_suggestion():
    with pytest.raises(UsageError, match=r"no battery or file named 'loopgate'\. Did you mean 'loop-gate'"):
        load_battery("loopgate")


def test_a_scenario_stored_by_a_newer_release_is_refused():
    with pytest.raises(UsageError, match="stored by a newer tapbench"):
        Scenario.from_json({"version": 2, "name": "a"})


def test_the_examples_in_the_manual_load():
    manual = (Path(__file__).parents[2] / "docs" / "scenario-format.md").read_text(encoding="utf-8")
    batteries = [parse_battery(text, "a") for text in re.findall(r"```yaml\n(.*?)```", manual, re.S)]
    assert [len(battery.tasks) for battery in batteries] == [1, 2]


@given(st.integers(0, len(FILE)), st.integers(0, 12), st.text("[]{}:,-&*!|>'\"#%?\n a1~", max_size=4))
def test_a_damaged_file_loads_or_gives_a_usage_error(start, length, inserted):
    try:
        assert parse_battery(FILE[:start] + inserted + FILE[start + length :], "mine.yaml").tasks
    except UsageError as error:
        assert str(error).startswith("mine.yaml")
