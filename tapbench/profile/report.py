"""A profile in words and tables: the answer first, then the parts, what to change, and the details."""

import math
from collections.abc import Iterator

from tapbench.output.commands import pasteable
from tapbench.output.document import Block, Heading, Table
from tapbench.output.text import UNKNOWN, counted, duration, number, one_line, percent, with_full_stop
from tapbench.profile.figures import Profile
from tapbench.profile.parts import Part
from tapbench.profile.savings import Saving
from tapbench.profile.speeds import TokenRate
from tapbench.profile.wall import PartTime

_BAR_CELLS = 24
_NOTABLE_OVERLAP_MS = 500
_WENT: dict[Part, str] = {
    "waiting": "went to waiting in the server's queue or for the model to load",
    "reading": "went to reading new prompt",
    "rereading": "went to reading again what the server had read before",
    "thinking": "went to the model's thinking",
    "answering": "went to writing answers and tool calls",
    "side-calls": "went to side calls, such as titles and summaries",
    "tools": "went to tools and the framework",
    "before-first-token": "passed before the server's first token",
    "unsplit": "passed at the server, which gave no timings",
}
_WHY_NOT_SPLIT: dict[Part, str] = {
    "before-first-token": "Without the server's own timings, waiting cannot be told from reading.",
    "unsplit": "A reply that fails, or comes in one piece without the server's timings, cannot be split.",
    "filtered-out": "The filter leaves out some turns, so the time around them is not split.",
}
_MAY_HIDE: dict[Part, tuple[Part, ...]] = {
    "before-first-token": ("waiting", "reading"),
    "unsplit": ("waiting", "reading", "thinking", "answering"),
}
"""The parts that may lie within one that is not split, so that a 0 for them would be no measurement."""


def time_of(part: PartTime) -> str:
    return _marked(duration(part.ms), part.estimated)


def answer(profile: Profile) -> str:
    """Say in a few sentences where the time went, and what the best change would save."""
    if not profile.requests:
        return "No request to a model has ended in this selection with known times, so there is no time to split."
    sessions = profile.session_ids
    failed = f" ({profile.failed:,} failed)" if profile.failed else ""
    requests = f"{counted(profile.requests, 'request')}{failed}"
    where = f"session {sessions[0]}" if len(sessions) == 1 else counted(len(sessions), "session")
    opening = f"{requests} in {where} took {duration(profile.wall_ms)}"
    working = sum(part.ms for part in profile.parts if part.part in _WENT)
    if duration(working) != duration(profile.wall_ms):
        opening += f", and the agent worked for {duration(working)} of that"
    most = _largest(profile)
    sentences = [f"{opening}."]
    if working:
        sentences.append(f"The largest part of the work, {time_of(most)}, {_WENT[most.part]}.")
    if profile.savings and profile.savings[0].ms:
        sentences.append(f"The first change below would save {saved(profile.savings[0])}.")
    return "\n".join(sentences)


def in_one_line(profile: Profile) -> str:
    """Name the largest part of the work, and the best saving."""
    most, best = _largest(profile), next((saving for saving in profile.savings if saving.ms), None)
    saving = f"; one change would save {saved(best)}" if best else ""
    return f"Of {duration(profile.wall_ms)}, {time_of(most)} {_WENT[most.part]}{saving}."


def profile_page(profile: Profile) -> list[Block]:
    if not profile.requests:
        return [answer(profile)]
    hidden = {inner for part in profile.parts for inner in _MAY_HIDE.get(part.part, ())}
    rows = [
        [part.label, time_of(part), percent(part.share), _bar(part.share)]
        if part.ms or part.part not in hidden
        else [part.label, "not known", "", ""]
        for part in profile.parts
    ]
    table = Table(["part", "time", "share", ""], [*rows, ["in all", duration(profile.wall_ms), "", ""]])
    return [answer(profile), table, *remarks(profile), *changes(profile), *details(profile)]


