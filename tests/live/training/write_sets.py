"""Writes sft.jsonl and dpo.jsonl, with tools, calls and reasoning, into the folder that is given."""

import sys
from pathlib import Path

from tapbench.store.database import opened
from tapbench.store.selection import Selection
from tapbench.transfer.exporting import export
from tests.support.captures import capture
from tests.support.recordings import TOOLS, ask, user, vote
from tests.support.upstream import call, chat_reply

folder = Path(sys.argv[1])
with opened(folder / "tap.db", create=True) as db:
    asked = {"role": "assistant", "reasoning_content": "Look.", "tool_calls": [call("weather", {"city": "Oslo"}, "c1")]}
    history = [user("Oslo?"), asked, {"role": "tool", "tool_call_id": "c1", "content": "3 C"}]
    capture(db, {"messages": history, "tools": TOOLS}, chat_reply("Cold."))
    vote(db, ask(db, "Peru?", a="Lima", b="Cusco"), "a")
for form in ("sft", "dpo"):
    with (folder / f"{form}.jsonl").open("wb") as out:
        export(folder / "tap.db", Selection(), out, form)
