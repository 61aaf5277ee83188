"""Each cause of a cache miss, from stored turns."""

import json
from dataclasses import replace

import pytest

from tapbench.store import cache_misses, exchanges
from tapbench.wire.dialects import DIALECTS
from tests.support.captures import capture
from tests.support.dialects import assistant, request_body, result, system, user
from tests.support.judging import CLOCK, SEARCH
from tests.support.product import rows
from tests.support.turns import FIRST, LOOKUP, SECOND, timings, title_call, turn
from tests.support.upstream import json_reply

in_each_api = pytest.mark.parametrize("dialect", DIALECTS)
TRIMMED = (*FIRST[:3], result(LOOKUP, "[trimmed]"), assistant("By ferry."), user("And Bergen? " * 600))


def found(db):
    assert [tuple(row) for row in db.execute("select parse_error from exchanges where parse_error is not null")] == []
    sql = "select code, cause from findings where code in ('cache-miss', 'cache-bust', 'model-reloaded') order by id"
    return [tuple(row) for row in db.execute(sql)]


@in_each_api
@pytest.mark.parametrize(
    ("messages", "options", "cause", "shown", "finding"),
    [
        ((system("It is 09:15. Plan trips."), *SECOND[1:]), {}, "system-changed", "09:15", "system prompt"),
        (SECOND, {"tools": (CLOCK, SEARCH)}, "tools-changed", "is now get_time, search", "tools"),
        (TRIMMED, {}, "history-changed", "message 4 of 4, a tool's result, differs at character 0", "history"),
        (SECOND, {"settings": {"cache_salt": "b"}}, "settings-changed", "cache_salt was not set", "settings"),
    ],
)
def test_a_change_by_the_client_is_shown_and_busts_the_cache(db, dialect, messages, options, cause, shown, finding):
    sent = {"dialect": dialect, "headers": [("x-claude-code-session-id", "s")]}
    turn(db, FIRST, **sent)
    miss = cache_misses.of_exchange(db, turn(db, messages, 3020, 200, **sent, **options))
    assert (miss.cause, miss.lost_tokens, miss.inferred) == (cause, 2800, False)
    assert shown in miss.evidence
    assert found(db) == [("cache-bust", finding)]


@in_each_api
def test_a_request_in_between_is_named_as_the_one_that_took_the_slot(db, dialect):
    turn(db, FIRST, dialect=dialect)
    title_call(db)
    title_call(db, "Elsewhere.", upstream="other", upstream_url="http://127.0.0.1:10")
    miss = cache_misses.of_exchange(db, turn(db, SECOND, 3020, 3, dialect=dialect))
    assert (miss.cause, miss.evicted_by, miss.inferred) == ("evicted", 2, True)
    assert miss.evidence.startswith("In between came exchange 2, ") and "as did" not in miss.evidence
    assert found(db) == [("cache-miss", "evicted")]


@in_each_api
@pytest.mark.parametrize(("cached", "lost"), [(2996, None), (2901, None), (None, None), (2900, 100), (1001, 1999)])
def test_a_kept_cache_a_small_loss_and_a_server_without_figures_raise_nothing(db, dialect, cached, lost):
    turn(db, FIRST, dialect=dialect)
    title_call(db)
    miss = cache_misses.of_exchange(db, turn(db, SECOND, 3020, cached, dialect=dialect))
    assert (miss and miss.lost_tokens, found(db)) == (lost, [])


def test_the_loss_is_priced_at_the_requests_own_speed_beside_its_wait_and_gap(db):
    turn(db, FIRST, latency_ms=1500)
    second = turn(db, SECOND, 4000, 1000, reply=timings(6000), latency_ms=6530)
    assert cache_misses.of_exchange(db, second).lost_ms == 4000
    assert (exchanges.get(db, second).wait_ms, exchanges.get(db, second).gap_ms) == (500, 58_500)
    assert (exchanges.get(db, 1).wait_ms, exchanges.get(db, 1).gap_ms) == (None, None)


@pytest.mark.parametrize(("between", "cause"), [(True, "evicted"), (False, "history-changed")])
def test_a_change_at_the_very_end_does_not_by_itself_explain_losing_everything(db, between, cause):
    turn(db, FIRST)
    if between:
        title_call(db)
    edited = (*FIRST[:3], result(LOOKUP, FIRST[3].text + "Done."), *SECOND[4:])
    miss = cache_misses.of_exchange(db, turn(db, edited, 3020, 3, reply=timings(900)))
    assert (miss.cause, miss.inferred, "--swa-full" in miss.fix) == (cause, True, not between)


