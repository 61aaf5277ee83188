"""The routes of the JSON API that dismiss a fault and start `verify`."""

from datasette import Response

from tapbench.errors import UsageError
from tapbench.store import faults
from tapbench.validation import Text
from tapbench.verify.engine import VERIFY
from tapbench.verify.plan import new_run
from tapbench.web.api_fields import Ids, read_body
from tapbench.web.targets import named_targets
from tapbench.web.visit import Visit, as_json


def dismiss(visit: Visit) -> Response:
    read_body(visit, {})
    fault = faults.dismiss(visit.db, visit.id)
    return as_json({"id": fault.id, "state": fault.state})


def start_verify(visit: Visit) -> Response:
    given, site = read_body(visit, {"faults": Ids, "to": Text}), visit.site
    target, *variants = named_targets(visit, [given["to"]]) if "to" in given else [None]
    if variants:
        raise UsageError(f"target {given['to']} has several variants, and verify checks one server.")
    run = new_run(visit.db, given.get("faults", ()), target, site.config)
    if not run.tasks:
        raise UsageError("no fault is open.")
    return as_json(site.jobs.progress(visit.db, site.jobs.start(visit.db, VERIFY, run, None, site.config)), 202)
