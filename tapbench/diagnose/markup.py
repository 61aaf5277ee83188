"""Find a tool call that was left in a reply's text.

Three searches run in turn: the known formats; a JSON object that names an offered tool; any other markup around an
offered tool's name. Each candidate must then not be a quoted example. Known markers are sought in the whole text,
the rest near its two ends, and only so many candidates are examined, so the time is linear in the text.
"""

import re
from collections.abc import Iterator, Set
from dataclasses import dataclass
from itertools import chain, islice

from tapbench.diagnose.documenting import documents_call
from tapbench.diagnose.formats import FORMATS
from tapbench.diagnose.prose import last_user_text, promises_action
from tapbench.diagnose.quoting import ends_in_prose, quoting_at
from tapbench.wire.model import Request, Tool
from tapbench.wire.plain_tools import plain_name, plain_tool
from tapbench.wire.shapes import as_object

_CANDIDATES = 24
_END_CHARS = 16_000
_NEAR = 400

_SYNTAX = re.compile(r"[<\[{(=@⟦【«✿]|CALL|Action Input")
_IDENTIFIER = re.compile(r"[\w-]+(?:\.[\w-]+)*")
_NAME_KEY = re.compile(r"""\b(?:name|tool|(?:tool|function|recipient)_name|function|action)["']?\s*(?::|=>)\s*["']$""")
_ARGUMENTS_KEY = re.compile(
    r"""\b(?:arguments|parameters|args(?!":\s*\[)|params|\w{0,8}input|tool_args)["']?\s*(?::|=>)"""
)
"""A list of `args` is how a settings file starts a program."""
_ARGUMENTS_FIRST = re.compile(r'\s{0,8}\[?\s{0,8}\{\s{0,8}"(?:arguments|parameters)"')
_DEFINITION = re.compile(r'"(?:parameters|input_schema)"\s*:\s*\{\s*"(?:type"\s*:\s*"object|properties")')
_OPENER = re.compile(
    r"(?:<[^<>\n]{1,60}>|<[\w|｜:.-]{1,40}(?: [^<>\n]{0,40})?[=: ]|\[{1,2}[A-Za-z_ ]{3,30}(?:\]{1,2}|[:=])"
    r"|[⟦【«][^\n]{0,30}?|[@%$#=]{2,3} ?\w{1,30}[@%$#=:]{0,3}|\bcall:|\bto=|>>>|✿\w{1,20}✿:)\s{0,8}[\"']?$"
)
_LOOSE_OPENER = re.compile(
    r"(?:<[|｜][^<>\n]{1,40}>|[^\w\s\"'`*(/.,:;-]{1,3}\w{0,12}(?i:call|tool|func|invoke|action)\w{0,12}[^\w\s]{1,3}"
    r"|\b[A-Z_]{0,12}(?:CALL|TOOL|FUNCTION):)\W{0,8}(?:\w{1,12}\W{1,4})?$"
)
"""Markup that may stand one word before the tool's name. It counts only if one of the tool's parameters follows."""
_CALLING_WORD = re.compile(r"call|tool|func|invoke|action|exec|\buse|<[|｜]|to=", re.IGNORECASE)
_HTML = re.compile(r"</?(?:a|b|i|u|p|em|strong|code|pre|tt|kbd|li|td|th|dt|dd|h\d|span|div|br|summary|think)\b")
_HTML_CHILD = re.compile(r"[^<>]*>\s*<(?:form|tr|thead|tbody)\b")
_INTRODUCES_EXAMPLE = re.compile(
    r"\bexample|\be\.g\.|for instance|like (?:this|so)|looks? like|such as|\bwould\b(?! like| need)"
    r"|\bformat|\bsyntax|\bsample"
    r"|\btemplate|\bmarkup|\bliteral|you (?:can|could|should) (?:call|use|write|send)|\bi (?:called|sent|used|ran)\b"
    r"|\b(?:contains|reads|says|emits|emitted|writes|wrote)\b(?!.*\.$)"
)
_ASKS_TO_SEE = re.compile(
    r"\b(?:example|syntax|markup|verbatim)\b(?![./]\w)|\b(?:how|what)\b[^.?]{0,40}\bwould you\b"
    r"|(?:not|n't|without) (?:actually )?(?:call|run|execut)|\b(?:calls?|json|format)\b[^.?]{0,40}\blooks? like"
    r"|\b(?:show|print|write|explain|what|how)\b[^.?]{0,40}\b(?:json|xml|payload|format|(?:tool|function).?calls?)\b"
)
_ABOUT_CALLS = re.compile(r"\b(?:tool|function|call|invo[ck])")


@dataclass(frozen=True, slots=True)
class TextCall:
    family: str | None
    """None for markup that is in no table."""
    tool: str | None
    start: int
    native: bool = False
    parser_name: str | None = None