def test_a_summary_is_a_cost_and_no_fault(db):
    def marked(kind):
        return {"headers": [("x-claude-code-session-id", "s"), ("x-claude-code-request-class", kind)]}

    turn(db, FIRST, dialect="messages", **marked("main"))
    turn(db, (*SECOND[:5], user("Summarise our work.")), 3020, 3000, dialect="messages", **marked("compaction"))
    last = turn(db, (FIRST[0], user("Summary: By ferry.")), 2500, 200, dialect="messages", **marked("main"))
    assert (cache_misses.of_exchange(db, last).cause, found(db)) == ("compacted", [])


def test_a_request_that_turns_the_cache_off_is_told_so(db):
    turn(db, FIRST)
    miss = cache_misses.of_exchange(db, turn(db, SECOND, 3020, settings={"cache_prompt": False}, reply=timings(900)))
    assert (miss.cause, miss.inferred) == ("cache-off", False)
    assert miss.evidence.startswith("The request has cache_prompt false.")


def test_a_server_that_never_counts_a_cached_token_seems_to_have_its_cache_off(db, database):
    for messages in (FIRST, SECOND, (*SECOND, assistant("By ferry."), user("And Molde?"))):
        turn(db, messages)
    assert rows(database, "select cause, inferred from cache_misses") == [("unexplained", 1), ("cache-off", 1)]
    assert "What is left: a template that renders" in cache_misses.of_exchange(db, 2).evidence


def test_without_a_rendering_dropped_reasoning_points_to_the_template(db):
    thought = (*FIRST[:2], replace(FIRST[2], reasoning="I should look."), FIRST[3])
    body = {"messages": [{"role": m.role, "content": m.text, "reasoning_content": m.reasoning} for m in thought]}
    turn(db, thought, settings=body)
    more = [{"role": "assistant", "content": "By ferry."}, {"role": "user", "content": "And Bergen?"}]
    miss = cache_misses.of_exchange(db, turn(db, SECOND, 2990, 40, settings={"messages": body["messages"] + more}))
    assert (miss.cause, miss.inferred, "preserve_thinking" in miss.fix) == ("template", True, True)
    assert "What is left: a request that did not come through tapbench" in miss.evidence


def test_another_server_had_nothing_to_lose_and_another_model_is_a_setting(db, database):
    turn(db, FIRST)
    turn(db, SECOND, upstream="other", upstream_url="http://127.0.0.1:10")
    third = (*SECOND, assistant("By ferry."), user("And Molde?"))
    large = {"model": "large"}
    turn(db, third, settings=large, reply=large, upstream="other", upstream_url="http://127.0.0.1:10")
    assert (rows(database, "select exchange_id, cause from cache_misses"), found(db)) == ([(3, "settings-changed")], [])


def test_a_retry_is_compared_with_the_last_request_that_the_server_read(db):
    turn(db, FIRST)
    turn(db, SECOND, None, None, reply={"error": {"message": "busy"}})
    capture(db, b"", json_reply({}), method="GET", path="/v1/models")
    miss = cache_misses.of_exchange(db, turn(db, SECOND, 3020, 3))
    assert (miss.cause, miss.lost_tokens) == ("unexplained", 2997)
    assert "had read for exchange 1" in miss.evidence


@pytest.mark.parametrize(
    ("line", "named"), [("x-anthropic-billing-header: cch=", True), ("You are Claude Code. ", False)]
)
def test_claude_codes_switch_is_advised_only_while_its_line_is_sent(db, line, named):
    turn(db, (system(f"{line}1"), *FIRST[1:]), dialect="messages")
    second = turn(db, (system(f"{line}2"), *SECOND[1:]), dialect="messages")
    assert ("CLAUDE_CODE_ATTRIBUTION_HEADER=0" in cache_misses.of_exchange(db, second).fix) == named


@pytest.mark.parametrize(("kind", "is_miss"), [("web_search_call", False), ("reasoning", True)])
@pytest.mark.parametrize("where", ["reply", "history"])
def test_counts_that_add_up_the_steps_of_a_servers_own_tool_show_no_miss(db, where, kind, is_miss):
    sent = {"dialect": "responses", "headers": [("x-claude-code-session-id", "s")]}
    items = json.loads(request_body("responses", SECOND))["input"]
    turn(db, FIRST, **sent)
    if where == "reply":
        second = turn(db, SECOND, 3020, 0, reply={"output": [{"type": kind}]}, **sent)
    else:
        second = turn(db, SECOND, 3020, 0, settings={"input": [*items[:-2], {"type": kind}, *items[-2:]]}, **sent)
    assert (cache_misses.of_exchange(db, second) is not None) == is_miss


def test_a_hosted_cache_that_the_previous_request_did_not_ask_for_was_off(db):
    sent = {"dialect": "messages", "upstream_url": "https://api.anthropic.com"}
    turn(db, FIRST, **sent)
    miss = cache_misses.of_exchange(db, turn(db, SECOND, 3020, 0, settings={"cache_control": {}}, **sent))
    assert (miss.cause, miss.evidence[:34]) == ("cache-off", "The previous request marks nothing")
