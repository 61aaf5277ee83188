import asyncio
import json
import sys
from pathlib import Path

import pytest

from tapbench.config import Target
from tapbench.diagnose.advice import Flag
from tapbench.diagnose.judge import Diagnosis
from tapbench.diagnose.observation import Observation
from tapbench.diagnose.remedies import CallParser, MoreContext, OtherTemplate
from tapbench.servers import server_named
from tapbench.verify import report as verify_report
from tapbench.verify.changes import FlagChange, RequestEdit, changed_target, combined, offered_by
from tapbench.verify.cures import Worked, worked_lines
from tapbench.verify.search import CureSearch, Tried
from tests.support.flagged_server import FlaggedLlama
from tests.support.product import Proxy, rows, tapbench
from tests.support.upstream import chat_reply, json_reply, tool

PROGRAM = [sys.executable, "-m", "tests.support.flagged_server", "--port", "{port}"]
LONG = "Look at this. " * 100


def record(database, *questions):
    """Record traffic on a server that has both a small context and no parser."""
    with FlaggedLlama(context=256, skips_parsing=True) as server, Proxy(database, f"local={server.url}") as proxy:
        for question in questions:
            proxy.chat(question, tools=[tool("look", city="string")])


def try_fixes(database, flags, *more):
    settings = f"[targets.local]\nstart = {json.dumps([*PROGRAM, *flags])}\ncwd = '{Path(__file__).parents[2]}'"
    Path("tapbench.toml").write_text(settings)
    done = tapbench("verify", "--try-fixes", "--to", "local", *more, "--db", database, status=1)
    assert Path("tapbench.toml").read_text() == settings
    return done


def test_a_cure_that_uncovers_the_next_fault_goes_on_and_each_fault_gets_only_what_it_needs(database):
    record(database, LONG, "Look.")
    done = try_fixes(database, ["-c", "256", "--skip-chat-parsing", "--chat-template", "fine"], "--json")
    report = json.loads(done.stdout)
    found = {each["code"]: (each["result"], each["worked"]["start"][5:]) for each in report["faults"]}
    assert found == {
        "context-overflow": ("still-there", ["--chat-template", "fine", "-c", "1024"]),
        "unparsed-tool-call": ("still-there", ["-c", "256", "--chat-template", "fine"]),
    }
    assert report["worked_for_all"]["start"] == [*PROGRAM, "--chat-template", "fine", "-c", "1024"]
    assert "try 1 of at most 12: set -c 1024" in done.stderr
    assert "Cured, and that uncovers unparsed-tool-call." in done.stderr
    assert rows(database, "select distinct state from faults") == [("open",)]
    page = tapbench("report", "--run", 1, "--db", database).stdout
    assert page.startswith("Of 2 faults, 2 are still there.\nA cure for fault ")
    assert page.endswith(f"on your own server, and then run: tapbench verify --db {database}\n")
    assert done.stderr.endswith("A cure was found. Until you apply it the fault stays open, so the exit status is 1.\n")
    assert '"--port", "{port}", "--chat-template", "fine", "-c", "1024"]\n' in page
    assert '--port "$PORT" --chat-template fine -c 1024\n' in page


def test_it_says_when_nothing_worked_and_when_it_ran_out_of_tries(database):
    record(database, LONG)
    done = try_fixes(database, ["-c", "256", "--most", "256"])
    assert "out of memory" in done.stderr
    assert done.stderr.endswith("Error: 1 fault is still there.\n")
    assert "Nothing worked: no remedy cured it, in " in done.stdout
    done = try_fixes(database, ["-c", "256", "--skip-chat-parsing"], "--max-tries", 1)
    assert "(found in 1 try; --max-tries 1 was reached, so a smaller or a better one may exist)" in done.stdout
    assert "It uncovers unparsed-tool-call, which nothing cured." in done.stdout


def test_a_cure_is_not_said_to_uncover_the_very_fault_that_it_cured():
    worked = Worked(None, [], {}, [], ["tools-dropped", "prompt-bloat"])
    assert list(worked_lines(worked, "tools-dropped")) == [
        "  It uncovers prompt-bloat, tools-dropped with another cause, which nothing cured."
    ]


def edits_that_worked(db, database, upstream, answer, *requests):
    upstream.answer = answer
    with Proxy(database, upstream.url) as proxy:
        for request in requests:
            proxy.chat(**request)
    [fault] = json.loads(tapbench("verify", "--try-fixes", "--json", "--db", database, status=1).stdout)["faults"]
    assert (fault["worked"]["start"], rows(database, "select state from faults")) == (None, [("open",)])
    return fault["worked"]["edits"]


