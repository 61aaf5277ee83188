import json

import pytest

from tapbench.assess import findings_of
from tapbench.diagnose.observation import EarlierExchange, Observation, Prefix, ServerFacts
from tapbench.wire.parse import parse_reply, parse_request
from tests.support.dialects import Answer, assistant, call, reply_chunks, request_body, result, system, user
from tests.support.judging import ASKED, CLOCK, FINE, SEARCH, TOOLS, WEATHER, Conversation, Refusal, tool

PROSE = "The ferry leaves the north pier at nine and is back by noon. "
TOO_LONG = Refusal(400, "request (3100 tokens) exceeds the available context size (2048 tokens), try increasing it")
NEXT = (assistant("Sunny."), user("And in Bergen?"))


@pytest.mark.parametrize(
    ("message", "fix"),
    [
        (TOO_LONG.message, "-c 4096 or more"),
        ("This model's maximum context length is 2048 tokens. However, your request has 3100 input tokens.", "4096"),
        (
            "Trying to keep the first 3100 tokens. The model is loaded with context length of only 2048 tokens",
            "LM Studio",
        ),
        (
            "This model's maximum context length is 2048 tokens. Your prompt contains 3100 input tokens",
            "a context of 4096 tokens or more",
        ),
        ("Input length (3100) exceeds model's maximum context length (2048).", "a context of 4096 tokens or more"),
        ("prompt is too long: 3100 tokens > 2048 maximum", "Send less"),
        ("The decoder prompt (length 3100) is longer than the maximum model length of 2048.", "--max-model-len"),
    ],
)
def test_each_servers_overflow_is_read_with_its_figures(with_choice, message, fix):
    finding = with_choice.only(Refusal(400, message))
    assert finding.code == "context-overflow"
    assert "takes 3,100 tokens, and the context holds 2,048" in finding.evidence
    assert fix in finding.fix


@pytest.mark.parametrize(
    "refusal", [Refusal(500, "context canceled"), Refusal(429, "Your prompt is too long for this minute's quota")]
)
def test_other_errors_with_such_words_are_no_overflow(talk, refusal):
    assert talk.codes(refusal) == ["upstream-error"]


def test_an_overflow_in_mid_stream_explains_the_cut(streamed):
    assert streamed.codes(Answer("So far", error="Context size has been exceeded.")) == ["context-overflow"]


def test_the_context_can_fill_while_generating(talk):
    answer = Answer(reasoning="Hmm", stop="length", prompt_tokens=900, completion_tokens=100)
    assert talk.codes(answer, ASKED, (), facts=ServerFacts(context=1000)) == ["context-overflow"]
    assert talk.codes(answer, ASKED, (), facts=ServerFacts(context=8000)) == ["budget-exhausted"]


def test_a_clamped_context_is_not_fixed_by_a_larger_flag(chat):
    assert "trained on 2,048" in chat.only(TOO_LONG, facts=ServerFacts(context=2048, training_context=2048)).fix


@pytest.mark.parametrize("count", [2051, 3000])
def test_a_count_far_below_the_text_shows_a_cut_prompt(talk, count):
    finding = talk.only(Answer("Eh?", prompt_tokens=count), [user(PROSE * 500)])
    assert (finding.code, finding.inferred) == ("prompt-truncated", True)
    assert f"{count:,} prompt tokens" in finding.evidence


def test_a_cut_that_takes_the_tools_is_truncation(talk):
    tools = [WEATHER | {"name": f"weather_{number}"} for number in range(100)]
    assert talk.codes(Answer("Eh?", prompt_tokens=2048), ASKED, tools) == ["prompt-truncated"]


@pytest.mark.parametrize(
    ("text", "count"), [(PROSE * 500, 7100), ("=" * 40_000, 900), ("a" + " " * 40_000, 600), ("天气很好" * 2000, 4096)]
)
def test_text_that_takes_few_tokens_was_not_cut(talk, text, count):
    assert talk.codes(Answer("Yes.", prompt_tokens=count), [user(text)]) == []


def test_old_thinking_that_the_template_drops_is_no_cut(talk):
    history = [*ASKED, assistant(f"<think>{PROSE * 300}</think>Sunny."), user("Sure?")]
    assert talk.codes(Answer("Yes.", prompt_tokens=260), history) == []


def test_a_fixed_part_over_half_the_context_is_bloat(talk):
    messages = [system(PROSE * 150), user("Hi")]
    finding = talk.only(Answer("Hello.", prompt_tokens=2400), messages, facts=ServerFacts(context=4096))
    assert (finding.code, finding.inferred) == ("prompt-bloat", True)
    assert "58% of the context of 4,096" in finding.evidence


def test_a_long_history_is_not_bloat(talk):
    assert talk.codes(Answer("Hello.", prompt_tokens=2400), [user(PROSE * 150)], facts=ServerFacts(context=4096)) == []


def test_real_counts_prove_bloat(chat):
    facts = ServerFacts(context=1000, tokens_with_tools=620, tokens_without_tools=20, system_tokens=5)
    finding = chat.only(facts=facts)
    assert not finding.inferred
    assert "take 605 tokens" in finding.evidence


def test_compacting_cannot_help_when_the_fixed_part_does_not_fit(talk):
    prompt = system(PROSE * 190)
    talk.findings(TOO_LONG, [prompt, user("Oslo?"), *NEXT])
    assert talk.codes(TOO_LONG, [prompt, user("Bergen?")]) == ["context-overflow", "overflow-spiral"]


def test_shortening_messages_in_place_is_compaction_too(chat):
    prompt = system(PROSE * 190)
    chat.findings(TOO_LONG, [prompt, user(PROSE * 5)])
    assert "overflow-spiral" in chat.codes(TOO_LONG, [prompt, user(PROSE)])


