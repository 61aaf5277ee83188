"""Names the cause of a cache miss, and prices it.

A change explains only the tokens that come after it. So where most of the loss lies before the first change, and
another request came in between, that request is the cause.
"""

from dataclasses import replace

from tapbench.diagnose import remedies
from tapbench.diagnose.cache_miss import Explained, MissCause, lost_tokens
from tapbench.diagnose.cache_remedies import KeepBothLoaded, KeepMorePrompts, KeepReasoning, RewindCache, SteadySetting
from tapbench.diagnose.differences import PrefixChange, first_difference, setting_change
from tapbench.diagnose.excerpts import quote
from tapbench.diagnose.lookback import Lookback, PromptComparison
from tapbench.diagnose.observation import Observation
from tapbench.diagnose.prompt_parts import items_as_sent
from tapbench.diagnose.registry import Fix
from tapbench.diagnose.reloads import reload_of
from tapbench.output.text import counted, duration
from tapbench.wire.dialects import DIALECTS
from tapbench.wire.model import Json, Request
from tapbench.wire.request_fields import kind_of
from tapbench.wire.shapes import as_objects
from tapbench.wire.switches import PROMPT_SETTINGS, thinking_off_switches

_CACHE_SETTINGS = ("cache_salt", "extra_key", "prompt_cache_key", "id_slot", "lora", "lora_path")
"""These choose which cache is used, and leave the prompt's text as it is."""
_KINDS = {"side": "a side call", "subagent": "a sub-agent's request"}
_STEADY_TEMPLATE = remedies.OtherTemplate("renders earlier turns the same way as the conversation grows")
_NO_REWIND = "a model with sliding-window or recurrent layers, whose cache can go back only to a checkpoint"
_OTHER_TEMPLATE = "a template that renders earlier turns differently"
_COMPACTED = (
    "Nothing is broken. A larger context, or fewer tools and shorter results, would make the framework summarise less "
    "often."
)


def explain_miss(seen: Observation) -> Explained | None:
    """Explain an exchange's cache miss. Return None if it has none."""
    usage, back = seen.reply.usage, seen.last_turn
    lost = lost_tokens(back.start.prompt_tokens, usage) if back else 0
    if not (lost and back and seen.request and usage.prompt_tokens):
        return None
    if seen.reply.hosted_calls or _has_hosted_call(seen.request, len(back.request.messages)):
        return None  # A reply in which the server runs tools counts the prompt once for each step.
    found, clock = _cause(seen, seen.request, back, lost), seen.reply.timings.prompt_ms
    reading_ms = seen.ttft_ms if clock is None else clock
    lost_ms = reading_ms and round(lost * reading_ms / (usage.prompt_tokens - (usage.cached_tokens or 0)), 3)
    took = f", which took {'at most ' if clock is None else ''}{duration(lost_ms)}" if lost_ms else ""
    cost = f"The server read {lost:,} tokens again that it had read for exchange {back.start.exchange_id}{took}."
    return replace(found, evidence=f"{found.evidence} {cost}", lost_tokens=lost, lost_ms=lost_ms)


def _has_hosted_call(request: Request, start: int) -> bool:
    """Tell whether the history, from this position on, holds the call of a tool that the server ran."""
    if any(kind.endswith("_tool_use") for message in request.messages[start:] for kind in message.attachments):
        return True
    kinds = {kind_of(item) for item in as_objects(request.as_sent.get(DIALECTS[request.dialect].items_key))}
    if not any(kind.endswith("_call") for kind in kinds - {"function_call"}):  # pairing items with messages is slow
        return False
    return any(
        sum(kind_of(item).endswith("_call") for item in items) > len(message.calls)
        for message, items in zip(request.messages[start:], items_as_sent(request)[start:], strict=True)
    )


