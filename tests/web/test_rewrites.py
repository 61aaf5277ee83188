import pytest

from tapbench.describe.request_changes import request_changes
from tapbench.wire.model import Message, Request


@pytest.mark.parametrize(
    ("before", "after", "facts"),
    [
        (["a", "[09:00] from Ann: fix it"], ["a", "fix it", "b"], ["1 message added, 1 rewritten."]),
        (["a", "fix it"], ["a", "Summary: told to fix it, we did"], ["1 message added, 1 left out."]),
        (["question 1", "b"], ["b", "question 3"], ["1 message added, 1 left out."]),
        (["a", "b"], ["b", "a"], ["0 messages added.", "The earlier messages are in another order."]),
    ],
)
def test_only_a_like_message_in_the_same_place_counts_as_rewritten(before, after, facts):
    requests = (Request("chat", messages=tuple(Message("user", text) for text in texts)) for texts in (before, after))
    assert request_changes(*requests).facts == [*facts, "The system prompt is the same."]
