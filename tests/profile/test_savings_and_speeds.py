import json
from dataclasses import replace

import pytest

from tapbench.diagnose.cache_miss import CacheMiss
from tapbench.diagnose.proof import Proof
from tapbench.profile.figures import Activity, profile_of
from tapbench.profile.reading import read_activity
from tapbench.profile.report import answer, profile_page
from tapbench.profile.speeds import DraftUse, SpeedAtDepth, TokenRate
from tapbench.profile.tool_use import ToolUse
from tapbench.servers.base import Snapshot
from tapbench.store import snapshots
from tapbench.store.selection import Selection
from tapbench.store.snapshots import Probed
from tapbench.store.timings import SizedCall, TimedRequest
from tapbench.wire.model import Tool
from tests.support.captures import capture
from tests.support.upstream import tool


def turn(id, prompt_tokens, cached_tokens, **fields):
    """A request each 100 s, to a server that reads a token in 1 ms and writes 50 tokens in 1 s."""
    reading = prompt_tokens - cached_tokens
    timed = TimedRequest(id, id * 100_000, reading + 1000, 1, 1, previous_id=id - 1 or None, model="m")
    counts = {"prompt_tokens": prompt_tokens, "cached_tokens": cached_tokens, "completion_tokens": 50}
    return timed._replace(**counts | {"prompt_ms": reading, "generation_ms": 1000} | fields)


def savings(*requests, **more):
    return [(s.kind, s.ms, s.tokens, s.exchange_id) for s in profile_of(Activity(requests, **more)).savings]


def test_misses_with_one_fix_are_one_saving_and_a_compaction_is_none():
    misses = {
        2: CacheMiss("system-changed", "A clock.", "Move it.", 900, 900),
        3: CacheMiss("system-changed", "A clock.", "Move it.", 1500, 1500),
        4: CacheMiss("compacted", "A summary.", "", 3000, 3000),
        5: CacheMiss("evicted", "A title.", "More slots.", 2600, 2600),
    }
    assert savings(*(turn(at, 4000, 0) for at in range(1, 6)), misses=misses) == [
        ("cache-miss", 2600, 2600, 5),
        ("cache-miss", 2400, 2400, 3),
    ]


def test_the_saving_of_an_inferred_cause_is_only_an_upper_bound():
    misses = {1: CacheMiss("unexplained", "Nothing shows why.", "Read the log.", 3000, 3000, inferred=True)}
    assert answer(profile_of(Activity([turn(1, 4000, 0)], misses))).endswith("would save up to ~3.0 s.")


def test_tools_that_are_never_called_cost_only_where_they_were_not_cached():
    tools = [Tool("read", chars=400), Tool("deploy", chars=4000), Tool("later", chars=9000, deferred=True)]
    tools.append(Tool("web_search", chars=400, kind="web_search"))
    requests = [turn(at, 2000, cached, tool_list_id=1) for at, cached in ((1, 0), (2, 1900), (3, 0))]
    found = savings(*requests, tool_lists={1: tools}, calls={1: [SizedCall("read", 40)]})
    assert found == [("unused-tools", 2000, 2000, 1)]


def test_tools_that_never_reached_the_prompt_cost_nothing():
    assert savings(turn(1, 300, 0, tool_list_id=1), tool_lists={1: [Tool("deploy", chars=4000)]}) == []


def test_tools_that_the_server_was_shown_to_drop_cost_nothing_even_in_a_long_prompt(db):
    tools = [tool(name) | {"function": {"name": name, "description": "word " * 800}} for name in ("kept", "dropped")]
    exchange_id = capture(db, {"messages": [{"role": "user", "content": "Hi"}], "tools": tools})
    snapshots.save(db, exchange_id, Probed(Snapshot(), proof=Proof(dropped=("tool 1.0",))))
    activity = read_activity(db, Selection())
    request = turn(exchange_id, 5000, 0, tool_list_id=activity.requests[0].tool_list_id)
    [saving] = profile_of(replace(activity, requests=[request])).savings
    assert saving.problem.startswith("1 tool was sent and never called here: kept. ")


