"""Templates to HTML. Every value is escaped, and its control characters spelled out; no template marks one as safe."""

import dataclasses
import json
from datetime import datetime
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from tapbench.describe.call_arguments import arguments_html
from tapbench.describe.line import local_time, state
from tapbench.diagnose.stages import stage_of
from tapbench.output import text
from tapbench.output.commands import pasteable, with_pasteable_commands
from tapbench.output.document import Heading, Table
from tapbench.output.markdown import markdown_html
from tapbench.output.text_diff import diff_html
from tapbench.web.access import signed_in
from tapbench.wire import jsontext

TEMPLATES = Path(__file__).with_name("templates")
STATIC = Path(__file__).with_name("static")
_MAX_UNINDENTED_CHARS = 100


def render(template: str, **values: Any) -> str:
    return _ENVIRONMENT.get_template(template).render(values)


def _pretty(source: str) -> str:
    """Indent long JSON, and return any other text unchanged."""
    if len(source) <= _MAX_UNINDENTED_CHARS or source.lstrip()[:1] not in ("{", "["):
        return source
    try:
        return json.dumps(jsontext.loads_strict(source), indent=2, ensure_ascii=False)
    except (ValueError, RecursionError):
        return source


def _local_zone() -> str:
    now = datetime.now().astimezone()
    offset = f"{now:%z}"
    return "UTC" if now.tzname() == "UTC" else f"{now.tzname()} (UTC{offset[:3]}:{offset[3:]})"


def _displayable(value: object) -> object:
    if value is None:
        return text.UNKNOWN
    return text.safe(value) if isinstance(value, str) and not isinstance(value, Markup) else value


_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.FileSystemLoader(TEMPLATES),
    autoescape=True,
    finalize=_displayable,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_ENVIRONMENT.globals |= {
    "stage_of": stage_of,
    "local_zone": _local_zone,
    "is_signed_in": signed_in.get,
    "pasteable": pasteable,
    "with_pasteable_commands": with_pasteable_commands,
}
_ENVIRONMENT.globals["diff_html"] = diff_html
_ENVIRONMENT.tests |= {"heading": lambda b: isinstance(b, Heading), "table": lambda b: isinstance(b, Table)}
_ENVIRONMENT.filters |= {
    "number": text.number,
    "counted": text.counted,
    "percent": text.percent,
    "duration": text.duration,
    "size": text.size,
    "dollars": text.dollars,
    "one_line": text.one_line,
    "time": local_time,
    "state": state,
    "pretty": _pretty,
    "with_text": lambda message, words: dataclasses.replace(message, text=words),
    "markdown_html": markdown_html,
    "arguments_html": arguments_html,
    "json": jsontext.dumps,
}