def _cause(seen: Observation, request: Request, back: Lookback, lost: int) -> Explained:
    if switch := seen.server.cache_switch(request):
        return Explained("cache-off", f"The request {switch}.", remedies.PromptCacheOn())
    if seen.server.hosted and (switch := seen.server.cache_switch(back.request)):  # It kept nothing then.
        return Explained("cache-off", f"The previous request {switch}.", remedies.PromptCacheOn())
    compared = seen.facts.comparison if seen.facts else None
    if compared and compared.earlier_tokens != back.start.prompt_tokens:
        compared = None
    rendered = compared if compared and compared.length else None
    change = _other_setup(seen, request, back) or first_difference(back.request, request)
    if change and seen.at_compaction:
        step = "asked for a summary of its history" if seen.compaction == "summary" else "went on from a summary"
        return Explained("compacted", f"The framework {step}. {change.words}", _COMPACTED)
    if change is None and (found := _lost_by_server(seen, request, back, compared)):
        return found
    change = change or _rendering_change(request, back, rendered)
    if change is None:
        return _without_change(seen, request, back, rendered)
    needless = change.share * (back.start.prompt_tokens or 0) - (seen.reply.usage.cached_tokens or 0)
    is_minor = needless > lost / 2
    if (is_minor or change.inferred) and back.since and not seen.server.hosted:
        return _evicted(back, f"{change.words} That does not account for the loss.", is_sure=False)
    if not is_minor or seen.server.hosted:
        return Explained(change.cause, change.words, change.fix, change.inferred, before_change=is_minor * needless)
    or_off = "" if back.ever_cached else "a cache that is off, or "
    further = f"The server went back much further than that, which fits {or_off}{_NO_REWIND}."
    steps = change.fix if isinstance(change.fix, tuple) else (change.fix,)
    return Explained(change.cause, f"{change.words} {further}", (*steps, RewindCache()), True, before_change=needless)


def _other_setup(seen: Observation, request: Request, back: Lookback) -> PrefixChange | None:
    """Find a change after which no part of the cache can serve: of the model, how it is loaded, or the cache's key."""
    old, new = (
        {name: each.settings.get(name) for name in _CACHE_SETTINGS} | seen.server.loading_settings(each)
        for each in (back.request, request)
    )
    if not back.start.same_model:
        old, new = {"model": back.request.model} | old, {"model": request.model} | new
    return _changed_setting(old, new)


def _changed_setting(old: dict[str, Json], new: dict[str, Json]) -> PrefixChange | None:
    name = next((name for name in old | new if old.get(name) != new.get(name)), None)
    if name is None:
        return None
    words = f"A setting changed: {setting_change(name, old.get(name), new.get(name))}."
    return PrefixChange("settings-changed", words, SteadySetting(name))


def _lost_by_server(
    seen: Observation, request: Request, back: Lookback, compared: PromptComparison | None
) -> Explained | None:
    """Find what the server did that emptied the cache, or moved the prompt's start."""
    if reload := reload_of(seen, request):
        other = next((each for each in reversed(back.since) if not each.same_model), None)
        if other and isinstance(reload.fix, KeepBothLoaded):
            return Explained("evicted", reload.evidence, reload.fix, reload.inferred, other.exchange_id)
        limit = seen.server.idle_limit(back.request)
        cause: MissCause = "cache-off" if limit and limit[1] == 0 else "unexplained"
        return Explained(cause, reload.evidence, reload.fix, reload.inferred)
    if seen.proof and seen.proof.cut:
        words = "The server dropped the oldest messages to fit its context, so the prompt starts differently."
        return Explained("unexplained", words, remedies.MoreContext())
    if compared and compared.server_changed:
        words = "The server was restarted or set up anew since the previous request, which empties its cache."
        return Explained("unexplained", words, "Keep the server running between turns; its log says why it stopped.")
    return None


def _rendering_change(request: Request, back: Lookback, rendered: PromptComparison | None) -> PrefixChange | None:
    """Find a setting, or else a habit of the template, that changes the prompt of a request which only grew."""
    if rendered and rendered.common == rendered.length:
        return None
    old, new = (
        {name: each.settings.get(name) for name in (*PROMPT_SETTINGS, "tool_choice", "response_format")}
        for each in (back.request, request)
    )
    changed = _changed_setting(old, new)
    if rendered is None:
        return changed and replace(changed, inferred=True)
    quoted = f", from {quote(rendered.was)} to {quote(rendered.now)}" if rendered.was else ""
    where = f"at character {rendered.common:,} of {rendered.length:,}{quoted}"
    share = rendered.common / rendered.length
    if changed:
        return replace(changed, words=f"{changed.words} The rendered prompt first differs {where}.", share=share)
    words = f"The request only grew, but the template now renders its earlier part differently: {where}."
    return PrefixChange("template", words, _template_habit(request, back)[1], share)


