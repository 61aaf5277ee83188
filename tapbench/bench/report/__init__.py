"""The report of a bench run: `build` reads it from the database, and `blocks` lays it out."""

from tapbench.bench.report.layout import blocks
from tapbench.bench.report.summary import BenchReport, build

__all__ = ["BenchReport", "blocks", "build"]
