"""The times and sizes of a selection of exchanges, read without their bodies."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from tapbench.diagnose.observation import Compaction, ConversationKind
from tapbench.diagnose.proof import Proof
from tapbench.store.database import Db, json_list
from tapbench.store.selection import Selection, condition, pinned_to_ids, reporting_bad_where
from tapbench.wire.exchange import UNDATED
from tapbench.wire.model import full_name

_BYTES_PER_ID = 12
_MESSAGES_AFTER_RESULTS = 6
"""An agent may put reminders of its own after the results."""


class TimedRequest(NamedTuple):
    """A request to a model that has ended. Fields that are not explained here are columns of `exchanges`."""

    id: int
    start_ms: float
    """Since 1970."""
    latency_ms: float
    conversation_id: int | None = None
    session_id: int | None = None
    kind: ConversationKind = "main"
    previous_id: int | None = None
    compaction: Compaction | None = None
    client: str = ""
    origin: str = "proxy"
    upstream_url: str = ""
    model: str | None = None
    failed: bool = False
    stream: bool = False
    ttft_ms: float | None = None
    prompt_ms: float | None = None
    generation_ms: float | None = None
    thinking_ms: float | None = None
    prompt_tokens: int | None = None
    cached_tokens: int | None = None
    completion_tokens: int | None = None
    context: int | None = None
    """The server's limit in tokens, if it was probed at this request."""
    messages_count: int = 0
    system_chars: int = 0
    tool_list_id: int | None = None
    tool_calls_count: int = 0
    reasoning_chars: int = 0
    answer_chars: int = 0
    """The text and the calls of a reply that has reasoning; otherwise 0."""
    draft_timings: str | None = None
    """`server_timings`, if it speaks of a draft."""
    needs_recheck: bool = False
    """An earlier release stored it, so nobody has looked for its cache miss."""

    @property
    def end_ms(self) -> float:
        return self.start_ms + self.latency_ms

    @property
    def is_side_call(self) -> bool:
        """A request for a summary of the history counts as one, in whichever conversation it stands."""
        return self.kind == "side" or self.compaction == "summary"

    @property
    def read_tokens(self) -> int | None:
        """The prompt's tokens that did not come from the cache, if the server says."""
        if self.prompt_tokens is None or self.cached_tokens is None:
            return None
        return max(0, self.prompt_tokens - self.cached_tokens)


@dataclass(frozen=True, slots=True)
class SizedCall:
    name: str
    result_bytes: int | None = None
    """None if no selected request brought a result back."""


def timed_requests(db: Db, selection: Selection) -> list[TimedRequest]:
    """List the selected requests to a model that have ended, in the order in which they began."""
    where, values = condition(pinned_to_ids(db, selection))
    sql = f"""
        select e.id, round((julianday(e.started_at) - 2440587.5) * 864e5), max(0, latency_ms), conversation_id,
          session_id, ifnull(kind, 'main'), previous_id, compaction, e.client, origin, upstream_url,
          ifnull(served_model, model), outcome != 'complete' or ifnull(status, 0) >= 400 or error is not null,
          stream, ttft_ms, prompt_ms, generation_ms, thinking_ms, prompt_tokens, cached_tokens, completion_tokens,
          (select context from probes join snapshots s on s.id = snapshot_id where exchange_id = e.id),
          ifnull(messages_count, 0), ifnull(system_chars, 0), tool_list_id, ifnull(tool_calls_count, 0),
          ifnull(length(reasoning), 0),
          iif(reasoning is null, 0, ifnull(length(content), 0) + (
            select total(length(arguments) + ifnull(length(name), 0)) from tool_calls where exchange_id = e.id)),
          iif(instr(server_timings, 'draft'), server_timings, null),
          gap_ms is null and cached_tokens is not null and exists (
            select 1 from exchanges p where p.id = e.previous_id and p.latency_ms is not null
            and p.end_order < e.end_order)
        from (select * from exchanges where {where} and dialect is not null and latency_ms is not null
              and writer != '{UNDATED}') e
        left join conversations c on c.id = conversation_id order by 2, 1"""
    with reporting_bad_where(selection):
        return [TimedRequest(*row) for row in db.execute(sql, values)]


def lost_parts(db: Db, exchange_ids: Collection[int]) -> dict[int, frozenset[str]]:
    """Map exchanges to the parts of their request that the server showed not to be in the prompt."""
    rows = db.execute(
        """select exchange_id, proof from probes
           where exchange_id in (select value from json_each(?)) and proof is not null""",
        (json_list(exchange_ids),),
    )
    proofs = ((exchange_id, msgspec.json.decode(proof, type=Proof)) for exchange_id, proof in rows)
    return {exchange_id: frozenset(lost) for exchange_id, proof in proofs if (lost := proof.dropped + proof.cut)}


def sized_calls(db: Db, next_ids: Mapping[int, int | None]) -> dict[int, list[SizedCall]]:
    """Map exchanges to their calls. `next_ids` names, for each exchange, the one that brought back its results."""
    made: dict[int, list[tuple[str | None, str]]] = defaultdict(list)
    for exchange_id, call_id, namespace, name in db.execute(
        """select exchange_id, call_id, namespace, name from tool_calls
           where exchange_id in (select value from json_each(?)) order by exchange_id, position""",
        (json_list(next_ids),),
    ):
        made[exchange_id].append((call_id, full_name(namespace, name or "(no name)")))
    endings = {each: _last_message_ids(db, next_ids[each], len(calls)) for each, calls in made.items()}
    rows = db.execute(
        """select id, call_id, length(cast(text as blob)) from messages
           where id in (select value from json_each(?)) and role = 'tool'""",
        (json_list({message_id for ending in endings.values() for message_id in ending}),),
    )
    results = {message_id: (call_id, size) for message_id, call_id, size in rows}
    return {each: _paired(made[each], [results[m] for m in endings[each] if m in results]) for each in made}


def _last_message_ids(db: Db, exchange_id: int | None, calls: int) -> list[int]:
    """Read only the end of a request's list of messages, since the whole lists grow with the square of the turns."""
    count = calls + _MESSAGES_AFTER_RESULTS
    sql = "select substr(cast(message_ids as blob), ?) from requests where exchange_id = ?"
    row = db.execute(sql, (-_BYTES_PER_ID * (count + 1), exchange_id)).fetchone()
    return [int(each) for each in row[0].strip(b"[]").split(b",")[-count:] if each] if row else []


def _paired(calls: Sequence[tuple[str | None, str]], results: Sequence[tuple[str | None, int]]) -> list[SizedCall]:
    """Pair calls with results by id, or by order where the calls have no distinct ids."""
    ids, sizes = {call_id for call_id, _ in calls}, dict(results)
    if None not in ids and len(ids) == len(calls) and None not in sizes:
        return [SizedCall(name, sizes.get(call_id)) for call_id, name in calls]
    latest = iter(results[-len(calls) :])
    return [SizedCall(name, next(latest, (None, None))[1]) for _, name in calls]
