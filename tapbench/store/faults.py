"""Reads the `faults` table, and sets the states that a person, `verify` or an import decides."""

import sqlite3
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import PureWindowsPath
from typing import Literal, TypeAlias

from tapbench.diagnose.observation import SEVERITIES, Severity
from tapbench.errors import NotFound
from tapbench.output.commands import pasteable
from tapbench.store.database import Db, timestamp, update
from tapbench.store.fault_states import clean_needed_for
from tapbench.store.selection import Selection, condition_in_id_order, pinned_to_ids, reporting_bad_where
from tapbench.wire.exchange import UNDATED

FaultState: TypeAlias = Literal["open", "gone", "fixed", "dismissed"]

_SELECT = f"""select t.id, t.code, t.cause, client, upstream, state, count, first_exchange_id, last_exchange_id,
                    last_at, (select writer = '{UNDATED}' from exchanges where id = last_exchange_id) as undated,
                    clean, needed, layer, severity, inferred, evidence, fix
             from faults t cross join findings f
             on f.exchange_id = last_exchange_id and f.code = t.code and f.cause = t.cause"""
_FAULTS_OF_EXCHANGE = """findings f cross join exchanges e on e.id = exchange_id cross join faults t
    on (t.client, t.upstream, t.code, t.cause) = (e.client, e.upstream, f.code, f.cause)
    where exchange_id = ? and origin = 'proxy'"""
_LATEST = """select max(id) from (
    select id, upstream, origin, messages_count from exchanges indexed by exchanges_by_client
    where client = :client and id > :last and started_at >= (select last_at from faults where id = :id)
    order by id desc limit 200)
    where upstream = :upstream and origin = 'proxy' and messages_count is not null"""
_LATER = {
    "open": _LATEST,
    "dismissed": _LATEST,
    "gone": "select min(exchange_id) from clean_chances where fault_id = :id",
    "fixed": """select max(e.id) from trials t cross join exchanges e on e.trial_id = t.id where passed
                and run_id in (select id from runs where kind = 'verify'
                               and started_at = (select settled_at from faults where id = :id))
                and task glob 'fault-' || :id || '-*'""",
}
_SERVER = """select model_file, template_hash, context, build from exchanges e indexed by exchanges_by_client
             cross join probes on exchange_id = e.id cross join snapshots s on s.id = snapshot_id
             where client = :client and +upstream = :upstream and e.id between :low and :high
             and model is (select model from exchanges where id = :high) order by e.id desc limit 1"""
_BODY = "(select sha256 from requests r where r.exchange_id = e.id) as body"
_NEARBY = 200


@dataclass(frozen=True, slots=True)
class Fault:
    """A row of `faults`, with the words of its latest finding."""

    id: int
    code: str
    cause: str
    client: str
    upstream: str
    state: FaultState
    count: int
    first_exchange_id: int
    last_exchange_id: int
    last_at: str
    undated: bool
    """`last_at` is a stand-in."""
    clean: int
    """The exchanges since its last finding that could have shown it, up to 20."""
    needed: int | None
    """How many of those make it `gone`. None until the first has come."""
    layer: int
    severity: Severity
    inferred: bool
    evidence: str
    fix: str


@dataclass(frozen=True, slots=True)
class ServerState:
    """What is known of a server at the time of an exchange."""

    model: str | None = None
    """The name that its replies gave."""
    model_file: str | None = None
    template: str | None = None
    context: int | None = None
    build: str | None = None


def get(db: Db, fault_id: int) -> Fault:
    row = db.execute(f"{_SELECT} where t.id = ?", (fault_id,)).fetchone()
    if row is None:
        raise NotFound(f"there is no fault {fault_id}. `{pasteable('findings')}` gives each fault's number.")
    return _fault(row)


def listed(db: Db, mute: Collection[str] = ()) -> list[Fault]:
    """List the faults: open ones first, then by severity, lowest layer and frequency."""
    return _in_order(db.execute(_SELECT).fetchall(), mute)


def of_exchanges(db: Db, selection: Selection, mute: Collection[str] = ()) -> list[Fault]:
    """List the faults that have a finding among the selected exchanges, in the order of `listed`."""
    if not selection.filters():
        return listed(db, mute)
    where, values = condition_in_id_order(pinned_to_ids(db, selection))
    with reporting_bad_where(selection):
        rows = db.execute(
            f"""{_SELECT} where (client, upstream, t.code, t.cause) in (
                  select client, upstream, code, cause
                  from (select id as chosen, client, upstream from exchanges where {where} and +origin = 'proxy')
                  cross join findings on exchange_id = chosen)""",
            values,
        ).fetchall()
    return [fault for fault in _in_order(rows, mute) if not selection.findings or fault.code in selection.findings]


def dismiss(db: Db, fault_id: int) -> Fault:
    """Mark a fault as dismissed, which no later finding undoes. Return it."""
    get(db, fault_id)
    update(db, "faults", fault_id, {"state": "dismissed", "settled_at": timestamp()})
    return get(db, fault_id)


def mark_fixed(db: Db, fault_id: int, as_of: str) -> None:
    """Mark a fault as fixed, unless it has come again since `as_of`."""
    sql = "update faults set state = 'fixed', settled_at = ?2 where id = ?1 and last_at <= ?2"
    db.execute(sql, (fault_id, as_of))