def calls_in_text(text: str, request: Request) -> Iterator[TextCall]:
    """Yield the calls that are written in the text, the surest first."""
    if not _SYNTAX.search(text):
        return
    tools = {tool.name: tool for tool in request.tools if tool.name}
    # vLLM shows the model a namespace's tool under one joined name.
    tools |= {plain_name(tool): plain_tool(tool) for tool in request.tools if tool.name and tool.namespace}
    for candidates in (_in_known_formats(text, tools), _around_names(text, tools)):
        yield from (leak for leak in islice(candidates, _CANDIDATES) if not _is_quoted(text, leak, request))


def _positions(text: str, marker: str) -> Iterator[int]:
    """Yield the first few positions of a marker, and the last."""
    position = text.find(marker)
    for _ in range(_CANDIDATES // 3):
        if position < 0:
            return
        yield position
        position = text.find(marker, position + len(marker))
    if position >= 0:
        yield text.rfind(marker)


def _in_known_formats(text: str, tools: dict[str, Tool]) -> Iterator[TextCall]:
    for form in FORMATS:
        for start in _positions(text, form.marker):
            end = start + len(form.marker)
            after = text[end : end + _NEAR]
            if re.match(form.follows, after):
                words = (word.removeprefix("functions.").removesuffix(".call") for word in _IDENTIFIER.findall(after))
                tool = next((word for word in words if word in tools), None)
                yield TextCall(form.family, tool, start, True, form.parser_name)
            elif _is_cut_off(text[max(0, start - 2) : start], after):
                sharing = [each for each in FORMATS if each.marker == form.marker]
                if form is sharing[-1] and not any(re.match(each.follows, after) for each in sharing):
                    yield TextCall(form.family if len(sharing) == 1 else "native", None, start, True)


def _is_cut_off(before: str, after: str) -> bool:
    """Tell whether the reply ends at, or a word after, a marker that starts a line or a sentence."""
    return before.rstrip(" ")[-1:] in ("", "\n", ".", ">") and bool(re.fullmatch(r"\s*(?:<[^\s<>]*|[\w<|-]*)", after))


def _around_names(text: str, tools: dict[str, Tool]) -> Iterator[TextCall]:
    offsets = (0,) if len(text) <= _END_CHARS else (0, len(text) - _END_CHARS)
    for offset in offsets:
        part = text[offset : offset + _END_CHARS]
        places = chain.from_iterable(
            ((tool, offset + at) for at in _positions(part, tool.name)) for tool in tools.values()
        )
        for tool, position in islice(places, 8 * _CANDIDATES):
            before = text[max(0, position - 120) : position].removesuffix("functions.")
            after = text[position + len(tool.name) : position + len(tool.name) + _NEAR]
            if re.search(r"[\w-]$", before[-1:]) or re.match(r"[\w-]", after):
                continue
            place = (tool, position, before, after)
            if leak := _as_json(text, *place) or _as_markup(*place) or _as_plain_call(*place):
                yield leak


def _as_json(text: str, tool: Tool, position: int, before: str, after: str) -> TextCall | None:
    if re.search(r'\{\s*"$', before) and re.match(r'"\s*:\s*\{', after) and _has_parameter(tool, after):
        return TextCall("JSON", tool.name, position - len(before) + before.rfind("{"))
    if _NAME_KEY.search(before) and _ARGUMENTS_FIRST.match(text):
        return TextCall("JSON", tool.name, 0)
    nearby = text[max(0, position - _NEAR) : position]
    bracket = re.search(r"(?:\[\s{0,8})?\{", nearby)
    if not bracket or not _NAME_KEY.search(before) or _DEFINITION.search(after):
        return None
    start = position - len(nearby) + bracket.start()
    # With nothing before it, the name is enough: the tool takes no arguments, or the reply was cut off.
    alone = not text[:start].strip() and re.fullmatch(r"[\"']?[\s,}\]]*(?:\"\w*\"?)?", after)
    # Arguments may stand beside the name. With other keys among them, it is a report and not a call.
    keys = set(re.findall(r'"([\w-]+)"\s*:', after))
    if alone or _ARGUMENTS_KEY.search(nearby + after) or (keys and keys <= _parameters(tool)):
        # Llama's templates ask for bare JSON, and they alone call the arguments `parameters`.
        return TextCall("JSON", tool.name, start, parser_name="llama3_json" if '"parameters"' in after else None)
    return None


def _as_markup(tool: Tool, position: int, before: str, after: str) -> TextCall | None:
    has_parameter = _has_parameter(tool, after)
    if before.endswith("<") and re.match(r"[>\s/]", after):
        # A tool called `search` or `table` shares its name with an HTML element.
        if _HTML_CHILD.match(after):
            return None
        whole = after.lstrip().startswith("/>") or f"</{tool.name}>" in after
        return TextCall(None, tool.name, position - 1) if has_parameter or (whole and not tool.name.isalpha()) else None
    opener = _OPENER.search(before)
    if opener and not _HTML.match(opener[0]):
        calling = _CALLING_WORD.search(opener[0])
        in_markup = re.match(r"[\"']?\s*(?:[<>\[\]{(/|⟧】»]|$)|[\"']\s", after)
        # "[tool: get_weather]" after a sentence cites a source.
        cites = opener[0].startswith("[") and before[: opener.start()].strip() and not has_parameter
        if (calling and not cites and (in_markup or has_parameter)) or (in_markup and has_parameter):
            return TextCall(None, tool.name, position - len(before) + opener.start())
    if has_parameter and (opener := _LOOSE_OPENER.search(before)):
        return TextCall(None, tool.name, position - len(before) + opener.start())
    return None


def _as_plain_call(tool: Tool, position: int, before: str, after: str) -> TextCall | None:
    """Find a call with no markup, as when the server strips the special tokens or the model uses none."""
    has_parameter = _has_parameter(tool, after)
    if has_parameter and re.match(r'(?::\d+)?\{"', after):
        return TextCall("name and JSON", tool.name, position)
    if has_parameter and re.match(r"\s*<arg_key>", after):
        return TextCall("GLM", tool.name, position)
    if has_parameter and before.endswith("[") and re.fullmatch(r"\(\w+=.*\)\]\s*", after):
        return TextCall("Python-style", tool.name, position - 1, parser_name="pythonic")
    if re.search(r"Action: ?$", before) and after.lstrip().startswith("Action Input"):
        return TextCall("ReAct", tool.name, position - len(before) + before.rfind("Action"))
    line = before.rpartition("\n")[2]
    if re.fullmatch(r"\s*`?\[?(?:print\()?(?:default_api\.)?", line):
        if re.match(r"\s*(?:\[ARGS\]|\(|(?:```json\s*)?)\{\s*[\"}]", after) and (has_parameter or "{}" in after[:12]):
            return TextCall("name and JSON", tool.name, position - len(line))
        if re.match(r"\(\s*(?:\w+\s*[=:]\s*[\"'\d\[{TFtf-]|[\"'])|\(\)[\]`)]*\s*(?:```\s*)?$", after):
            return TextCall("Python-style", tool.name, position - len(line), parser_name="pythonic")
    return None


def _parameters(tool: Tool) -> Set[str]:
    return as_object(as_object(tool.parameters).get("properties")).keys()


def _has_parameter(tool: Tool, text: str) -> bool:
    """Tell whether one of the tool's parameters stands in the text as a key."""
    return not _parameters(tool).isdisjoint(re.findall(r"(?<![\w-])([\w-]+)[\"']?\s?[=:<>⟧】§\]]", text))


def _is_quoted(text: str, leak: TextCall, request: Request) -> bool:
    quoting, opening = quoting_at(text, leak.start)
    lead_in = text[max(0, opening - 200) : opening].rpartition("</think>")[2].strip().lower()
    last_words = re.split(r"(?<=[.!?])\s+(?=\w)", lead_in)[-1]
    prose_follows = ends_in_prose(text)
    asked = last_user_text(request).lower()
    asked_to_see = bool(_ASKS_TO_SEE.search(asked) and (_ABOUT_CALLS.search(asked) or (leak.tool or "\0") in asked))
    if quoting == "fenced":
        parameters = next((_parameters(tool) for tool in request.tools if tool.name == leak.tool), frozenset[str]())
        if _is_part_of_a_listing(text, opening, leak) or documents_call(text, opening, leak.tool, parameters, asked):
            return True
    if not lead_in and not prose_follows:
        # The markup is the whole reply, so only the user's own request can make it an example.
        return asked_to_see and (quoting != "bare" or not leak.native)
    if quoting == "inline" or _repeats_the_prompt(text, leak, request):
        return True
    promised = promises_action(last_words)
    showing = bool(_INTRODUCES_EXAMPLE.search(last_words)) and not promised
    if quoting == "bare" and leak.native:
        introduced = showing or (asked_to_see and lead_in.endswith(":") and not promised)
        return introduced + prose_follows + asked_to_see >= 2
    if leak.family == "Python-style":
        has_values = "=" in text[leak.start : leak.start + 200].partition(")")[0]
        meant = promised or (quoting == "bare" and has_values and not prose_follows)
    else:
        meant = quoting == "bare" or bool(leak.tool and (promised or not prose_follows))
    return asked_to_see or showing or not meant


def _is_part_of_a_listing(text: str, opening: int, leak: TextCall) -> bool:
    """Tell whether other text comes first in the same code fence. A fence that never closes does not count."""
    first = text[opening : leak.start].partition("\n")[2].strip()
    if leak.native:
        return first[:1] not in ("", "<") and text.find(text[opening : opening + 3], leak.start) >= 0
    return bool(first)


def _repeats_the_prompt(text: str, leak: TextCall, request: Request) -> bool:
    """Tell whether the markup comes from a file or a log that the model was given."""
    snippet = text[leak.start : leak.start + 60]
    return len(snippet) == 60 and any(
        snippet in message.text for message in request.messages[-4:] if message.role in ("user", "tool")
    )