def _template_habit(request: Request, back: Lookback) -> tuple[str | None, Fix]:
    """Return what in the request commonly makes a template rewrite its past, if anything does, and the fix."""
    added = {message.role for message in request.messages[len(back.request.messages) :]}
    if "user" in added and any(message.reasoning for message in back.request.messages):
        return "many templates drop earlier reasoning at a new user message", (KeepReasoning(), "Or:", _STEADY_TEMPLATE)
    if "system" in added:
        why = "a new system message came, and a server or template may move that to the top"
        return why, ("Have the framework send later instructions as user messages. Or:", _STEADY_TEMPLATE)
    if thinking_off_switches(request):
        why = "with thinking off, some templates write an empty think block into the latest turn only"
        return why, _STEADY_TEMPLATE
    return None, _STEADY_TEMPLATE


def _without_change(
    seen: Observation, request: Request, back: Lookback, rendered: PromptComparison | None
) -> Explained:
    """Explain a miss for which no difference can be shown."""
    usage, same = seen.reply.usage, "The request only grew" + (", and so did the rendered prompt." if rendered else ".")
    if seen.server.hosted:
        left = "What is left: the provider's cache expired, does not hold so short a prompt, or is on another machine."
        return Explained("unexplained", f"{same} {left}", "See the provider's rules for prompt caching.", True)
    habit, fix = (None, "") if rendered else _template_habit(request, back)
    shrank = not (rendered or seen.server.truncates) and (usage.prompt_tokens or 0) < (back.start.prompt_tokens or 0)
    if shrank or (habit and not back.since):
        sign = ", yet its prompt has fewer tokens than before" if shrank else ""
        words = f"The request only grew{sign}. That points to the template{f': {habit}' if habit else ''}."
        return Explained("template", f"{words} {_what_is_left(seen, back, template=False)}", fix, inferred=True)
    if back.since:
        unless = "" if rendered else f" The two prompts were not rendered, so it could also be {_OTHER_TEMPLATE}."
        return _evicted(back, same + unless, is_sure=bool(rendered and seen.facts and seen.facts.slots == 1))
    left = _what_is_left(seen, back, template=not rendered)
    if not back.ever_cached and (rendered or len(seen.earlier) > 1):
        words = f"{same} No recent reply of this server counts a cached token, so its cache seems to be off."
        return Explained("cache-off", f"{words} {left}", remedies.PromptCacheOn(), inferred=True)
    steps = "Send all of the server's traffic through tapbench, and read the server's log at this request."
    between = "No other request came between." if back.start.dated else "The imported file does not say when it came."
    return Explained("unexplained", f"{same} {between} {left}", (steps, RewindCache()), True)


def _evicted(back: Lookback, context: str, *, is_sure: bool) -> Explained:
    other, *later = sorted(back.since, key=lambda each: not each.same_model)
    what = _KINDS.get(other.kind or "", "another conversation's request" if other.kind else "another request")
    size = f" of {other.prompt_tokens:,} tokens" if other.prompt_tokens else ""
    more = f", as did {counted(len(later), 'other')}" if later else ""
    took = "It took the server's only slot." if is_sure else "It seems to have taken the cache's place."
    words = f"In between came exchange {other.exchange_id}, {what}{size}{more}. {took} {context}"
    fix = KeepMorePrompts() if other.same_model else KeepBothLoaded()
    return Explained("evicted", words, fix, not is_sure, other.exchange_id)


def _what_is_left(seen: Observation, back: Lookback, *, template: bool) -> str:
    idle_ms = back.start.idle_ms or 0
    left = [
        _OTHER_TEMPLATE if template else "",
        "old messages dropped to fit the context" if seen.server.truncates and not seen.proof else "",
        f"exchange {back.since[0].exchange_id}, which came between" if back.since else "",
        "a request that did not come through tapbench" if back.start.dated else "another request, in between",
        f"a restart or an unload{f' in the {duration(idle_ms)} between the turns' if idle_ms > 60_000 else ''}",
        "" if back.ever_cached else "a cache that is off",
        _NO_REWIND,
    ]
    return f"What is left: {'; '.join(filter(None, left))}."
