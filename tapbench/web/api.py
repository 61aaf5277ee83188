"""The JSON API under /-/api/. It calls what the commands call.

A request names targets from the settings and batteries that ship with tapbench. No URL, command, path or SQL is taken.
"""

from collections.abc import Collection, Sequence
from typing import Annotated, Any

from datasette import Response
from msgspec import Meta

from replay import edits
from replay import plan as replay_plan
from replay.engine import REPLAY
from tapbench import kinds, ratings
from tapbench.ask import engine as ask
from tapbench.bench import plan as bench_plan
from tapbench.bench.engine import BENCH
from tapbench.bench.loading import bundled_names, load_battery
from tapbench.config import Target
from tapbench.diagnose.known_codes import check_codes
from tapbench.errors import TapbenchError, UsageError
from tapbench.ratings import report as standings
from tapbench.runs import DEFAULT_TIMEOUT_S
from tapbench.runs.lifecycle import RunKind, RunRequest
from tapbench.runs.started.variants import variants_of
from tapbench.store.database import writing
from tapbench.store.runs import Contender
from tapbench.store.selection import Selection, parse_time
from tapbench.validation import FieldTypes, Text, check_fields, suggestion
from tapbench.web.visit import Visit, as_json
from tapbench.wire import jsontext

_Number = Annotated[int, Meta(gt=0, le=2**63 - 1, description="a whole number above 0")]
_Repeat = Annotated[int, Meta(ge=1, le=100, description="a whole number from 1 to 100")]
_Flag = Annotated[bool, Meta(description="true or false")]
# An empty list is refused, since as a filter it would select everything.
_Texts = Annotated[list[str], Meta(min_length=1, description="a list of one or more strings")]
_Ids = Annotated[list[_Number], Meta(min_length=1, description="a list of one or more ids")]
_Scores = Annotated[dict[str, dict[str, Any]], Meta(description='an object such as {"a": {"overall": 4}}')]
_RUN_FIELDS = {"to": _Texts, "repeat": _Repeat}
_FILTERS = {
    "exchanges": _Ids,
    "sessions": _Ids,
    "conversations": _Ids,
    "clients": _Texts,
    "upstreams": _Texts,
    "findings": _Texts,
    "since": Text,
    "limit": _Number,
}
_VOTE_FIELDS = {"pair": Text, "choice": Text, "scores": _Scores, "note": Text, "rater": Text}
_SCORE_FIELDS = {"exchange": _Number, "score": _Number, "note": Text, "rater": Text}


def start_ask(visit: Visit) -> Response:
    given = _read_body(visit, {"prompt": Text, "tags": _Texts, **_RUN_FIELDS}, "prompt")
    contenders = list(
        map(Contender, _targets(visit, given["to"] if "to" in given else visit.site.config.default_contenders()))
    )
    tags, repeats = given.get("tags", ()), given.get("repeat", 1)
    return _start(visit, ask.ASK, ask.new_run([given["prompt"]], tags, contenders, repeats))


def start_replay(visit: Visit) -> Response:
    given = _read_body(visit, {**_FILTERS, "follow": _Flag, **_RUN_FIELDS}, "to")
    contenders = list(map(edits.contender, _targets(visit, given["to"])))
    check_codes(given.get("findings", ()), "findings")
    selection = Selection(
        ids=tuple(given.get("exchanges", ())),
        sessions=tuple(given.get("sessions", ())),
        upstreams=tuple(given.get("upstreams", ())),
        conversations=tuple(given.get("conversations", ())),
        clients=tuple(given.get("clients", ())),
        findings=tuple(given.get("findings", ())),
        since=parse_time(given["since"]) if "since" in given else None,
        limit=given.get("limit"),
    )
    work = replay_plan.choose(visit.db, selection, given.get("repeat", 1), given.get("follow", False))
    return _start(visit, REPLAY, replay_plan.request(visit.db, work, contenders), timeout_s=None)


