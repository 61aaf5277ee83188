import random

import pytest

from tapbench.diagnose.cache_miss import CacheMiss
from tapbench.profile.figures import Activity, profile_of
from tapbench.store.timings import TimedRequest


def request(id, start_ms, latency_ms, **fields):
    return TimedRequest(id, start_ms, latency_ms, **{"session_id": 1, "conversation_id": 1} | fields)


def parts(*requests, misses=None):
    """The parts that took any time; `~` before a name marks an estimate."""
    profile = profile_of(Activity(requests, misses or {}))
    return {"~" * part.estimated + part.part: part.ms for part in profile.parts if part.ms}


def miss(lost_ms):
    return CacheMiss("evicted", "Evidence.", "Fix.", 500, lost_ms)


def test_a_session_is_split_into_the_eight_parts():
    timed = {"prompt_ms": 1000, "generation_ms": 2000}
    assert parts(
        request(1, 0, 3500, **timed, tool_calls_count=1, reasoning_chars=5, answer_chars=5, thinking_ms=1500),
        request(2, 4200, 3000, **timed, previous_id=1),
        request(3, 7200, 600, kind="side", conversation_id=2),
        request(4, 17_800, 3000, **timed, previous_id=2),
        misses={4: miss(800)},
    ) == {
        "waiting": 500,
        "~reading": 2200,
        "~rereading": 800,
        "thinking": 1500,
        "answering": 4500,
        "side-calls": 600,
        "tools": 700,
        "person": 10_000,
    }


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, {"unsplit": 1000}),
        ({"ttft_ms": 300}, {"before-first-token": 300, "answering": 700}),
        ({"ttft_ms": 999, "completion_tokens": 80}, {"unsplit": 1000}),
        ({"ttft_ms": 300, "prompt_ms": 200}, {"waiting": 100, "reading": 200, "answering": 700}),
        ({"prompt_ms": 200}, {"reading": 200, "unsplit": 800}),
        ({"generation_ms": 600}, {"before-first-token": 400, "answering": 600}),
        ({"prompt_ms": 500, "generation_ms": 600}, {"reading": 400, "answering": 600}),
        ({"stream": True, "failed": True}, {"before-first-token": 1000}),
        ({"ttft_ms": 0, "reasoning_chars": 30, "answer_chars": 10}, {"~thinking": 750, "~answering": 250}),
        ({"ttft_ms": 0, "reasoning_chars": 30}, {"thinking": 1000}),
        ({"ttft_ms": 300, "compaction": "summary"}, {"side-calls": 1000}),
    ],
)
def test_a_request_is_split_only_as_far_as_its_times_show(fields, expected):
    assert parts(request(1, 0, 1000, **fields)) == expected


def test_parallel_requests_share_the_time_that_they_overlap():
    assert parts(
        request(1, 0, 1000, prompt_ms=0, generation_ms=1000),
        request(2, 400, 1000, prompt_ms=1000, generation_ms=0, kind="subagent"),
    ) == {"reading": 700, "answering": 700}


def test_a_wait_counts_behind_a_side_call_but_not_behind_the_agents_own_work():
    queued = request(2, 0, 5000, prompt_ms=200, generation_ms=300)
    assert parts(request(1, 0, 4500, kind="side"), queued) == {"waiting": 4500, "reading": 200, "answering": 300}
    profile = profile_of(Activity([request(1, 0, 4500, kind="subagent", ttft_ms=0), queued]))
    assert (profile.parts[0].ms, profile.parts[0].overlapped_ms, profile.wall_ms) == (0, 4500, 5000)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ({}, {}, "person"),
        ({"tool_calls_count": 1}, {}, "tools"),
        ({"failed": True}, {}, "tools"),
        ({"failed": True}, {"messages_count": 1}, "person"),
        ({"compaction": "summary"}, {}, "tools"),
        ({"kind": "subagent"}, {}, "tools"),
        ({}, {"origin": "bench"}, "tools"),
        ({"tool_calls_count": 1}, {"session_id": 2, "previous_id": None}, "person"),
        ({"tool_calls_count": 1}, {"previous_id": 7}, "filtered-out"),
    ],
)
def test_a_gap_goes_to_whoever_had_the_turn(first, second, expected):
    assert parts(request(1, 0, 10, **first), request(9, 910, 10, **{"previous_id": 1} | second))[expected] == 900


@pytest.mark.parametrize("seed", range(40))
def test_the_parts_add_up_to_the_whole_whatever_the_times(seed):
    chance = random.Random(seed)

    def maybe(most):
        return chance.choice([None, 0, chance.uniform(0, most), chance.uniform(0, most)])

    requests = [
        request(
            at,
            1.7e12 + start,
            maybe(3000) or 0,
            session_id=chance.choice([1, 1, 2, None]),
            kind=chance.choice(["main", "main", "subagent", "side"]),
            previous_id=chance.choice([None, at - 1, 999]),
            failed=chance.random() < 0.1,
            tool_calls_count=chance.randrange(2),
            reasoning_chars=chance.choice([0, 70]),
            answer_chars=chance.choice([0, 30]),
            **{name: maybe(2000) for name in ("ttft_ms", "prompt_ms", "generation_ms", "thinking_ms")},
        )
        for at, start in enumerate(sorted(chance.choices(range(0, 40_000, 50), k=chance.randint(1, 60))))
    ]
    profile = profile_of(Activity(requests, {r.id: miss(maybe(2000)) for r in requests if chance.random() < 0.3}))
    whole = max(r.end_ms for r in requests) - requests[0].start_ms
    assert (profile.wall_ms, sum(part.ms for part in profile.parts)) == pytest.approx((whole, whole), abs=0.01)
    assert min(part.ms for part in profile.parts) >= 0

    running, until = 0, 0
    for r in requests:
        running, until = running + max(0, r.end_ms - max(until, r.start_ms)), max(until, r.end_ms)
    at_server = sum(part.ms for part in profile.parts if part.part not in ("tools", "person", "filtered-out"))
    assert at_server == pytest.approx(running, abs=0.01)
