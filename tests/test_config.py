from pathlib import Path

import pytest

from tapbench.config import Config, Target, TelegramSettings, load_config
from tapbench.errors import UsageError

WHOLE = """
contenders = ["café", "agent"]

[targets."café"]
url = "http://127.0.0.1:8080/v1"
usd_per_hour = 0.12

[targets.agent]
command = ["agent", "{prompt}"]
client = "agent-bench"

[rubric]
"Qualité du code" = 3
speed = 1

[telegram]
allowed_chats = [42, -1001]
"""


def loaded(text, encoding="utf-8"):
    Path("tapbench.toml").write_bytes(text.encode(encoding))
    return load_config()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_the_file_is_read_as_people_save_it(encoding, ending):
    assert loaded(WHOLE.replace("\n", ending), encoding) == Config(
        Path("tapbench.toml"),
        {
            "café": Target("café", "http://127.0.0.1:8080/v1", usd_per_hour=0.12),
            "agent": Target("agent", command=("agent", "{prompt}"), client="agent-bench"),
        },
        ("café", "agent"),
        rubric={"qualité_du_code": 3, "speed": 1},
        telegram=TelegramSettings((42, -1001)),
    )


def test_without_a_file_the_rubric_is_the_default_one():
    assert load_config().rubric == {
        "tool_accuracy": 25,
        "response_quality": 25,
        "error_handling": 15,
        "autonomy": 15,
        "speed": 10,
        "ux": 10,
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("contender = []", "unknown key 'contender'. Did you mean 'contenders'?"),
        ("[targets.a]\nulr = 'x'", "unknown key 'targets.a.ulr'. Did you mean 'url'?"),
        ("[telegram]\nallowed_chat = [1]", "unknown key 'telegram.allowed_chat'. Did you mean 'allowed_chats'?"),
        ("[targets.a]\ncontenders = ['a']", "Move contenders above the first [table]."),
        ("[telegram]\nallowed_chats = ['1']", "telegram.allowed_chats must be a list of whole numbers."),
        ("[telegram]\nurl = 'api.example'", "telegram.url: bad URL"),
        ("[rubric]\nspeed = 0", "rubric.speed must be a number above zero."),
        ("[rubric]\nmark = 1", "a name other than 'overall' and 'mark'"),
        ("[targets.a]\nmodel = 'm'", "targets.a needs a url or a command"),
        ("[targets.a]\ncommand = 'a b'", "targets.a.command must be a list of strings."),
        ("contenders = ['b']", "contenders names 'b', which is not a target."),
        ("\nmute =\xa0[]", "(at line 2, column 7). That line has a no-break"),
        ("mute = [“a”]", "That line has curly quotes"),
        ('[targets.a]\ncommand = ["C:\\Users\\a.exe"]', "That line has a Windows path"),
        ("\n\nmute = [", "tapbench.toml: Invalid value"),
    ],
)
def test_a_mistake_is_named(text, message):
    with pytest.raises(UsageError) as caught:
        loaded(text)
    assert message in str(caught.value)


@pytest.mark.parametrize("key", ["token", "token_env"])
def test_a_token_pasted_into_the_file_is_refused_and_not_repeated(key):
    with pytest.raises(UsageError, match="token_env") as caught:
        loaded(f"[telegram]\n{key} = '123:secret'")
    assert "secret" not in str(caught.value)


def test_to_takes_a_name_a_url_or_both():
    config = loaded(WHOLE)
    found = config.targets_for(["agent", "http://127.0.0.1:1/v1", "b=http://127.0.0.1:2"])
    assert [target.name for target in found] == ["agent", "127.0.0.1:1", "b"]
    with pytest.raises(UsageError, match="Did you mean 'agent'"):
        config.target("agnet")


@pytest.mark.parametrize(
    ("url", "key"), [("https://gpu.test:8081", "KEY"), ("http://gpu.test:8080", None), ("https://other.test", None)]
)
def test_a_configured_name_with_another_url_keeps_its_settings_and_its_key_stays_with_its_host(url, key):
    config = loaded("[targets.qwen]\nurl = 'https://gpu.test:8080'\nmodel = 'q'\napi_key_env = 'KEY'")
    assert config.target(f"qwen={url}") == Target("qwen", url, "q", key)
