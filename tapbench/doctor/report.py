"""What the doctor found: a line for each check, and at most one of them failed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from tapbench.describe.findings import finding_lines
from tapbench.diagnose.observation import Finding
from tapbench.output.document import Block, Heading

CheckName: TypeAlias = Literal["server", "context", "tools", "call", "parse", "result"]
CheckStatus: TypeAlias = Literal["ok", "failed", "unknown", "not checked"]

CHECKS: dict[CheckName, tuple[int | None, str]] = {
    "server": (None, "the server answers"),
    "context": (None, "the context"),
    "tools": (1, "tools reach the prompt"),
    "call": (2, "the model calls"),
    "parse": (3, "the server parses"),
    "result": (4, "a result can be sent back"),
}


@dataclass(frozen=True, slots=True)
class Check:
    name: CheckName
    layer: int | None
    status: CheckStatus
    evidence: str = ""
    fix: str | None = None
    code: str | None = None
    """The code of the finding behind a failure, where there is one."""


@dataclass(frozen=True, slots=True)
class DoctorReport:
    target: str
    url: str
    model: str | None
    context: int | None
    ok: bool
    """A call was made, parsed and answered. It can be false with no failed check, if the evidence blames none."""
    checks: tuple[Check, ...]
    warnings: tuple[Finding, ...]


def check(
    name: CheckName, status: CheckStatus, evidence: str = "", fix: str | None = None, code: str | None = None
) -> Check:
    return Check(name, CHECKS[name][0], status, evidence, fix, code)


def report_page(report: DoctorReport) -> list[Block]:
    blocks: list[Block] = [
        Heading(report.url + (f", model {report.model}" if report.model else "")),
        "\n".join(map(_line, report.checks)),
    ]
    if report.warnings:
        blocks.append("\n".join(("Also seen:", *map(finding_lines, report.warnings))))
    return [*blocks, _verdict(report.checks, report.ok)]


def _line(checked: Check) -> str:
    status = checked.status.upper() if checked.status == "failed" else checked.status
    label = (f"layer {checked.layer}: " if checked.layer else "") + CHECKS[checked.name][1]
    code = f"{checked.code}: " if checked.code else ""
    return f"{status:12} {label:35} {code}{checked.evidence}".rstrip()


def _verdict(checks: Sequence[Check], ok: bool) -> str:
    if ok:
        return "Tool calling works on this server."
    fixes = [f"Fix: {checked.fix}" for checked in checks if checked.fix]
    blamed = any(checked.status == "failed" for checked in checks)
    return "\n".join(fixes if blamed else ("Tool calling did not work, but the evidence blames no one layer.", *fixes))
