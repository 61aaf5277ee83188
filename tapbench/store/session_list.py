"""Lists sessions, newest first and a page at a time, with the figures by which a person finds one."""

from collections.abc import Collection
from dataclasses import asdict, dataclass
from typing import Any

from tapbench.store.database import Db, json_list
from tapbench.store.undated import is_stand_in

PER_PAGE = 50
_FEW = 20_000
_OWN = "conversations c cross join exchanges e on e.conversation_id = c.id"
_OPEN = "t.state = 'open' and t.code not in (select value from json_each(:mute))"
_OPEN_FAULTS = f"""from findings f cross join exchanges x on x.id = f.exchange_id cross join faults t
  on (t.client, t.upstream, t.code, t.cause) = (x.client, x.upstream, f.code, f.cause)
  where {_OPEN} and x.origin = 'proxy' and f.exchange_id = e.id"""
# The key of the index exchanges_by_models. `known` steps through its distinct values, which are few.
_MODELS = "ifnull(model, '') || char(10) || ifnull(served_model, '')"
_NEXT_MODELS = f"""select {_MODELS} from exchanges indexed by exchanges_by_models
                   where conversation_id is not null and {_MODELS} > names order by 1 limit 1"""
_OF_MODEL = f"""with recursive known (names) as (
    select '' union all select ({_NEXT_MODELS}) from known where names is not null)
  select session_id from conversations where id in (
    select conversation_id from known cross join exchanges indexed by exchanges_by_models on {_MODELS} = names
    where conversation_id is not null and instr(lower(names), lower(:model)))"""
_SCORED = """select session_id, avg(score) as mean from (
    select exchange_id as id, score from scores where exchange_id is not null and dimension = 'overall'
    union all select (select max(id) from exchanges where trial_id = scores.trial_id), score from scores
    where trial_id is not null and dimension = 'overall') scored
  cross join exchanges e on e.id = scored.id cross join conversations c on c.id = e.conversation_id
  where score is not null group by session_id"""
_TURNS = "(select sum(exchanges_count) from conversations where session_id = s.id)"
_ORIGIN = """(select origin from conversations c cross join exchanges e indexed by exchanges_in_brief
              on e.id = latest_exchange_id where session_id = s.id)"""


@dataclass(frozen=True, slots=True)
class SessionFilters:
    title: str | None = None
    agent: str | None = None
    model: str | None = None
    """Like the two above, any part of the text."""
    since: str | None = None
    until: str | None = None
    turns: int | None = None
    """The least number."""
    has_faults: bool | None = None
    score: int | None = None
    """The least mean score. 0 keeps only the sessions that have none."""
    proxied: bool | None = None
    """True keeps what came through the proxy, and False what tapbench sent itself."""


@dataclass(frozen=True, slots=True)
class ListedSession:
    id: int
    title: str | None
    client: str
    started_at: str
    undated: bool
    turns: int
    score: float | None
    models: list[str]
    open_faults: list[str]
    """Their codes."""


def with_exchange(db: Db, exchange_ids: str, test: str, values: dict[str, Any]) -> str:
    """Build the condition that the session `s` has one of some exchanges. `test` tells whether `e` is among them.

    Where they are few, it starts from them. Otherwise it tries each session, and a page soon fills.
    """
    if db.execute(f"select count(*) from ({exchange_ids} limit {_FEW})", values).fetchone()[0] >= _FEW:
        return f"exists (select 1 from {_OWN} where c.session_id = s.id and ({test}))"
    return f"""s.id in (select session_id from exchanges e cross join conversations c on c.id = e.conversation_id
                        where e.id in ({exchange_ids}))"""


def newest(db: Db, condition: str, values: dict[str, Any], page: int, size: int) -> tuple[list[int], bool]:
    """Return one page, counted from 1, of the ids of sessions `s` that meet a condition, and whether more follow."""
    sql = f"select id from sessions s where {condition} order by started_at desc, id desc limit :size + 1 offset :skip"
    ids = [row[0] for row in db.execute(sql, values | {"size": size, "skip": min(page - 1, 2**40) * size})]
    return ids[:size], len(ids) > size


def listed(db: Db, filters: SessionFilters, page: int, mute: Collection[str]) -> tuple[list[ListedSession], bool]:
    """Return one page of sessions, and whether more follow."""
    values = asdict(filters) | {"mute": json_list(mute)}
    ids, more = newest(db, _condition(db, filters, values), values, page, PER_PAGE)
    sql = f"select session_id, mean from ({_SCORED}) where session_id in (select value from json_each(?))"
    scores = dict(db.execute(sql, (json_list(ids),)).fetchall())
    return [_listed(db, values | {"id": each}, scores.get(each)) for each in ids], more


def _condition(db: Db, filters: SessionFilters, values: dict[str, Any]) -> str:
    db.create_function("casefold", 1, lambda text: text and text.casefold(), deterministic=True)
    simple = {
        "model": f"+s.id in ({_OF_MODEL})",  # the + keeps the walk in time order, which ends when the page is full
        "title": "instr(casefold(title), casefold(:title))",
        "agent": "instr(lower(client), lower(:agent))",
        "since": "started_at >= :since",
        "until": "started_at < :until",
        "turns": f"{_TURNS} >= :turns",
        "proxied": f"({_ORIGIN} = 'proxy') = :proxied",
    }
    clauses = ["1", *(clause for name, clause in simple.items() if values[name] is not None)]
    if filters.score is not None:
        clauses.append(
            f"s.id {'' if filters.score else 'not'} in (select session_id from ({_SCORED}) where mean >= :score)"
        )
    if filters.has_faults is not None:
        faulty = f"""select f.exchange_id from faults t cross join findings f on (f.code, f.cause) = (t.code, t.cause)
                     cross join exchanges x on x.id = f.exchange_id
                     where {_OPEN} and (x.client, x.upstream, x.origin) = (t.client, t.upstream, 'proxy')"""
        has_one = with_exchange(db, faulty, f"exists (select 1 {_OPEN_FAULTS})", values)
        clauses.append(has_one if filters.has_faults else f"not {has_one}")
    return " and ".join(clauses)


def _listed(db: Db, values: dict[str, Any], score: float | None) -> ListedSession:
    columns = f"id, title, client, started_at, {is_stand_in('s.started_at')} as undated, {_TURNS} as turns"
    row = db.execute(f"select {columns} from sessions s where id = :id", values)
    models = db.execute(
        f"""select ifnull(x.served_model, x.model) as name from {_OWN}
            cross join exchanges x indexed by exchanges_in_brief on x.id = e.id
            where c.session_id = :id and name is not null group by name order by count(*) desc, name""",
        values,
    )
    faults = db.execute(
        f"""select distinct own.code from {_OWN} cross join findings own on own.exchange_id = e.id
            where c.session_id = :id and exists (select 1 {_OPEN_FAULTS} and f.id = own.id) order by 1""",
        values,
    )
    names, codes = ([text for (text,) in rows] for rows in (models, faults))
    return ListedSession(**row.fetchone(), score=score, models=names, open_faults=codes)
