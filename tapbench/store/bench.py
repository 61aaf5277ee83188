"""Queries for bench: the requests of a run's trials."""

from collections import defaultdict
from dataclasses import dataclass

from tapbench.store.database import Db


@dataclass(frozen=True, slots=True)
class TrialRequest:
    """One generation request of a trial, without its text."""

    id: int
    origin: str
    model: str | None
    """The name in the reply, else the one in the request."""
    system_chars: int | None
    tools_count: int | None
    tools_chars: int | None
    prompt_tokens: int | None
    findings: tuple[str, ...]


def requests_by_trial(db: Db, run_id: int) -> dict[int, list[TrialRequest]]:
    """List each trial's requests, oldest first. If a trial was run again, only its last attempt counts."""
    rows = db.execute(
        """select t.id, e.id, e.origin, coalesce(e.served_model, e.model), e.system_chars, e.tools_count, e.tools_chars,
                  e.prompt_tokens, (select group_concat(distinct code) from findings where exchange_id = e.id)
           from trials t join exchanges e on e.trial_id = t.id
           where t.run_id = ? and e.started_at >= t.started_at and e.dialect is not null order by e.id""",
        (run_id,),
    )
    found: dict[int, list[TrialRequest]] = defaultdict(list)
    for trial_id, *figures, codes in rows:
        figures.append(tuple(sorted(codes.split(","))) if codes else ())
        found[trial_id].append(TrialRequest(*figures))
    return found
