"""The routes of the JSON API that start and follow runs. They call what the commands call.

A request names targets from the settings and batteries that ship with tapbench. No URL, command, path or SQL is taken.
"""

from collections.abc import Collection
from typing import Annotated, Any

from datasette import Response
from msgspec import Meta

from replay import edits
from replay import plan as replay_plan
from replay.engine import REPLAY
from tapbench import kinds
from tapbench.ask import engine as ask
from tapbench.bench import plan as bench_plan
from tapbench.bench.engine import BENCH
from tapbench.bench.loading import bundled_names, load_battery
from tapbench.diagnose.known_codes import check_codes
from tapbench.errors import TapbenchError, UsageError
from tapbench.output.commands import pasteable
from tapbench.runs import DEFAULT_TIMEOUT_S
from tapbench.runs.lifecycle import ExistingRun, RunKind, RunRequest
from tapbench.store import runs
from tapbench.store.runs import Contender
from tapbench.store.selection import Selection, parse_time
from tapbench.validation import Text, Texts
from tapbench.web.api_fields import Flag, Ids, Number, SomeTexts, read_body
from tapbench.web.continuing import needs_terminal, servers_to_start
from tapbench.web.targets import known_names, named_targets
from tapbench.web.visit import Visit, as_json

_Repeat = Annotated[int, Meta(ge=1, le=100, description="a whole number from 1 to 100")]
_EDITS = {"set": SomeTexts, "system": Text, "keep_tools": SomeTexts, "drop_tools": SomeTexts}
_RUN_FIELDS = {"to": SomeTexts, "repeat": _Repeat}
_FILTERS = {
    "exchanges": Ids,
    "sessions": Ids,
    "conversations": Ids,
    "clients": SomeTexts,
    "upstreams": SomeTexts,
    "findings": SomeTexts,
    "since": Text,
    "limit": Number,
}


def start_ask(visit: Visit) -> Response:
    given = read_body(visit, {"prompt": Text, "tags": SomeTexts, **_RUN_FIELDS}, "prompt")
    contenders = list(
        map(Contender, named_targets(visit, given["to"] if "to" in given else visit.site.config.default_contenders()))
    )
    tags, repeats = given.get("tags", ()), given.get("repeat", 1)
    return _start(visit, ask.ASK, ask.new_run([given["prompt"]], tags, contenders, repeats))


def start_replay(visit: Visit) -> Response:
    given = read_body(visit, {**_FILTERS, **_EDITS, "follow": Flag, "baseline": Flag, **_RUN_FIELDS, "to": Texts})
    targets, with_baseline = named_targets(visit, given.get("to", ())), given.get("baseline", False)
    if not (targets or with_baseline):
        raise UsageError(f"to {'must be' if 'to' in given else 'is missing: give'} a list of one or more strings.")
    if given.keys() & _EDITS.keys() and not targets:
        raise UsageError("edits apply to the targets in `to`, and there is none.")
    changes = edits.Edits(**{name: given[name] for name in _EDITS if name in given})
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
    if unmatched := replay_plan.warnings(visit.db, work, changes):  # a page has no place for a warning
        raise UsageError(" ".join(unmatched))
    contenders = replay_plan.contenders(visit.db, visit.site.config, work, targets, changes, with_baseline)
    return _start(visit, REPLAY, replay_plan.request(visit.db, work, contenders), timeout_s=None)


def start_bench(visit: Visit) -> Response:
    given = read_body(visit, {"batteries": SomeTexts, **_RUN_FIELDS}, "batteries", "to")
    batteries = list(
        map(load_battery, known_names(given["batteries"], bundled_names(), "battery that ships with tapbench"))
    )
    contenders, repeats = list(map(bench_plan.contender, named_targets(visit, given["to"]))), given.get("repeat", 1)
    return _start(visit, BENCH, bench_plan.new_run(batteries, contenders, repeats))


def continue_run(visit: Visit) -> Response:
    """Run the trials that are missing. A replay may be given its baseline first."""
    given, added = read_body(visit, {"to": Texts, "baseline": Flag}), []
    if given.get("baseline"):
        work = replay_plan.of_run(visit.db, visit.id)
        added = replay_plan.contenders(visit.db, visit.site.config, work, [], edits.Edits(), True)
    return _go_on(visit, ExistingRun(visit.id, added), given.get("to", ()))


def retry_run(visit: Visit) -> Response:
    """Send the trials that failed again, and run those that are missing."""
    return _go_on(visit, ExistingRun(visit.id, retry_errors=True), read_body(visit, {"to": Texts}).get("to", ()))


def _go_on(visit: Visit, request: ExistingRun, ticked: Collection[str]) -> Response:
    run, contenders = runs.get(visit.db, request.id), runs.contenders(visit.db, request.id)
    runs.refuse_imported(visit.db, run.id)
    kind = next((kind for kind in kinds.KINDS if kind.name == run.kind), None)
    if kind is None:
        raise TapbenchError(f"run {run.id} is of a kind that this version lacks, {run.kind}. Upgrade it.")
    if why := needs_terminal(visit.site.config, contenders):
        raise TapbenchError(f"{why}. Go on at the terminal: {pasteable(run.kind, '--resume', run.id)}")
    if unnamed := next((name for name in servers_to_start(contenders) if name not in ticked), None):
        raise UsageError(f"{unnamed} starts a server, so name it in `to`.")
    return _start(visit, kind, request, DEFAULT_TIMEOUT_S if kind in (ask.ASK, BENCH) else None)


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


def unknown(visit: Visit) -> Response:
    return as_json({"error": "the API has no such route."}, 404)


def _start(visit: Visit, kind: RunKind[Any], new: RunRequest, timeout_s: float | None = DEFAULT_TIMEOUT_S) -> Response:
    run_id = visit.site.jobs.start(visit.db, kind, new, timeout_s, visit.site.config)
    return as_json(visit.site.jobs.progress(visit.db, run_id), 202)
