"""What the fuzzers found, each as the plainest input that shows it."""

import json

import pytest

from tapbench.record.reader import JournalReader
from tapbench.record.segments import MAGIC, FrameKind, frame
from tapbench.wire.convert import Unconvertible, to_chat

REQUEST = dict.fromkeys(("writer", "client", "upstream", "upstream_url", "origin", "method", "path", "query"), "a")
REQUEST |= {"at": 1.5, "trial_id": None, "headers": [], "quiet": False, "probe": False}


def test_a_tool_choice_of_a_namespace_that_has_no_tools_cannot_be_converted():
    tools, choice = [{"type": "function", "name": "look"}], {"type": "namespace", "name": "web"}
    with pytest.raises(Unconvertible, match="the namespace 'web', which has no tools"):
        to_chat("responses", json.dumps({"input": "hi", "tools": tools, "tool_choice": choice}).encode())


@pytest.mark.parametrize(
    ("kind", "payload"),
    [
        (FrameKind.GAP, [[], 2, "full"]),
        (FrameKind.GAP, ["2026-06-10T09:30:00.000Z", 2**63, "full"]),
        (FrameKind.REQUEST, REQUEST | {"at": 1e18}),
        (FrameKind.REQUEST, REQUEST | {"upstream_url": []}),
        (FrameKind.REQUEST, REQUEST | {"headers": [["alone"]]}),
        (FrameKind.REPLY, ["200", []]),
    ],
)
def test_a_frame_with_a_value_of_the_wrong_kind_is_damage_and_does_not_reach_the_recorder(tmp_path, kind, payload):
    frames = [(FrameKind.REQUEST, REQUEST), (kind, payload)]
    written = b"".join(frame(each, bytes(16), 0, json.dumps(value).encode()) for each, value in frames)
    (tmp_path / "0-a.seg").write_bytes(MAGIC + written)
    _, ended, gap = JournalReader(tmp_path).read()
    assert (ended.received.outcome, gap.exchanges, "is damaged" in gap.reason) == ("interrupted", 0, True)
