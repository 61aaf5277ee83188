"""Lists the shipped batteries, and makes a new one from a recorded conversation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tapbench.bench.from_conversation import scenario_yaml
from tapbench.bench.loading import bundled_names, load_battery
from tapbench.errors import TapbenchError
from tapbench.output.commands import pasteable
from tapbench.output.document import Block, Table
from tapbench.store import bodies, exchanges, transcript
from tapbench.store.database import Db
from tapbench.wire.model import Reply, Request


@dataclass(frozen=True, slots=True)
class BatterySummary:
    name: str
    tasks: int
    description: str


def shipped() -> list[BatterySummary]:
    return [BatterySummary(b.name, len(b.tasks), b.description) for b in map(load_battery, bundled_names())]


def blocks(listed: Sequence[BatterySummary]) -> list[Block]:
    rows = [(battery.name, str(battery.tasks), battery.description) for battery in listed]
    return [
        Table(("battery", "tasks", "what it tests"), rows),
        f"Run one with: {pasteable('bench', 'smoke', '--to', 'URL')}",
    ]


def from_conversation(db: Db, conversation_id: int) -> str:
    """Return the text of a scenario file for a recorded conversation."""
    exchange_id = transcript.conversation(db, conversation_id).exchange_ids[-1]
    request, reply = _parsed(db, exchange_id)
    # With `previous_response_id` the server holds the history, so it is put together from the earlier exchanges.
    while request.previous_response_id and (earlier_id := exchanges.get(db, exchange_id).previous_id):
        exchange_id, (earlier, answer) = earlier_id, _parsed(db, earlier_id)
        said = [m for m in earlier.messages if m.role != "system"] + ([answer.as_message()] if answer else [])
        messages = (*said, *request.messages)
        request = replace(request, messages=messages, previous_response_id=earlier.previous_response_id)
    return scenario_yaml(request, reply, f"conversation-{conversation_id}")


def _parsed(db: Db, exchange_id: int) -> tuple[Request, Reply | None]:
    try:
        request = bodies.load_sent(db, exchange_id).parse()
    except ValueError:
        request = None
    if request is None:
        raise TapbenchError(f"the request of exchange {exchange_id} cannot be read, so no scenario can be written.")
    return request, bodies.load_received(db, exchange_id).parse(request.dialect)