def remarks(profile: Profile) -> list[str]:
    """Say what is estimated, what is not split, and what ran at the same time as something else."""
    lines = [_WHY_NOT_SPLIT[part.part] for part in profile.parts if part.part in _WHY_NOT_SPLIT]
    if profile.unchecked:
        earlier = counted(profile.unchecked, "request")
        recheck = pasteable("findings", "--recheck")
        lines.append(f"An earlier release stored {earlier}. `{recheck}` finds their cache misses.")
    overlapped = [
        f"{duration(part.overlapped_ms)} of {part.label}"
        for part in profile.parts
        if part.overlapped_ms >= _NOTABLE_OVERLAP_MS and part.part in _WENT
    ]
    if overlapped:
        lines.append(f"Each moment counts once. Left out, since it ran beside other work: {'; '.join(overlapped)}.")
    return ["\n".join(["~ marks an estimate.", *lines])]


def changes(profile: Profile) -> Iterator[Block]:
    if profile.savings:
        yield Heading("What would save the most")
    for place, saving in enumerate(profile.savings, 1):
        yield f"{place}. Save {saved(saving)}. {with_full_stop(saving.problem)}\n   Fix: {saving.fix}"
    if len(profile.savings) > 1:
        yield "Each is priced alone, so together they may save less than their sum."


def details(profile: Profile) -> Iterator[Block]:
    yield Heading("The server")
    if profile.speeds:
        first = 0 if len({speed.model for speed in profile.speeds}) > 1 else 1
        rows = [
            [
                one_line(speed.model or UNKNOWN, 40),
                f"{number(speed.from_tokens)} to {number(speed.to_tokens - 1)}",
                number(speed.requests),
                _speed(speed.reading),
                _speed(speed.writing),
            ][first:]
            for speed in profile.speeds
        ]
        yield Table(["model", "prompt tokens", "requests", "reading tokens/s", "writing tokens/s"][first:], rows)
    yield "\n".join(_server_lines(profile))
    if profile.tools:
        yield Heading("Tools")
        rows = [
            [
                one_line(tool.name, 40),
                number(tool.calls),
                _marked(duration(tool.ms), tool.ms_estimated),
                _marked(number(tool.result_tokens), True),
            ]
            for tool in profile.tools
        ]
        yield Table(["tool", "calls", "time", "tokens returned"], rows)


def _server_lines(profile: Profile) -> Iterator[str]:
    if not profile.speeds:
        yield "Its speed is not known: no reply gave both token counts and times."
    if cache := profile.cache:
        lost = f", which lost {number(cache.lost_tokens)} tokens" if cache.misses else ""
        misses = "" if profile.unchecked else f", with {counted(cache.misses, 'miss', 'misses')}{lost}"
        yield f"Cache hit rate: {percent(cache.hit_rate)} of {number(cache.prompt_tokens)} prompt tokens{misses}."
    else:
        yield "It reported no cache figures, so a prompt that was read again cannot be told from a new one."
    if draft := profile.draft:
        yield f"Draft acceptance: {percent(draft.acceptance)} of {number(draft.drafted_tokens)} drafted tokens."


def _largest(profile: Profile) -> PartTime:
    return max((part for part in profile.parts if part.part in _WENT), key=lambda part: part.ms)


def saved(saving: Saving) -> str:
    amount = f"~{number(saving.tokens)} tokens of reading" if saving.ms is None else f"~{duration(saving.ms)}"
    return f"up to {amount}" if saving.inferred else amount


def _marked(figure: str, estimated: bool) -> str:
    return f"~{figure}" if estimated and figure != UNKNOWN else figure


def _speed(speed: TokenRate | None) -> str:
    if speed is None:
        return UNKNOWN
    rate = speed.tokens_per_s
    return _marked(f"{rate:.1f}" if rate < 100 else number(rate), speed.estimated)


def _bar(share: float) -> str:
    return "█" * math.ceil(share * _BAR_CELLS - 0.25)
