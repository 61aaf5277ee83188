"""Turns a finding's remedies into single changes to a server's command line, its environment or a request."""

import dataclasses
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import TypeAlias

from replay.captures import Capture, Unsendable
from tapbench.config import Target
from tapbench.diagnose.advice import Flag
from tapbench.diagnose.judge import Diagnosis
from tapbench.diagnose.observation import Observation
from tapbench.diagnose.remedies import MoreContext, Remedy
from tapbench.diagnose.traits import advice_for
from tapbench.wire import jsontext
from tapbench.wire.model import Request
from tapbench.wire.parse import parse_request
from tapbench.wire.shapes import Object

_NUMBER = re.compile("[0-9]{1,7}")
_INTERPRETER = re.compile(r"(ba|da|z)?sh|python[\d.]*")


@dataclass(frozen=True, slots=True)
class FlagChange:
    flag: Flag
    server: str | None = field(compare=False)

    def applied_to(self, command: Sequence[str]) -> tuple[str, ...]:
        """Change the server's own arguments, and not those of a wrapper such as `taskset -c 0` or `sh -c SCRIPT`."""
        programs = [PurePath(word).stem for word in command]
        if self.server in programs[:-1] and not command[programs.index(self.server) - 1].startswith("--"):
            own = programs.index(self.server) + 1
        else:
            own = 3 if _INTERPRETER.fullmatch(programs[0]) and re.fullmatch("-[a-z]*c", " ".join(command[1:2])) else 1
        return (*command[:own], *self.flag.applied_to(command[own:]))

    def __str__(self) -> str:
        name, value = self.flag.spellings[0], self.flag.value
        return f"remove {name}" if self.flag.remove else f"add {name}" if value is None else f"set {name} {value}"


@dataclass(frozen=True, slots=True)
class EnvChange:
    name: str
    value: str

    def __str__(self) -> str:
        return f"set {self.name}={self.value}"


@dataclass(frozen=True, slots=True)
class RequestEdit:
    remedy: Remedy
    words: str = field(compare=False)
    seen: Observation = field(compare=False)
    """It says which server and agent word the remedy."""

    def fields_for(self, request: Request) -> Object:
        """Return the fields to set in this request. A rewrite of the history is right for one request only."""
        return dict(advice_for(self.remedy, dataclasses.replace(self.seen, request=request)).fields)

    def __str__(self) -> str:
        return f"edit the request ({self.remedy.__struct_config__.tag})"


Change: TypeAlias = FlagChange | EnvChange | RequestEdit
Changes: TypeAlias = tuple[Change, ...]


def offered_by(diagnosis: Diagnosis, seen: Observation) -> Iterator[Changes]:
    """Yield each set of changes that may cure a finding. Those of one remedy come together, and then each alone."""
    for remedy, advice in diagnosis.remedies:
        if isinstance(remedy, MoreContext) and remedy.size is None and seen.facts and seen.facts.context:
            advice = advice_for(MoreContext(seen.facts.context), seen)
        values = [*(flag.value for flag in advice.flags if not flag.remove), *advice.env.values()]
        # Behind a gateway, the command line at hand is the gateway's and not the server's.
        if values_are_allowed(values, seen) and not seen.gateway and (advice.flags or advice.env):
            flags = (FlagChange(flag, seen.server.name) for flag in advice.flags)
            together: Changes = (*flags, *(EnvChange(*pair) for pair in advice.env.items()))
            yield from (together, *((change,) for change in together))
        if advice.fields:
            yield (RequestEdit(remedy, advice.words, seen),)


def values_are_allowed(values: Sequence[str | None], seen: Observation) -> bool:
    """Check that each value is a number, or a name that the server's file lists, since traffic may have shaped it."""
    return all(value is None or _NUMBER.fullmatch(value) or value in seen.server.option_values for value in values)


def combined(changes: Changes, added: Changes, target: Target) -> Changes:
    """Add changes. Leave out those that make no difference to the target, and of two sizes keep the larger."""
    for change in added:
        earlier = next((each for each in changes if _option(each) == _option(change)), None)
        others = tuple(each for each in changes if each is not earlier)
        if earlier is None or _size(change) > _size(earlier) or (earlier != change and not _size(change)):
            differs = _settings(changed_target(target, (*others, change))) != _settings(changed_target(target, others))
            changes = (*others, change) if differs or isinstance(change, RequestEdit) else changes
    return changes


def changed_target(target: Target, changes: Changes) -> Target:
    """Return the target with its command line and environment changed. Only a started one has either."""
    if not target.start:
        return target
    start, env = target.start, dict(target.env or {})
    for change in changes:
        if isinstance(change, FlagChange):
            start = change.applied_to(start)
        elif isinstance(change, EnvChange):
            env[change.name] = change.value
    return dataclasses.replace(target, start=start, env=env or None)


def edits_in(changes: Changes) -> list[RequestEdit]:
    return [change for change in changes if isinstance(change, RequestEdit)]


def edited(capture: Capture, changes: Changes) -> tuple[bytes, list[Object]]:
    """Return a request's body with the edits made in turn, and the fields that each one set. Raise Unsendable."""
    body, fields = capture.body, []
    try:
        for edit in edits_in(changes):
            fields.append(new := edit.fields_for(parse_request(capture.request.dialect, body, None)))
            merged = jsontext.loads_verbatim(body) | new
            kept = {name: value for name, value in merged.items() if value is not None or name not in new}
            body = jsontext.dumps(kept).encode() if new else body
    except ValueError as error:
        raise Unsendable(str(error)) from None
    return body, fields


def _option(change: Change) -> object:
    if isinstance(change, FlagChange):
        return change.flag.spellings
    return change.name if isinstance(change, EnvChange) else change


def _size(change: Change) -> int:
    value = change.flag.value if isinstance(change, FlagChange) else getattr(change, "value", None)
    return int(value) if value and _NUMBER.fullmatch(value) else 0


def _settings(target: Target) -> object:
    """Return what tells two ways to start a server apart."""
    # A flag that is set again moves to the end, so the order of the words is no difference.
    return sorted(target.start or ()), dict(target.env or {})