def test_a_part_that_may_lie_in_time_that_is_not_split_is_not_shown_as_zero():
    request = TimedRequest(1, 0, 9000, stream=True, ttft_ms=8000, completion_tokens=10)
    times = {label: time for label, time, *_ in profile_page(profile_of(Activity([request])))[1].rows}
    assert (times["reading new prompt"], times["answering"], times["side calls"]) == ("not known", "1.0 s", "0 ms")


def test_a_large_result_is_priced_by_what_it_has_beyond_the_limit():
    calls = {1: [SizedCall("read", 20_000), SizedCall("list", 400)]}
    assert savings(turn(1, 100, 0), turn(2, 5300, 150), calls=calls) == [("large-results", 4000, 4000, 2)]


@pytest.mark.parametrize(("url", "kind"), [("", "side-calls"), ("http://elsewhere", "waiting")])
def test_a_wait_is_blamed_on_a_side_call_only_if_it_was_on_the_same_server(url, kind):
    side = TimedRequest(9, 99_900, 4600, 2, 1, "side", upstream_url=url)
    assert savings(side, turn(1, 100, 0, latency_ms=5600)) == [(kind, 4500, None, 1)]


def test_speed_is_given_for_each_depth_and_marked_where_the_proxy_timed_it():
    untimed = {"prompt_ms": None, "generation_ms": None, "ttft_ms": 2000, "latency_ms": 7000}
    profile = profile_of(Activity([turn(1, 600, 0), turn(2, 1023, 600), turn(3, 9000, 8000, **untimed)]))
    assert profile.speeds == [
        SpeedAtDepth("m", 0, 1024, 2, TokenRate(1000, False), TokenRate(50, False)),
        SpeedAtDepth("m", 8192, 16_384, 1, TokenRate(500, True), TokenRate(10, True)),
    ]
    assert (profile.cache.prompt_tokens, profile.cache.cached_tokens, profile.cache.hit_rate) == (10_623, 8600, 0.8096)


@pytest.mark.parametrize(
    "figures",
    [
        {"draft_n": 40, "draft_n_accepted": 30},
        {"metrics": {"speculative_decoding": {"num_draft_tokens": 40, "num_accepted_draft_tokens": 30}}},
        {"sglext": {"spec_tokens_details": [{"spec_num_proposed_drafts": 40, "spec_num_correct_drafts": 30}]}},
        {"stats": {"total_draft_tokens_count": 40, "accepted_draft_tokens_count": 30}},
    ],
)
def test_draft_acceptance_is_read_in_each_servers_words(figures):
    assert profile_of(Activity([turn(1, 9, 0, draft_timings=json.dumps(figures))])).draft == DraftUse(40, 30, 0.75)


def test_calls_made_together_share_their_time_and_an_unanswered_one_has_none():
    calls = {1: [SizedCall("read", 400), SizedCall("list", 40)], 2: [SizedCall("stop")]}
    assert profile_of(Activity([turn(1, 1000, 0), turn(2, 1200, 0)], calls=calls)).tools == [
        ToolUse("list", 1, 49_000, True, 10),
        ToolUse("read", 1, 49_000, True, 100),
        ToolUse("stop", 1, None, False, None),
    ]


def test_unused_tools_of_lists_that_differ_are_given_as_an_upper_bound():
    lists = {1: [Tool("deploy", chars=4000)], 2: [Tool("deploy", chars=4000), Tool("mail", chars=4000)]}
    requests = [turn(at, 5000, 0, tool_list_id=at) for at in (1, 2)]
    [saving] = profile_of(Activity(requests, tool_lists=lists)).savings
    assert saving.problem.endswith("That is up to ~2,000 tokens, read 2 times.")
