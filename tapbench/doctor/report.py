"""What the doctor found: its verdict, a line for each check (at most one fails), and each API and agent."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from tapbench.describe.findings import finding_lines
from tapbench.diagnose.observation import Finding
from tapbench.output.commands import with_pasteable_commands
from tapbench.output.document import Block, Heading
from tapbench.wire.dialects import DIALECTS
from tapbench.wire.model import Dialect

CheckName: TypeAlias = Literal["server", "context", "tools", "call", "parse", "result"]
CheckStatus: TypeAlias = Literal["ok", "failed", "unknown", "not checked"]
ApiStatus: TypeAlias = Literal["works", "failed", "unknown", "not offered"]
Fit: TypeAlias = Literal["yes", "partly", "no", "unknown"]

CHECKS: dict[CheckName, tuple[int | None, str]] = {
    "server": (None, "the server answers"),
    "context": (None, "the context"),
    "tools": (1, "tools reach the prompt"),
    "call": (2, "the model calls"),
    "parse": (3, "the server parses"),
    "result": (4, "a result can be sent back"),
}
_FAILURES: dict[CheckName, str] = {
    "server": "the server did not answer a plain request",
    "context": "the context is too small",
    "tools": "the tools do not reach the model",
    "call": "the model is shown the tool, and makes no usable call",
    "parse": "the server does not turn what the model writes into a usable call",
    "result": "a tool's result cannot be sent back to the model",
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
class ApiReport:
    api: Dialect
    path: str
    status: ApiStatus
    checks: tuple[Check, ...] = ()


@dataclass(frozen=True, slots=True)
class AgentFit:
    agent: str
    title: str
    api: Dialect
    works: Fit
    evidence: str = ""
    fix: str | None = None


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
    apis: tuple[ApiReport, ...] = ()
    """The first is chat completions, which `ok`, `checks` and `warnings` are about."""
    agents: tuple[AgentFit, ...] = ()


def check(
    name: CheckName, status: CheckStatus, evidence: str = "", fix: str | None = None, code: str | None = None
) -> Check:
    return Check(name, CHECKS[name][0], status, evidence, fix, code)


def api_report(api: Dialect, ok: bool, checks: Sequence[Check]) -> ApiReport:
    blamed = any(checked.status == "failed" for checked in checks)
    return ApiReport(api, DIALECTS[api].path, "works" if ok else "failed" if blamed else "unknown", tuple(checks))


def report_page(report: DoctorReport) -> list[Block]:
    blocks: list[Block] = [
        Heading(report.url + (f", model {report.model}" if report.model else "")),
        with_pasteable_commands(_verdict(report)),
        "\n".join(map(_line, report.checks)),
    ]
    if report.warnings:
        blocks.append("\n".join(("Also seen:", *map(finding_lines, report.warnings))))
    if report.agents:
        blocks += ["\n".join(map(_api_line, report.apis)), "\n".join(("Agents:", *map(_agent_line, report.agents)))]
    if fixes := _further_fixes(report):
        blocks.append(with_pasteable_commands("\n".join(fixes)))
    return blocks


def _api_line(api: ApiReport) -> str:
    """Give an API's status and, unless the checks above have given it, why it does not work."""
    last = [checked for checked in api.checks if checked.status in ("failed", "unknown")][-1:]
    why = [f"{_label(each)}: {_evidence(each)}" for each in last if api.status != "works"]
    return f"{api.status.replace('failed', 'FAILED'):12} {api.path:35} {''.join(why)}".rstrip()


def _agent_line(fit: AgentFit) -> str:
    return f"{fit.works:12} {fit.title:35} {fit.evidence}".rstrip()


def _further_fixes(report: DoctorReport) -> list[str]:
    """Return each fix for another API or for an agent once, with all that it is for."""
    given = {checked.fix for checked in report.checks}
    offers = [(api.path, checked.fix) for api in report.apis for checked in api.checks]
    names: dict[str, list[str]] = {}
    for name, fix in (*offers, *((fit.title, fit.fix) for fit in report.agents)):
        if fix and fix not in given:
            names.setdefault(fix, []).append(name)
    return [f"Fix for {', '.join(each)}: {fix}" for fix, each in names.items()]


def _line(checked: Check) -> str:
    status = checked.status.upper() if checked.status == "failed" else checked.status
    return f"{status:12} {_label(checked):35} {_evidence(checked)}".rstrip()


def _label(checked: Check) -> str:
    return (f"layer {checked.layer}: " if checked.layer else "") + CHECKS[checked.name][1]


def _evidence(checked: Check) -> str:
    return with_pasteable_commands(f"{checked.code}: {checked.evidence}" if checked.code else checked.evidence)


def _verdict(report: DoctorReport) -> str:
    checks = report.checks
    if report.ok:
        everywhere = all(api.status != "failed" for api in report.apis)
        ruled_out = ", ".join(fit.title for fit in report.agents if fit.works == "no")
        agents = f" As it is, these agents would not work: {ruled_out}." if ruled_out else ""
        return f"Tool calling works on this server{'' if everywhere else ', but not on every API'}.{agents}"
    fixes = [f"Fix: {checked.fix}" for checked in checks if checked.fix]
    blamed = next((checked for checked in checks if checked.status == "failed"), None)
    why = f": {_FAILURES[blamed.name]}" if blamed else ", but the evidence blames no one layer"
    opening = "Tool calling was not checked" if blamed and blamed.layer is None else "Tool calling did not work"
    return "\n".join((f"{opening}{why}.", *fixes))
