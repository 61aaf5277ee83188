import json
import re

import pytest

from tapbench.proxy.playback_folders import renamed
from tapbench.proxy.playback_recording import Leniency
from tapbench.wire.parse import parse_reply
from tests.proxy.test_playback import CHAT, ask, playing, said
from tests.support.captures import capture
from tests.support.product import tapbench
from tests.support.upstream import Scripted, call, chat_reply

CODEX = {"User-Agent": "codex_exec/0.177.3"}


def codex(folder, date="2026-03-01", chunk="a1", output="beans"):
    context = f"<cwd>{folder}</cwd><current_date>{date}</current_date>"
    messages = [
        {"role": "user", "content": context},
        {"role": "assistant", "tool_calls": [call("exec_command", {"cmd": f"ls {folder}/seeds"}, "a")]},
        {"role": "tool", "tool_call_id": "a", "content": f"Chunk ID: {chunk}\nWall time: 0.1 seconds\n{output}"},
    ]
    return {"model": "m", "messages": messages}


def test_ignored_text_may_differ_and_an_exact_match_wins(db, database):
    for day in ("Monday", "Tuesday"):
        capture(db, ask(f"It is {day}."), chat_reply(day))
    with playing(database, leniency=Leniency([re.compile(r"\w+day")])) as client:
        asked = ["It is Tuesday.", "It is Friday.", "It is Friday.", "It was Friday."]
        assert [said(client.post(CHAT, json=ask(text))) for text in asked] == ["Tuesday", "Monday", "Tuesday", 404]
    assert "It is . → It was ." in client.told[-1]


def test_an_agents_own_patterns_apply_to_that_agent_alone_and_hide_no_real_change(db, database):
    capture(db, codex("/srv/old"), chat_reply("Done"))
    later = codex("/srv/new", "2027-01-01", "b2")
    with playing(database) as client:
        assert said(client.post(CHAT, json=later, headers=CODEX)) == "Done"
        assert said(client.post(CHAT, json=later)) == 404
        assert said(client.post(CHAT, json=codex("/srv/new", "2027-01-01", "b2", "peas"), headers=CODEX)) == 404
    assert client.told[-1].splitlines()[1:] == ["  messages.3.text: beans → peas"]


@pytest.mark.parametrize("folder", ["/srv/old/inner", 'C:\\Users\\Zoë "Z"'])
def test_a_call_names_the_new_folder_though_the_old_was_split_over_deltas(db, database, folder):
    deltas = [{"name": "read", "arguments": '{"path": "/sr'}, {"arguments": 'v/old/a", "other": "/srv/older"}'}]
    events = [{"choices": [{"delta": {"tool_calls": [{"index": 0, "function": each}]}}]} for each in deltas]
    capture(db, codex("/srv/old"), Scripted([f"data: {json.dumps(event)}\n\n".encode() for event in events]))
    with playing(database) as client:
        played = client.post(CHAT, json=codex(folder), headers=CODEX)
    [made] = parse_reply("chat", [played.content], status=200).calls
    assert json.loads(made.arguments) == {"path": f"{folder}/a", "other": "/srv/older"}


def test_only_a_whole_folder_is_renamed():
    assert renamed("/a/b. /a/b/c /a/b.bak /a/b-2 /x/a/b", {"/a/b": "/n"}) == "/n. /n/c /a/b.bak /a/b-2 /x/a/b"


@pytest.mark.parametrize(
    ("flags", "words"),
    [(["--playback", "--ignore", "("], "not a regular"), (["--ignore", "a"], "goes with --playback")],
)
def test_a_bad_ignore_is_wrong_usage(flags, words):
    assert words in tapbench("serve", *flags, status=2).stderr