def start_bench(visit: Visit) -> Response:
    given = _read_body(visit, {"batteries": _Texts, **_RUN_FIELDS}, "batteries", "to")
    batteries = list(map(load_battery, _known(given["batteries"], bundled_names(), "battery that ships with tapbench")))
    contenders, repeats = list(map(bench_plan.contender, _targets(visit, given["to"]))), given.get("repeat", 1)
    return _start(visit, BENCH, bench_plan.new_run(batteries, contenders, repeats))


def progress(visit: Visit) -> Response:
    return as_json(visit.site.jobs.progress(visit.db, visit.id))


def stop(visit: Visit) -> Response:
    visit.site.jobs.stop(visit.id)
    now = visit.site.jobs.progress(visit.db, visit.id)
    if now.status == "running":
        raise TapbenchError(f"run {now.run_id} was not started here. Stop it where it was started.")
    return as_json(now)


def run_report(visit: Visit) -> Response:
    return as_json(kinds.report(visit.db, visit.id, visit.rater, mute=visit.site.config.mute).data)


def report(visit: Visit) -> Response:
    return as_json(standings.build(visit.db, visit.number("days"), visit.query.get("tag")))


def next_pair(visit: Visit) -> Response:
    db, run_id = visit.db, visit.number("run")
    pair = ratings.next_pair(db, visit.rater, run_id=run_id)
    return as_json({"pair": pair, "pairs_waiting": ratings.waiting(db, visit.rater, run_id)})


def rate(visit: Visit) -> Response:
    if "exchange" in _read_body(visit, _VOTE_FIELDS | _SCORE_FIELDS):
        given = _read_body(visit, _SCORE_FIELDS, "score")
        ratings.score_exchange(visit.db, given["exchange"], given["score"], _rater(visit, given), given.get("note"))
        return as_json({"exchange_id": given["exchange"], "score": given["score"]})
    given = _read_body(visit, _VOTE_FIELDS, "pair")
    if "choice" not in given and "scores" not in given:
        raise UsageError(f"give scores, or a choice: {', '.join(ratings.CHOICES)}.")
    db, key, rater = visit.db, given["pair"], _rater(visit, given)
    with writing(db):
        for side, scores in given.get("scores", {}).items():
            ratings.score_side(db, key, side, scores, rater, visit.site.config.rubric)
        blind = ratings.vote(db, key, given["choice"], rater, given.get("note")) if "choice" in given else None
        a, b = ratings.reveal(db, key, rater) or (None, None)
    return as_json({"blind": blind, "a": a, "b": b})


def undo(visit: Visit) -> Response:
    given = _read_body(visit, {"pair": Text, "rater": Text}, "pair")
    ratings.undo(visit.db, given["pair"], _rater(visit, given))
    return as_json({"pair": given["pair"]})


def unknown(visit: Visit) -> Response:
    return as_json({"error": "the API has no such route."}, 404)


def _read_body(visit: Visit, types: FieldTypes, *required: str) -> dict[str, Any]:
    """Return the checked fields of the request's JSON body. A null counts as left out."""
    try:
        body = jsontext.loads_clean(visit.body.decode())
    except ValueError:
        body = None
    if not isinstance(body, dict):
        raise UsageError("the body must be a JSON object.")
    given = {name: value for name, value in body.items() if value is not None}
    check_fields(given, types, required)
    return given


def _rater(visit: Visit, given: dict[str, Any]) -> str:
    return given.get("rater") or visit.rater


def _known(names: Sequence[str], known: Collection[str], what: str) -> Sequence[str]:
    for name in names:
        if name not in known:
            raise UsageError(f"{name!r} is not a {what}.{suggestion(name, known)}")
    return list(dict.fromkeys(names))


def _targets(visit: Visit, names: Sequence[str]) -> list[Target]:
    configured = visit.site.config.targets
    return variants_of([configured[name] for name in _known(names, configured, "target in tapbench.toml")])


def _start(visit: Visit, kind: RunKind[Any], new: RunRequest, timeout_s: float | None = DEFAULT_TIMEOUT_S) -> Response:
    run_id = visit.site.jobs.start(visit.db, kind, new, timeout_s, visit.site.config)
    return as_json(visit.site.jobs.progress(visit.db, run_id), 202)
