import json
import tomllib

import pytest
from ruamel.yaml import YAML

from tapbench.launch.connect import recipe
from tests.support.product import tapbench
from tests.support.stand_ins import listing
from tests.support.upstream import Upstream

YAML_TEXT = YAML(typ="safe").load


def printed(name, **options):
    return recipe(name, **{"client": None, "port": 9000, "model": None, "context": None} | options)


@pytest.mark.parametrize(
    ("name", "parse", "keys", "path"),
    [
        ("claude", json.loads, ["env", "ANTHROPIC_BASE_URL"], ""),
        ("codex", tomllib.loads, ["model_providers", "tap", "base_url"], "/v1"),
        ("opencode", json.loads, ["provider", "tap", "options", "baseURL"], "/v1"),
        ("qwen", json.loads, ["modelProviders", "openai", 0, "baseUrl"], "/v1"),
        ("pi", json.loads, ["providers", "tap", "baseUrl"], "/v1"),
        ("aider", YAML_TEXT, ["openai-api-base"], "/v1"),
        ("hermes", YAML_TEXT, ["model", "base_url"], "/v1"),
        ("openclaw", json.loads, ["models", "providers", "tap", "baseUrl"], "/v1"),
    ],
)
def test_the_settings_parse_and_hold_the_labelled_url(name, parse, keys, path):
    found = printed(name, model='a "model": é')
    value = parse(found.settings)
    for key in keys:
        value = value[key]
    assert value == found.base_url == f"http://127.0.0.1:9000/t/{name}{path}"


def test_an_upstream_is_asked_for_its_model_and_context_and_named_in_the_url(upstream):
    upstream.probes = listing("qwen")
    found = json.loads(tapbench("connect", "codex", "--upstream", f"big={upstream.url}", "--json").stdout)
    settings = tomllib.loads(found["settings"])
    assert (found["base_url"], settings["model"], settings["model_context_window"]) == (
        "http://127.0.0.1:8484/t/codex/u/big/v1",
        "qwen",
        8192,
    )


def test_an_upstream_that_cannot_be_asked_leaves_the_defaults_and_says_so():
    with Upstream() as gone:
        pass
    assert printed("claude", upstream="big").base_url == "http://127.0.0.1:9000/t/claude/u/big"
    assert printed("claude", upstream=gone.url).notes[:2] == (
        f"{gone.url} did not answer, so the model and the context here are not from the server.",
        "The context here must be the server's real one for one slot; set it with --context.",
    )
