"""The one way to choose exchanges, for every command that takes some. Different filters must all hold."""

import contextlib
import heapq
import re
import sqlite3
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from datetime import datetime
from hashlib import blake2b
from typing import Any

from tapbench.errors import UsageError
from tapbench.store.database import Db, json_list, timestamp

RATINGS = ("rated", "unrated", "won", "lost")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
# The index exchanges_failed has this same text, or SQLite would not use it.
_FAILED = "(outcome not in ('complete', 'running') or status >= 400 or error is not null)"
_COUNTING = "count_tokens input_tokens tokenize tokencount token/encode"
_DISCOVERY = "models model_info model/info server_info serviceinfo props version health api/tags api/show api/ps"
_ROUTINE_PATH = " or ".join(f"path glob '*/{end}'" for end in f"{_COUNTING} {_DISCOVERY}".split())
# The status does not count, since agents try the routes of several servers, and most of those are refused.
# As a subquery it leaves the other filters free to go through an index without reading rows.
_ROUTINE = f"""exists (select 1 from exchanges own where own.id = exchanges.id
               and dialect is null and outcome in ('complete', 'running') and ({_ROUTINE_PATH}
               or method in ('HEAD', 'OPTIONS') or (method = 'GET' and (path = '/' or path glob '*/models/*'))))"""
_SCORES = """select avg(score) from scores where dimension = 'overall'
             and (scores.exchange_id = exchanges.id or scores.trial_id = exchanges.trial_id)"""
_CHOSEN = "trial_id in (select iif(choice = '{0}', trial_a, trial_b) from votes where choice in ('a', 'b'))"
_RATED = """id in (select exchange_id from scores where exchange_id is not null
                   union all select id from exchanges where trial_id in (
                     select trial_id from scores union select trial_a from votes union select trial_b from votes))"""
_BY_RATING = {"rated": _RATED, "unrated": f"not {_RATED}", "won": _CHOSEN.format("a"), "lost": _CHOSEN.format("b")}


@dataclass(frozen=True, slots=True)
class Selection:
    ids: tuple[int, ...] = ()
    clients: tuple[str, ...] = ()
    models: tuple[str, ...] = ()
    """The name in the request, or the one in the reply."""
    upstreams: tuple[str, ...] = ()
    """Names, or the addresses as they are stored."""
    sessions: tuple[int, ...] = ()
    conversations: tuple[int, ...] = ()
    runs: tuple[int, ...] = ()
    origins: tuple[str, ...] = ()
    findings: tuple[str, ...] = ()
    since: str | None = None
    until: str | None = None
    rating: str | None = None
    """One of RATINGS, or a bound on the mean score such as `4`, `4+` or `1-2`."""
    failed: bool = False
    generation: bool = False
    """Only ended requests for a generation whose body could be parsed."""
    routine: bool | None = None
    """If true, only token-counting and discovery requests. If false, none of them."""
    writer: str | None = None
    where: str | None = None
    sample: int | None = None
    seed: int = 0
    limit: int | None = None
    """Keeps the newest."""

    def filters(self) -> dict[str, Any]:
        """Return the fields that are set, by name. A seed counts only with a sample."""
        return {name: value for name, value in asdict(self).items() if value and (name != "seed" or self.sample)}


def parse_time(text: str) -> str:
    """Parse an age such as `90m` or `30d`, or an ISO date or time (local unless it has a zone), to a timestamp."""
    try:
        if age := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw])", text.strip().lower()):
            return timestamp(max(0, time.time() - float(age[1]) * _SECONDS[age[2]]))
        return timestamp(datetime.fromisoformat(text.strip()).timestamp())
    except (ValueError, OverflowError, OSError):
        raise UsageError(
            f"{text!r} is not a time. Give an age such as 2h or 30d, or a date such as 2026-06-10."
        ) from None