def test_a_plain_retry_is_no_spiral(talk):
    messages = [system(PROSE * 190), user("Oslo?")]
    talk.findings(TOO_LONG, messages)
    assert talk.codes(TOO_LONG, messages) == ["context-overflow", "prompt-bloat"]


def test_compaction_that_can_help_is_no_spiral(talk):
    talk.findings(TOO_LONG, [*ASKED, assistant("Sunny."), user(PROSE * 300)])
    assert talk.codes(TOO_LONG, [ASKED[0], user(PROSE * 190)]) == ["context-overflow"]


def test_a_clock_in_the_system_prompt_busts_the_cache(talk):
    talk.findings(FINE, [system("Time: 09:41. You plan trips."), user("Oslo?")])
    finding = talk.only(FINE, [system("Time: 09:43. You plan trips."), user("Oslo?"), *NEXT])
    assert (finding.code, finding.cause) == ("cache-bust", "system prompt")
    assert "from “Time: 09:41. You plan trips.” to “Time: 09:43. You plan trips.”" in finding.evidence


@pytest.mark.parametrize(
    ("tools", "change"),
    [
        ((SEARCH, WEATHER, CLOCK), "is now search, get_weather, get_time"),
        ((WEATHER, SEARCH), "removed get_time"),
        ((WEATHER, SEARCH, CLOCK | {"description": "Tell the time."}), "the description of get_time differs"),
    ],
)
def test_changed_tools_bust_the_cache(talk, tools, change):
    talk.findings()
    assert change in talk.only(FINE, [*ASKED, *NEXT], tools).evidence


def test_a_growing_history_keeps_the_cache(talk):
    clock = call("get_time")
    talk.findings(Answer(calls=(clock,)))
    assert talk.codes(FINE, [*ASKED, assistant("", clock), result(clock, "09:41")]) == []


def test_a_system_message_late_in_the_history_keeps_the_cache(chat):
    chat.findings()
    assert chat.codes(FINE, [*ASKED, *NEXT, system("Be brief.")]) == []


@pytest.mark.parametrize(
    ("cached", "cost"), [(10, ["990 of 1,000 prompt tokens afresh, which took 916 ms."]), (950, [])]
)
def test_the_servers_timings_give_the_cost_or_show_that_there_was_none(cached, cost):
    timings = {"cache_n": cached, "prompt_n": 1000 - cached, "prompt_ms": 916.2}
    body = {"choices": [{"message": {"content": "Rain."}, "finish_reason": "stop"}], "timings": timings}
    observation = Observation(
        parse_request("chat", request_body("chat", ASKED, TOOLS)),
        parse_reply("chat", [json.dumps(body).encode()]),
        earlier=(EarlierExchange(200, prompt_tokens=950),),
        previous_prefix=Prefix("You plan walks.", parse_request("chat", request_body("chat", ASKED, TOOLS)).tools),
    )
    assert [finding.evidence.partition("read ")[2] for finding in findings_of(observation)] == cost


def test_old_messages_dropped_to_fit_are_a_cut(talk):
    history = [turn for _ in range(20) for turn in (user(PROSE * 20), assistant(PROSE * 20))]
    assert talk.codes(Answer("Eh?", prompt_tokens=3700), [*history, user("So?")]) == ["prompt-truncated"]


@pytest.mark.parametrize(("latest", "count"), [(PROSE * 100, 1430), ("Say OK.", 30)], ids=["long", "short"])
def test_a_count_of_only_the_latest_turn_is_a_cut_on_ollama_and_may_be_the_cache_elsewhere(chat, latest, count):
    answer, history = Answer("Noted.", prompt_tokens=count), [user(PROSE * 300), assistant("Noted."), user(latest)]
    assert chat.codes(answer, history, fingerprint="fp_ollama") == ["prompt-truncated"]
    assert Conversation().codes(answer, history) == []


@pytest.mark.parametrize(("dialect", "codes"), [("ollama", ["prompt-bloat"]), ("chat", [])])
def test_num_ctx_is_the_context_only_where_ollama_obeys_it(dialect, codes):
    body = json.loads(request_body(dialect, [system(PROSE * 150), user("Hi")])) | {"options": {"num_ctx": 4096}}
    reply = parse_reply(dialect, reply_chunks(dialect, FINE)[1])
    findings = findings_of(Observation(parse_request(dialect, json.dumps(body).encode()), reply))
    assert [finding.code for finding in findings] == codes


@pytest.mark.parametrize(("name", "codes"), [("transfer_to_planner", []), ("load_planner", ["cache-bust"] * 2)])
def test_a_handoff_may_change_the_system_prompt_and_the_tools_once(talk, name, codes):
    made = call(name)
    history = [user("Oslo?"), assistant("", made), result(made, "Done.")]
    talk.findings(FINE, [system("Route."), history[0]], [tool(name)])
    assert talk.codes(FINE, [system("Plan trips."), *history]) == codes
    assert talk.codes(FINE, [system("Plan trips at 09:43."), *history, *NEXT]) == ["cache-bust"]


def test_a_schema_whose_keys_change_order_busts_the_cache(talk):
    kind = {"type": "string"}
    talk.findings(tools=[tool("book", city=kind, day=kind)])
    finding = talk.only(tools=[tool("book", day=kind, city=kind)])
    assert finding.code == "cache-bust"
    assert "the schema of book differs" in finding.evidence


def test_a_field_that_no_template_renders_leaves_the_cache_alone(chat):
    chat.findings(tools=[tool("book")])
    assert chat.codes(tools=[tool("book") | {"cache_control": {"type": "ephemeral"}}]) == []
