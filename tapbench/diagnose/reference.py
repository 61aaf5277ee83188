"""The page on finding codes, made from the rules. `python -m tapbench.diagnose.reference` prints it."""

import sys

from tapbench.diagnose.formats import FORMATS
from tapbench.diagnose.judge import RULES
from tapbench.diagnose.model import LAYERS

_OPENING = """\
# Finding codes

<!-- Generated: python -m tapbench.diagnose.reference > docs/finding-codes.md -->

Tool calling passes through four layers. A finding names the layer that broke, gives the exchange's own figures or
text as evidence, and says what to change on the server at hand. If the evidence points to a fault but does not prove
it, the finding says that it is inferred.

A finding gives way to one that explains it, so that only the first cause is blamed. A fault in a request's history is
raised on the exchange where it first shows, not on every later turn.
"""
_FORMATS = """\
## Call markup

`unparsed-tool-call` knows these formats by their markers. It also finds JSON, Python-style and ReAct calls, and other
markup around an offered tool's name, in the first and last 16,000 characters of a reply.

| format | markers |
| --- | --- |"""
_LIMITS = """
## Limits

- `narrated-call` and `tools-not-sent` read English only. So does the test for a quoted example, apart from code fences.
- Without probes, `tools-dropped` is missed when the tools are small beside the messages.
- `prompt-bloat` and `overflow-spiral` need the context's size, from a probe, the server's error or `num_ctx`.
- `schema-violation` runs a `pattern` only if its worst case is cheap, so never one with a repeated group.
"""


def page() -> str:
    lines = [_OPENING]
    for layer, title in LAYERS.items():
        lines += [f"## Layer {layer}: {title}\n", "| code | severity | raised when | gives way to |"]
        lines.append("| --- | --- | --- | --- |")
        for rule in sorted((rule for rule in RULES.values() if rule.layer == layer), key=lambda rule: rule.code):
            unless = ", ".join(f"`{code}`" for code in rule.unless)
            lines.append(f"| `{rule.code}` | {rule.severity} | {rule.description} | {unless} |")
        lines.append("")
    lines.append(_FORMATS)
    for family in sorted({form.family for form in FORMATS}, key=str.lower):
        markers = ", ".join(_code(form.marker) for form in FORMATS if form.family == family)
        lines.append(f"| {family} | {markers} |")
    return "\n".join([*lines, _LIMITS])


def _code(marker: str) -> str:
    escaped = marker.replace("|", "\\|")
    return f"`` {escaped} ``" if "`" in marker else f"`{escaped}`"


if __name__ == "__main__":
    sys.stdout.buffer.write(page().encode())
