"""Executes a stored run with a test's own work in place of its kind's."""

from tapbench.runs.lifecycle import RunKind, resume
from tapbench.runs.runner import RunOptions


def execute(database, run_id, work, kind="ask", **options):
    return resume(database, RunKind(kind, work, None, None), run_id, RunOptions(**options))
