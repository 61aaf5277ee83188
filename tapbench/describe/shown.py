"""All that is stored about one exchange, gathered for `tapbench show`."""

import dataclasses
from collections.abc import Collection, Iterable
from typing import Any

from tapbench.describe.exchange import exchange_page
from tapbench.output.document import Block
from tapbench.store import exchanges, findings, prompts, snapshots
from tapbench.store.database import Db


def shown(db: Db, exchange_id: int, mute: Collection[str], *, full: bool) -> tuple[dict[str, Any], Iterable[Block]]:
    """Its JSON, and its page."""
    exchange = exchanges.get(db, exchange_id)
    messages, tools = prompts.load_messages(db, exchange_id), prompts.load_tools(db, exchange.tool_list_id)
    found, probed = findings.of_exchange(db, exchange_id, mute), snapshots.of_exchange(db, exchange_id)
    server = probed.snapshot if probed else None
    data = dataclasses.asdict(exchange) | {"findings": found, "server": server, "messages": messages, "tools": tools}
    return data, exchange_page(exchange, messages, tools, full=full, findings=found, server=server)
