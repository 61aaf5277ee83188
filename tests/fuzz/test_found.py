"""What the fuzzers found, each as the plainest input that shows it."""

import json

import pytest

from tapbench.wire.convert import Unconvertible, to_chat


def test_a_tool_choice_of_a_namespace_that_has_no_tools_cannot_be_converted():
    tools, choice = [{"type": "function", "name": "look"}], {"type": "namespace", "name": "web"}
    with pytest.raises(Unconvertible, match="the namespace 'web', which has no tools"):
        to_chat("responses", json.dumps({"input": "hi", "tools": tools, "tool_choice": choice}).encode())
