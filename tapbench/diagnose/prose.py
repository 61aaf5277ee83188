"""What English prose says about tools: that a prompt offers some, or that a reply promises to call one.

These are judgements of wording, so each reports nothing when in doubt, and each reads only a bounded part of the text.
"""

import re
from functools import lru_cache

from tapbench.diagnose.observation import system_text
from tapbench.wire.model import Request

_PROMPT_CHARS = 200_000
_NEAR_CHARS = 4000
_NAME = r"[a-z][\w.-]{1,63}"
_YOU_HAVE_TOOLS = re.compile(
    r"you (?:also )?(?:have|can (?:use|call)|may (?:use|call)|are (?:equipped|provided) with|'ve got)"
    r"(?: access to)?(?: (?:the|these|following|several|some|a set of|two|three|four|\d+))* (?:tools|functions)\b"
    r"|(?:tools|functions) (?:that )?you (?:can|may) (?:call|use)\b"
    r"|you have access to (?=(?:the )?`?[a-z0-9]{1,30}_[^.\n]{0,200}\b(?:tool|function)s?\b)"
)
_HEADING = re.compile(
    r"(?:available (?:tools|functions)|(?:tools|functions) (?:are )?available|(?:following|these|your) tools)\b"
    r"|^[#* ]{0,8}tool(?:s|ing)[*: ]{0,4}$|^tools:|<tools>",
    re.MULTILINE,
)
_LISTED = re.compile(
    rf"^ {{0,8}}(?:[-*•]|\d{{1,2}}[.)]|#{{2,4}}) +[`*]{{0,3}}({_NAME})[`*]{{0,3}}(?: ?[:(—–]| - |$)", re.M
)
_SNAKE = re.compile(r"(?<![\w./-])[a-z][a-z0-9]{0,30}(?:_{1,2}[a-z0-9]{1,30}){1,6}\b(?![./]\w)")
_USE_THE_TOOL = re.compile(
    r" the (?:(?<=use the )|(?<=using the )|(?<=call the ))(?<!not use the )(?<!n't use the )(?<!never use the )"
    r"`?([a-z]\w{1,60})`? tool\b"
)
_VAGUE = frozenset(
    {"right", "best", "same", "correct", "appropriate", "relevant", "matching", "following", "next", "first", "wrong"}
)
_CALLS_TOOLS = re.compile(r"\btool.calls?\b|\bcall (?:a |the |these |any )?tools?\b")
"""Wording that tells tools for a model from other tools, such as those of a build."""
_CALL_MARKUP = re.compile(
    r"<\|?/?(?:tool_?(?:call|use|code)|function|invoke|use_)|\[tool_|action input|action\"?:|```(?:tool|json|py|xml)"
    r"|\"(?:tool|tool_name|arguments|args)\" ?:|<code>|xml.{0,12}tags?\b"
)
_CALL_WORDING = re.compile(
    r"\b(?:reply|respond|answer|output|write|emit|print|return)(?:ing)?\b[^.\n]{0,60}"
    r"(?:\bjson\b|(?:this|the) format\b|line (?:of|by|like|that|start)|own line"
    r"|\bblock\b|\bpython\b|\bcode (?:that|which|to)\b|\btags?\b|\bexactly\b|tool(?:'s)? name|name of the)"
    r"|\bto (?:use|call|invoke|run) (?:a tool|a function|one|them|any tool)\b|\bsyntax\b|following format"
)
"""A framework's long prompt has such words on other matters, so they count only near its offer of tools."""
_TOOLS_FORBIDDEN = re.compile(
    r"(?:no|without(?: calling| using)?(?: any)?(?: more)?) tools"
    r"|tools are (?:\w+ )?(?:disabled|unavailable|not available)"
    r"|(?:not|n't|never) (?:call|use) (?:any )?(?:more )?tools"
)
_SUMMARY_REQUEST = re.compile(
    r"\b(?:summari[sz]e|summary of|title for)\b.{0,60}\b(?:conversation|chat|session|so far)\b"
)

_PROMISE = re.compile(
    r"\b(?:i['’]ll|i will|i shall|let me|let['’]s|(?:i|we) (?:need to|must|should(?! have|n))"
    r"|i(?:['’]m| am)(?: now)? (?:going to|about to|(?=calling|running|invoking|using\b[^,]{0,120}\b(?:to|now)\b)))"
    r"|^\W{0,3}(?:now,? )?(?=(?:calling|invoking|running|using)\b[^,]{0,120}(?:\bnow\W{0,3}|\.\.\.|…|:)$)"
)
_VERB = r"\b(?:call|use|run|invoke|execute|try|query|trigger|calling|using|running|invoking|with|via|through|to|make)"
_CONDITION = re.compile(
    r"(?<!see )(?<!check )(?<!out )(?<!determine )(?<!verify )(?<!learn )(?<!look up )\b(?:if|when)\b"
    r"|\b(?:me|it|them)\b.{0,60}\band i['’]ll"
    r"|\b(?:once|whenever|unless|until|after your?|before i|as soon as|next time|later|again tomorrow|from now on"
    r"|in (?:the )?future)\b"
)
_OTHER_INTENT = re.compile(
    r"\b(?:not|never|avoid|without|instead of|rather than|need (?!to)\w+"
    r"|explain|describe|summari[sz]e|how to|you can)\b"
)
"""Between a promise and a tool's name, these make it a promise of something else."""
_ASKS_THE_USER = re.compile(
    r"\?(?!\w+=)|？|let me know|tell me|\bplease (?!wait|hold|stand|bear|give me a)|need (?:you|your|to know)\b"
    r"|could you|(?<!to )\bconfirm\b|say the word"
)
_ASKS_FOR_NO_CALL = re.compile(
    r"(?:not|n['’]t|without) (?:actually )?(?:call|run|us|execut|do any)|\b(?:your|a|the) plan\b"
    r"|\b(?:how|what|which tools?) (?:would|will) you\b"
)
_SENTENCE_END = re.compile(r"(?<=[.!?:…])\s+|\n+")