def test_a_rewrite_of_the_history_is_made_for_each_request_from_its_own_messages(db, database, upstream):
    def answer(seen):
        refusal = json_reply({"error": {"message": "Unexpected message role: developer"}}, 400)
        return refusal if seen.json["messages"][0]["role"] == "developer" else chat_reply("Fine.")

    requests = [
        {"messages": [{"role": "developer", "content": name}, {"role": "user", "content": "Hi"}]} for name in "abc"
    ]
    [edit] = edits_that_worked(db, database, upstream, answer, *requests)
    assert edit["remedy"] == "send-as-system"
    firsts = [seen.json["messages"][0] for seen in upstream.seen]
    assert sorted(first["content"] for first in firsts if first["role"] == "system") == ["a", "b", "c"]


def test_the_tool_that_the_server_refuses_is_dropped_and_named(db, database, upstream):
    def answer(seen):
        refusal = json_reply({"error": {"message": "Invalid schema for function 'odd': bad"}}, 400)
        return refusal if b'"odd"' in seen.body else chat_reply("Fine.")

    [edit] = edits_that_worked(db, database, upstream, answer, {"messages": "Hi", "tools": [tool("odd"), tool("ok")]})
    assert (edit["remedy"], edit["words"]) == ("drop-tool", "Turn the tool odd off.")
    assert upstream.seen[-1].json["tools"] == [tool("ok")]
    *_, next_step = verify_report.blocks(verify_report.build(db, 1))
    assert next_step.startswith("Next, make the change to the request in your agent, run it again")


def test_for_a_server_that_it_does_not_start_it_says_what_it_would_need(db, database):
    with FlaggedLlama(context=256) as server:
        with Proxy(database, server.url) as proxy:
            proxy.chat(LONG)
        said = tapbench("verify", "--try-fixes", "--db", database, status=1).stdout
    assert "Nothing was tried: tapbench cannot apply this fix here, so apply it yourself." in said
    assert f"give a target a `start` and run: tapbench verify 1 --try-fixes --to NAME --db {database}" in said


def flag(name, value=None, **options):
    return FlagChange(Flag((name,), value, **options), "llama-server")


def test_two_changes_to_the_command_line_are_preferred_to_one_edit():
    edit, first, second = RequestEdit(OtherTemplate(), "", None), flag("-a"), flag("-b")

    async def attempt(changes):
        return Tried(edit in changes or {first, second} <= {*changes}, offers=[(*changes, edit), (first, second)])

    search = CureSearch(attempt)
    asyncio.run(search.run(Tried(False, offers=[(edit,), (first,)])))
    assert search.best == (first, second)


@pytest.mark.parametrize(
    ("remedy", "offered"),
    [
        (CallParser("hermes"), "set --tool-call-parser hermes"),
        (CallParser("--allowed-local-media-path=/"), None),
        (CallParser("unlisted"), None),
        (MoreContext(300), "set --max-model-len 512"),
        (MoreContext(10**12), None),
    ],
)
def test_only_a_checked_number_or_a_listed_name_reaches_a_command(remedy, offered):
    seen = Observation(None, server=server_named("vllm"))
    offers = list(offered_by(Diagnosis(None, ((remedy, seen.server.advise(remedy, seen)),)), seen))
    assert (str(offers[-1][-1]) if offers else None) == offered


@pytest.mark.parametrize(
    ("start", "changed"),
    [
        ("taskset -c 0 /bin/llama-server -c 256", "taskset -c 0 /bin/llama-server -c 512"),
        ("sh -c SCRIPT", "sh -c SCRIPT -c 512"),
        ("run -c 256 --alias llama-server -t 1", "run --alias llama-server -t 1 -c 512"),
    ],
)
def test_a_wrappers_own_option_is_left_alone(start, changed):
    assert changed_target(Target("t", start=tuple(start.split())), (flag("-c", "512"),)).start == tuple(changed.split())


def test_changes_that_make_no_difference_are_left_out_and_the_larger_size_is_kept():
    added = (flag("-c", "1024"), flag("--absent", remove=True), flag("--there"), flag("-c", "512"))
    assert combined((), added, Target("t", start=("s", "--there", "-c", "256"))) == (flag("-c", "1024"),)
