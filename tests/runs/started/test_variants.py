from pathlib import Path

import pytest

from tapbench.config import load_config
from tapbench.errors import UsageError
from tapbench.runs.started.comparison import VariantFigures, beats
from tapbench.runs.started.variants import only_variant, variants_of
from tapbench.runs.stats import rate

LOCAL = """start = ["server", "{port}", "-ctk", "{kv}", "-c", "{ctx}", '{"a": "{{b}}"}']
vary = { kv = ["f16", "q4_0"], ctx = [256, 512] }"""


def targets(settings, *names):
    Path("tapbench.toml").write_text(f"[targets.local]\n{settings}")
    return load_config().targets_for(names or ["local"])


def test_each_combination_is_a_contender_with_its_values_in_its_name():
    found = variants_of(targets(LOCAL))
    assert [each.name for each in found] == [
        "local[kv=f16,ctx=256]",
        "local[kv=f16,ctx=512]",
        "local[kv=q4_0,ctx=256]",
        "local[kv=q4_0,ctx=512]",
    ]
    assert found[1].start == ("server", "{port}", "-ctk", "f16", "-c", "512", '{"a": "{{b}}"}')


def test_the_flag_replaces_the_settings_values_and_leaves_other_targets_alone():
    found = variants_of(targets(LOCAL, "local", "b=http://b"), ["kv=q8_0", "ctx=1, 2"])
    assert [each.name for each in found] == ["local[kv=q8_0,ctx=1]", "local[kv=q8_0,ctx=2]", "b"]


def test_a_variant_can_be_named_as_a_target():
    assert only_variant(*targets(LOCAL, "local[kv=q8_0,ctx=256]")).start[3:6] == ("q8_0", "-c", "256")
    with pytest.raises(UsageError, match=r"has 4 variants. Name one, such as 'local\[kv=f16,ctx=256\]'"):
        only_variant(*targets(LOCAL))


def test_an_empty_value_leaves_its_argument_out():
    found = variants_of(targets('start = ["server", "{port}", "{flag}", ""]\nvary.flag = ["", "--mlock"]'))
    assert [each.start for each in found] == [("server", "{port}", ""), ("server", "{port}", "--mlock", "")]


def test_two_models_are_two_contenders_and_one_keeps_the_targets_name():
    served = targets('url = "http://a"')
    assert [(t.name, t.model) for t in variants_of(served, models=["A", "B", "A"])] == [
        ("local[model=A]", "A"),
        ("local[model=B]", "B"),
    ]
    assert [(t.name, t.model, t.variant) for t in variants_of(served, models=["A"])] == [("local", "A", None)]
    with pytest.raises(UsageError, match="takes one --model"):
        only_variant(*served, ["A", "B"])


@pytest.mark.parametrize(
    ("settings", "vary", "message"),
    [
        ('start = "server --port {port}"', [], "start must be a list of strings"),
        ('start = ["server"]', [], "start needs {port}"),
        ('start = ["s", "{port}"]\nurl = "http://a"', [], "and only one of them"),
        ('url = "http://a"\nenv.A = "b"', [], "env is for a program"),
        ('start = ["s", "{port}"]\nvary.kv = "f16"', [], "vary must be a table of lists"),
        ('start = ["s", "{port}"]\nvary.kv = []', [], "vary must be a table of lists"),
        ('start = ["s", "{port}"]\nvary.port = [1]', [], "vary cannot have port"),
        ('start = ["s", "{port}"]\nvary.kv = [1]', [], "varies kv, and has no {kv}"),
        ('start = ["s", "{port}", "{kv}"]', [], "has no value for {kv}"),
        (LOCAL, ["kw=1"], "--vary kw changes nothing"),
        (LOCAL, ["f16,q4_0"], "bad --vary"),
        (LOCAL, ["ctx=" + ",".join(map(str, range(33)))], "has 66 variants, and the limit is 64"),
    ],
)
def test_a_mistake_is_named(settings, vary, message):
    with pytest.raises(UsageError) as refusal:
        variants_of(targets(settings), vary)
    assert message in str(refusal.value)


def figures(passed=40, latency_ms=1000, memory=1000, compared=True):
    quality = rate([(1, 1)] * passed + [(0, 1)] * (50 - passed))
    return VariantFigures("v", quality, latency_ms, 1, memory, None, compared)


@pytest.mark.parametrize(
    ("one", "wins"),
    [
        (figures(), False),
        (figures(passed=44), False),
        (figures(passed=50), True),
        (figures(latency_ms=901), False),
        (figures(latency_ms=899), True),
        (figures(memory=899), True),
        (figures(memory=None), False),
        (figures(passed=39, latency_ms=100), False),
        (figures(passed=50, memory=1200), False),
        (figures(latency_ms=100, compared=False), False),
    ],
)
def test_a_variant_wins_only_if_it_is_clearly_better_in_one_way_and_worse_in_none(one, wins):
    assert beats(one, figures()) is wins
