import pytest

from tapbench.diagnose.observation import EarlierExchange
from tests.support.diagnosing import diagnosed, only
from tests.support.dialects import Answer

BODY = {"messages": [{"role": "user", "content": "Go on from the summary."}]}
STEP, SUMMARY, RESUMED = (EarlierExchange(200, compaction=mark) for mark in (None, "summary", "resumed"))


@pytest.mark.parametrize(("tokens", "fix"), [(2000, "context window to 16384 tokens"), (12000, "-c 32768")])
def test_a_second_summary_soon_after_the_first_is_a_loop(tokens, fix):
    seen = {"earlier": (RESUMED, STEP, SUMMARY), "compaction": "resumed", "server": "llama-server", "context": 16384}
    finding = only("compaction-loop", BODY, Answer("Next.", prompt_tokens=tokens), **seen).finding
    assert "again after only 2 steps" in finding.evidence
    assert fix in finding.fix


@pytest.mark.parametrize(
    ("earlier", "compaction"),
    [((STEP, SUMMARY), "resumed"), ((RESUMED, STEP, STEP, STEP), "resumed"), ((STEP, SUMMARY, RESUMED), None)],
)
def test_one_summary_or_two_with_work_between_them_is_no_loop(earlier, compaction):
    assert diagnosed(BODY, "Next.", earlier=earlier, compaction=compaction) == {}
