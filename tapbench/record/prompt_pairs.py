"""Has a server render a request and the one that it only adds to, when its counts show that it read that one again.

Probes run before an exchange is stored, so the latest request of each recent conversation is kept here.
"""

import asyncio
import contextlib
from dataclasses import dataclass

from tapbench.diagnose.cache_miss import lost_tokens
from tapbench.diagnose.differences import common_length, extends_items
from tapbench.diagnose.lookback import PromptComparison
from tapbench.record.ingest import Parsed
from tapbench.servers.asking import NoAnswer
from tapbench.servers.base import Running
from tapbench.servers.proving import prompt_text
from tapbench.store.snapshots import Probed
from tapbench.wire.model import Request

_MOST_KEPT = 32
_MOST_KEPT_BYTES = 2**22
_BEFORE, _AFTER = 30, 70  # the characters that are quoted around a difference


@dataclass(slots=True)
class _Answered:
    url: str
    request: Request
    size: int
    tokens: int
    running: Running
    prompt: str | None


class PromptPairs:
    def __init__(self) -> None:
        self._kept: list[_Answered] = []

    async def compare(
        self, running: Running, parsed: Parsed, probed: Probed, timeout_s: float
    ) -> PromptComparison | None:
        """Keep an answered request and, if it missed the cache, compare its prompt with its predecessor's."""
        sent, request, usage = parsed.sent, parsed.request, parsed.reply and parsed.reply.usage
        if not (request and usage and usage.prompt_tokens and usage.cached_tokens is not None):
            return None
        now = _Answered(sent.upstream_url, request, len(sent.body), usage.prompt_tokens, running, probed.prompt)
        before = self._replace_predecessor(now)
        if before and lost_tokens(before.tokens, usage) and timeout_s > 0:
            with contextlib.suppress(NoAnswer, TimeoutError):
                async with asyncio.timeout(timeout_s):
                    return await _compare(before, now)
        return None

    def _replace_predecessor(self, now: _Answered) -> _Answered | None:
        found = next((at for at in reversed(range(len(self._kept))) if _only_adds(self._kept[at], now)), None)
        before = None if found is None else self._kept.pop(found)
        self._kept.append(now)
        while len(self._kept) > _MOST_KEPT or sum(each.size for each in self._kept) > _MOST_KEPT_BYTES:
            del self._kept[0]
        return before


def _only_adds(before: _Answered, now: _Answered) -> bool:
    old, new = before.request, now.request
    count = len(old.messages)
    return (
        (before.url, old.model, old.dialect) == (now.url, new.model, new.dialect)
        and old.messages[-1:] == new.messages[count - 1 : count]
        and old.messages[:1] == new.messages[:1]  # some APIs send the system text apart
        and (extends_items(old, new) or old.messages == new.messages[:count])
        and old.tools == new.tools
    )


async def _compare(before: _Answered, now: _Answered) -> PromptComparison | None:
    running, server = now.running, now.running.server
    # Rendering a request with other options would load the model with those, or change how long it stays.
    loads = [(server.load_key(each.request), server.idle_limit(each.request)) for each in (before, now)]
    if loads[0] != loads[1] or not running.ready:
        return None
    if before.running.ready and (before.running.snapshot, before.running.state) != (running.snapshot, running.state):
        return PromptComparison(before.tokens, server_changed=True)
    now.prompt = now.prompt or await prompt_text(running, now.request, now.tokens)
    old = now.prompt and (before.prompt or await prompt_text(running, before.request, before.tokens))
    if not (old and now.prompt):
        return None
    common = common_length(old, now.prompt)
    was, is_now = (text[max(0, common - _BEFORE) : common + _AFTER] for text in (old, now.prompt))
    return PromptComparison(before.tokens, False, len(old), common, *((was, is_now) if common < len(old) else ()))
