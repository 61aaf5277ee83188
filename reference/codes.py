"""docs/finding-codes.md, from the rules in tapbench/diagnose/."""

from reference.markdown import table
from tapbench.diagnose.formats import FORMATS
from tapbench.diagnose.judge import RULES
from tapbench.diagnose.registry import Rule
from tapbench.diagnose.stages import STAGES, stage_of

_OPENING = """\
# Finding codes

Tool calling passes through four layers. A finding names the layer that broke, gives the exchange's own figures or
text as evidence, and says what to change on the server at hand. If the evidence points to a fault but does not prove
it, the finding says that it is inferred. A fault of the connection is shown apart, and stored with `layer` 3.

A finding gives way to one that explains it, so that only the first cause is blamed. A fault in a request's history is
raised on the exchange where it first shows, not on every later turn.
"""
_FORMATS = """\
## Call markup

`unparsed-tool-call` knows these formats by their markers. It also finds JSON, Python-style and ReAct calls, and other
markup around an offered tool's name, in the first and last 16,000 characters of a reply.
"""
_LIMITS = """\
## Limits

- `narrated-call` and `tools-not-sent` read English only, and stay silent when in doubt. The test for a quoted example
  also reads English only, apart from code fences.
- A server's error is recognised by its words. Any other is an `upstream-error` that quotes them and guesses no cause.
- `request-rejected` needs an error that speaks of the message or the setting. `format-ignored` checks JSON only.
- `compaction-loop` needs both summaries in one conversation, and a recheck joins no stored conversations.
- Without probes, `tools-dropped` is missed when the tools are small beside the messages.
- `prompt-bloat` and `overflow-spiral` need the context's size, from a probe, the server's error or `num_ctx`.
- `schema-violation` skips a `pattern` that RE2 cannot run (lookaround, a backreference, a count over 1,000), and
  one on which validators differ, such as `\\w` against `é`.
"""


def page() -> str:
    parts = [_OPENING]
    for stage in STAGES:
        rules = sorted((rule for rule in RULES.values() if stage_of(rule) == stage), key=lambda rule: rule.code)
        rows = [(_code(r.code), r.severity, " ".join((r.detect.__doc__ or "").split()), _gives_way(r)) for r in rules]
        parts += [
            f"## {stage.name.capitalize()}: {stage.meaning}",
            table(("code", "severity", "raised when", "gives way to"), rows),
        ]
    families = sorted({form.family for form in FORMATS}, key=str.lower)
    markers = [(name, ", ".join(_markers(name))) for name in families]
    parts += [_FORMATS, table(("format", "markers"), markers), _LIMITS]
    return "\n\n".join(part.rstrip() for part in parts)


def _gives_way(rule: Rule) -> str:
    return ", ".join(_code(other.code) for other in RULES.values() if rule.gives_way_to(other))


def _markers(family: str) -> list[str]:
    return list(dict.fromkeys(_code(form.marker) for form in FORMATS if form.family == family))


def _code(text: str) -> str:
    return f"`` {text} ``" if "`" in text else f"`{text}`"