def reopen(db: Db, fault_id: int) -> None:
    """Open a fault that `verify` saw again, and start its count of clean chances anew."""
    db.execute("delete from clean_chances where fault_id = ?", (fault_id,))
    update(db, "faults", fault_id, {"state": "open", "settled_at": None, "clean": 0})


def past_in_exchange(db: Db, exchange_id: int) -> list[dict[str, str]]:
    """Return the state of each of an exchange's faults that is not open, for an export."""
    sql = f"select t.code, t.cause, state, settled_at from {_FAULTS_OF_EXCHANGE} and state != 'open' order by 1, 2"
    return [dict(row) for row in db.execute(sql, (exchange_id,))]


def adopt_state(db: Db, key: tuple[str, str, str, str], state: FaultState, settled_at: str) -> None:
    """Take an imported state for (client, upstream, code, cause), unless this database knows something later."""
    db.execute(
        """update faults set state = ?5, settled_at = ?6 where (client, upstream, code, cause) = (?1, ?2, ?3, ?4)
           and state != 'dismissed' and (?5 = 'dismissed' or last_at <= ?6)
           and (state != 'fixed' or (?5 != 'gone' and settled_at < ?6))""",
        (*key, state, settled_at),
    )


def clean_needed(db: Db, fault: Fault) -> int:
    return fault.needed or clean_needed_for(db, fault.id)


def own_exchanges(db: Db, fault: Fault, limit: int, *, local: bool) -> list[int]:
    """List a fault's latest exchanges, newest first and each request once. `local` leaves out imported ones."""
    rows = db.execute(
        f"""select e.id, {_BODY} from findings cross join exchanges e on e.id = exchange_id
            where (client, upstream, code, cause, origin) = (?, ?, ?, ?, 'proxy')
            and not (? and e.id in imported_exchanges) order by exchange_id desc limit {_NEARBY}""",
        (fault.client, fault.upstream, fault.code, fault.cause, local),
    )
    return _each_request_once(rows.fetchall())[:limit]


def healthy_exchanges(db: Db, fault: Fault, limit: int, *, local: bool) -> list[int]:
    """List the latest answered exchanges of a fault's client and upstream that have no finding, calls first."""
    rows = db.execute(
        f"""select id, {_BODY}, tool_calls_count from exchanges e indexed by exchanges_by_client
            where client = ? and +upstream = ? and origin = 'proxy' and messages_count is not null
            and outcome = 'complete' and status < 300 and error is null and not (? and id in imported_exchanges)
            and not exists (select 1 from findings where exchange_id = e.id) order by id desc limit {_NEARBY}""",
        (fault.client, fault.upstream, local),
    )
    return _each_request_once(sorted(rows, key=lambda row: not row["tool_calls_count"]))[:limit]


def server_at(db: Db, exchange_id: int) -> ServerState:
    """Describe the server at the time of an exchange. One that failed borrows from its client's just before it."""
    own = db.execute("select client, upstream, id as high from exchanges where id = ?", (exchange_id,)).fetchone()
    near = {**own, "low": exchange_id - _NEARBY}
    file, *others = db.execute(_SERVER, near).fetchone() or (None,)
    named = db.execute(
        """select served_model from exchanges where id between :low and :high and +client = :client
           and +upstream = :upstream and served_model is not null
           and model is (select model from exchanges where id = :high) order by id desc limit 1""",
        near,
    ).fetchone()
    return ServerState(named and named[0], file_name(file), *others)


def file_name(path: str | None) -> str | None:
    """Return the last part of a path on the server's machine, which may use either separator."""
    return path and PureWindowsPath(path).name


def exchange_to_compare(db: Db, fault: Fault) -> int | None:
    """Find the exchange that shows a fault's server after it: the one that ended the fault, or else the latest."""
    known = {"id": fault.id, "client": fault.client, "upstream": fault.upstream, "last": fault.last_exchange_id}
    found: int | None = db.execute(_LATER[fault.state], known).fetchone()[0]
    return found


def ended_by(db: Db, exchange_id: int) -> list[Fault]:
    """List the faults that became `gone` with this exchange."""
    sql = f"""{_SELECT} where state = 'gone' and (client, upstream, settled_at) =
              (select client, upstream, started_at from exchanges where id = ?1)
              and exists (select 1 from clean_chances c where fault_id = t.id and c.exchange_id = ?1)"""
    return _in_order(db.execute(sql, (exchange_id,)).fetchall(), ())


def states_in_exchange(db: Db, exchange_id: int) -> dict[tuple[str, str], tuple[int, FaultState]]:
    """Map the code and cause of each of an exchange's findings to its fault's id and state."""
    rows = db.execute(f"select t.code, t.cause, t.id, state from {_FAULTS_OF_EXCHANGE}", (exchange_id,))
    return {(code, cause): (fault_id, state) for code, cause, fault_id, state in rows}


def _each_request_once(rows: Sequence[sqlite3.Row]) -> list[int]:
    first_of: dict[object, int] = {}
    for row in rows:
        first_of.setdefault(row["body"], row["id"])
    return list(first_of.values())


def _in_order(rows: Sequence[sqlite3.Row], mute: Collection[str]) -> list[Fault]:
    found = (_fault(row) for row in rows if row["code"] not in mute)
    return sorted(found, key=lambda f: (f.state != "open", SEVERITIES.index(f.severity), f.layer, -f.count, f.id))


def _fault(row: sqlite3.Row) -> Fault:
    return Fault(**{**row, "inferred": bool(row["inferred"]), "undated": bool(row["undated"])})
