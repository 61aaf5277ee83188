from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from tapbench.diagnose.budget import budget_of
from tapbench.diagnose.observation import ServerFacts
from tapbench.wire.parse import parse_request
from tests.support.dialects import assistant, call, request_body, result, system, user
from tests.support.judging import TOOLS

PROMPT = "You plan trips.\n# Rules\nBe brief.\n```\n# not a heading\n```\n<memory>\nLikes trains.\n</memory>\n"
OSLO = call("get_weather", {"city": "Oslo"})
MESSAGES = (system(PROMPT), user("Oslo?"), assistant("", OSLO), result(OSLO, "sun " * 100))
REQUEST = parse_request("chat", request_body("chat", MESSAGES, TOOLS))
COUNTS = {"system_tokens": 30, "tokens_with_tools": 320, "tokens_without_tools": 20}


def test_the_parts_are_sections_tools_roles_and_results_by_tool(talk):
    budget = budget_of(parse_request(talk.dialect, request_body(talk.dialect, MESSAGES, TOOLS)))
    assert {group.kind: [part.name for part in group.parts] for group in budget.groups} == {
        "system": ["opening", "Rules", "<memory>"],
        "tools": ["get_weather", "search", "get_time"],
        "history": ["user messages", "assistant messages"],
        "results": ["get_weather"],
    }
    assert budget.total_estimated
    assert all(part.estimated for group in budget.groups for part in group.parts)
    assert (budget.free, budget.compaction_cannot_help) == (None, False)


def test_real_counts_are_kept_and_the_rest_is_shared():
    budget = budget_of(REQUEST, facts=ServerFacts(context=1000, **COUNTS), prompt_tokens=450)
    assert [(group.tokens, group.estimated) for group in budget.groups] == [
        (30, False),
        (300, False),
        (16, True),
        (104, True),
    ]
    assert (budget.total, budget.total_estimated, budget.free) == (450, False, 550)
    assert (budget.fixed, budget.fixed_estimated) == (330, False)


def test_a_tokenizer_counts_the_text_and_leaves_the_rest_to_the_template():
    budget = budget_of(REQUEST, facts=ServerFacts(**COUNTS), prompt_tokens=450, count=lambda text: len(text.split()))
    assert [(group.kind, group.tokens, group.estimated) for group in budget.groups[2:]] == [
        ("history", 4, False),
        ("results", 100, False),
        ("template", 16, False),
    ]


def test_compaction_cannot_help_when_the_fixed_part_does_not_fit():
    assert budget_of(REQUEST, facts=ServerFacts(**COUNTS), context=320).compaction_cannot_help
    assert not budget_of(REQUEST, facts=ServerFacts(**COUNTS), context=400).compaction_cannot_help


def test_no_estimate_stands_above_the_count_of_a_cut_prompt():
    budget = budget_of(REQUEST, prompt_tokens=40)
    assert (budget.total, budget.total_estimated, budget.scaled_down) == (40, False, True)
    assert sum(part.tokens for group in budget.groups for part in group.parts if part.estimated) == 40


def test_dropped_tools_take_no_tokens():
    budget = budget_of(REQUEST, facts=ServerFacts(same_prompt_without_tools=True), prompt_tokens=150)
    assert (budget.tools_dropped, budget.total, budget.groups[1].tokens) == (True, 150, 0)


def test_an_empty_request_takes_nothing():
    assert budget_of(parse_request("chat", b"{}")).total == 0


@given(st.integers(200, 100_000))
def test_the_parts_add_up_to_the_servers_count(total):
    assert sum(part.tokens for group in budget_of(REQUEST, prompt_tokens=total).groups for part in group.parts) == total


def test_an_images_tokens_are_not_charged_to_the_text():
    asked = replace(user("word " * 80), attachments=("image",))
    request = replace(parse_request("chat", b"{}"), messages=(asked,))
    assert [group.tokens for group in budget_of(request, prompt_tokens=900).groups] == [104, 796]