def condition(selection: Selection) -> tuple[str, list[Any]]:
    """Build the SQL condition on `exchanges`, with its parameters. It leaves out the sample and the limit."""
    has_address = any("://" in name for name in selection.upstreams)  # only the name has an index
    # Most traffic goes to one server, so `+` keeps SQLite from preferring that index to a narrower one.
    is_alone = selection.filters().keys() <= {"upstreams", "since", "until", "limit", "routine"}
    by_name = "upstream in ({})" if is_alone else "+upstream in ({})"
    by_upstream = "(upstream in ({0}) or upstream_url in ({0}))" if has_address else by_name
    lists = (
        ("id in ({})", selection.ids),
        ("+client in ({})" if selection.sessions else "client in ({})", selection.clients),
        ("(model in ({0}) or served_model in ({0}))", selection.models),
        (by_upstream, selection.upstreams),
        ("conversation_id in (select id from conversations where session_id in ({}))", selection.sessions),
        ("conversation_id in ({})", selection.conversations),
        ("trial_id in (select id from trials where run_id in ({}))", selection.runs),
        ("origin in ({})", selection.origins),
        ("id in (select exchange_id from findings where code in ({}))", selection.findings),
    )
    clauses: list[str] = ["1"]
    values: list[Any] = []
    for template, wanted in lists:
        if wanted:
            one = len(wanted) == 1
            clauses.append(template.format("?" if one else "select value from json_each(?)"))
            values += [wanted[0] if one else json_list(wanted)] * template.count("{")
    bounds = (
        ("started_at >= ?", selection.since),
        ("started_at < ?", selection.until),
        ("writer = ?", selection.writer),
    )
    clauses += [clause for clause, value in bounds if value]
    values += [value for _, value in bounds if value]
    if selection.rating:
        clauses.append(_rating(selection.rating))
    if selection.failed:
        clauses.append(_FAILED)
    if selection.generation:
        clauses.append("messages_count is not null and outcome != 'running'")
    if selection.routine is not None:
        clauses.append(_ROUTINE if selection.routine else f"not {_ROUTINE}")
    if selection.where:
        clauses.append(f"({selection.where}\n)")
    return " and ".join(clauses), values


def condition_in_id_order(selection: Selection) -> tuple[str, list[Any]]:
    """Build `condition`, plus the range of ids that its times allow, so that a scan by id stays in that range."""
    where, values = condition(selection)
    for at, edge, side in (
        (selection.since, ">= (select min(+id)", ">="),
        (selection.until, "<= (select max(+id)", "<"),
    ):
        if at:
            where += f" and id {edge} from exchanges indexed by exchanges_by_time where started_at {side} ?)"
            values.append(at)
    return where, values


def selected_ids(db: Db, selection: Selection) -> list[int]:
    """List the selected ids, oldest first. A seed draws the same sample from the same exchanges on any machine."""
    with reporting_bad_where(selection):
        if selection.sample is not None:
            return sorted(_sample(db, selection, selection.sample))[-(selection.limit or 0) :]
        where, values = condition_in_id_order(selection)
        sql = f"select id from exchanges where {where} order by id desc limit ?"
        return [row[0] for row in db.execute(sql, (*values, selection.limit or -1))][::-1]


def pinned_to_ids(db: Db, selection: Selection) -> Selection:
    """Replace a sample or a limit with the ids that it picks, so that `condition` covers the whole selection."""
    if selection.sample or selection.limit:
        return Selection(ids=tuple(selected_ids(db, selection)) or (0,))  # no ids would mean any
    return selection


def _sample(db: Db, selection: Selection, size: int) -> list[int]:
    """Draw a seeded sample. Hashing a million uids is slow, so among many the seed first picks a uid's last digit."""

    def hashed(text: str) -> str:
        return blake2b(f"{selection.seed}/{text}".encode()).hexdigest()

    where, values = condition(selection)
    sql = f"select id, uid from exchanges where {where}"
    part = f"{sql} and substr(uid, -1) = '{hashed('')[0]}'"
    enough = db.execute(f"{part} limit 1 offset ?", (*values, max(2_000, 10 * size))).fetchone()
    rows = db.execute(part if enough else sql, values)
    return [row[0] for row in heapq.nsmallest(size, rows, key=lambda row: hashed(row[1]))]


@contextlib.contextmanager
def reporting_bad_where(selection: Selection) -> Iterator[None]:
    try:
        yield
    except (sqlite3.OperationalError, sqlite3.ProgrammingError) as error:
        if selection.where is None:
            raise
        raise UsageError(f"bad --where: {error}. It is a condition on the exchanges table.") from None


def _rating(text: str) -> str:
    if text in _BY_RATING:
        return _BY_RATING[text]
    if bound := re.fullmatch(r"([1-5])(\+|-([1-5]))?", text):
        highest = 5 if bound[2] == "+" else bound[3] or bound[1]
        return f"{_RATED} and ({_SCORES}) between {bound[1]} and {highest}"
    raise UsageError(f"bad --rating {text!r}: give {', '.join(RATINGS)}, or a score such as 5, 4+ or 1-2.")