def last_user_text(request: Request) -> str:
    """Return the user's last two messages in a row, since some frameworks add one of their own."""
    texts: list[str] = []
    for message in reversed(request.messages):
        if message.role == "user":
            texts.append(message.text[:2000] + message.text[2000:][-2000:])
        if len(texts) == 2 or (texts and message.role == "assistant"):
            break
    return "\n".join(texts)


def offered_in_prompt(request: Request) -> tuple[str, ...]:
    """Return the tools that the system prompt offers, unless the client parses calls from the text itself."""
    names = _offered(system_text(request)[:_PROMPT_CHARS])
    if not names or {"response_format", "format", "grammar", "json_schema"} & request.settings.keys():
        return ()
    asked = last_user_text(request).lower()
    return (
        ()
        if any(pattern.search(asked) for pattern in (_TOOLS_FORBIDDEN, _SUMMARY_REQUEST, _CALL_MARKUP, _CALL_WORDING))
        else names
    )


@lru_cache(maxsize=16)
def _offered(original: str) -> tuple[str, ...]:
    prompt = original.lower()
    if "tool" not in prompt and "functions" not in prompt:
        return ()
    calls_tools = _CALLS_TOOLS.search(prompt)
    names = [name for name in _USE_THE_TOOL.findall(prompt) if "_" in name or (calls_tools and name not in _VAGUE)]
    near = prompt
    if offer := _YOU_HAVE_TOOLS.search(prompt) or _HEADING.search(prompt):
        near = prompt[max(0, offer.start() - _NEAR_CHARS) : offer.end() + _NEAR_CHARS]
        section = prompt[offer.end() : offer.end() + 1500]
        sentence = re.split(r"\.\s|\n\n", section, maxsplit=1)[0]
        items = _LISTED.findall(re.split(r"\n\n(?![-*•\d#])|\n#{1,2} (?![a-z0-9]+_)", section.strip(), maxsplit=1)[0])
        # A heading alone may be about other tools, such as build tools, so there the names must look like identifiers.
        plain_names = calls_tools or offer.re is _YOU_HAVE_TOOLS
        names += [name for name in items if plain_names or "_" in name] or _SNAKE.findall(sentence)
    names = list(dict.fromkeys(names))[:50]
    if not names or _TOOLS_FORBIDDEN.search(prompt) or _CALL_MARKUP.search(prompt) or _CALL_WORDING.search(near):
        return ()
    if any(f"{sign}{name}" in prompt for name in names for sign in ("<", "@@")):
        return ()
    spelled = (re.search(re.escape(name), original, re.IGNORECASE) for name in names)
    return tuple(match[0] for match in spelled if match)


def promises_action(text: str) -> bool:
    return bool(_PROMISE.search(text.lower()))


def promised_call(content: str, request: Request) -> tuple[str, str] | None:
    """Return the tool that a reply ends by promising to call, and the sentence that does so."""
    ending = content[-500:].strip()
    lowered = ending.lower()
    # A model often drops the prefix that a framework gives to an MCP server's tools.
    spellings = ((tool.name, tool.name.lower().rpartition("__")[2]) for tool in request.tools)
    names = [(name, short) for name, short in spellings if short and short in lowered]
    if not names or _ASKS_THE_USER.search(lowered) or _ASKS_FOR_NO_CALL.search(last_user_text(request).lower()):
        return None
    sentences = _SENTENCE_END.split(ending)
    for distance, sentence in enumerate(reversed(sentences[-3:])):
        words = sentence.lower()
        promise = _PROMISE.search(words)
        if not promise or _CONDITION.search(words):
            continue
        for name, short in names[:50]:
            said = name.lower() if name.lower() in words else short
            # "I'll use get_weather's answer. It is sunny" tells of a call that was made.
            if _names_as_tool(words[promise.end() :], said) and not (distance and _was_called(request, name)):
                return name, sentence
    return None


def _names_as_tool(words: str, name: str) -> bool:
    """Tell whether the words use the name as a tool. A plain word, such as `search`, must be marked as one."""
    if _OTHER_INTENT.search(words.partition(name)[0]):
        return False
    escaped = re.escape(name)
    if name.isalpha():
        return bool(
            re.search(rf"[`*]{escaped}[`*(]|\b{escaped} (?:tool|function)\b|\b(?:call|invoke) {escaped}\b", words)
        )
    return bool(
        re.search(
            rf"(?:{_VERB}|^|check|ask| (?=\())\W{{1,3}}(?:(?:the|my|a|tool|function)\W{{1,3}}){{0,2}}{escaped}(?![\w-])"
            r"(?!\W{0,2}(?:['’]s|s )|\W{1,2}(?:results?|output|data|response)\b)",
            words,
        )
    )


def _was_called(request: Request, name: str) -> bool:
    return any(call.name == name for message in request.messages[-8:] for call in message.calls)
