"""Splits a contender into versions, which are rated apart, where its settings or its served model changed."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from tapbench.store.ratings import EndedTrial


@dataclass(frozen=True, slots=True)
class ContenderVersion:
    label: str
    """The contender's name; for an earlier version of it, the name and a number."""
    name: str
    fingerprint: str
    served_model: str | None

    @property
    def current(self) -> bool:
        return self.label == self.name


def versions_by_trial(showings: Sequence[EndedTrial]) -> dict[int, ContenderVersion]:
    """Find each trial's version, from trials in time order. One that names no model gets the last one seen."""
    models = {(s.contender, s.fingerprint): s.served_model for s in reversed(showings) if s.served_model}
    versions: defaultdict[str, dict[tuple[str, str | None], list[int]]] = defaultdict(dict)
    latest = {}
    for showing in showings:
        name, fingerprint = showing.contender, showing.fingerprint
        if showing.served_model:
            models[name, fingerprint] = showing.served_model
        latest[name] = fingerprint, models.get((name, fingerprint))
        versions[name].setdefault(latest[name], []).append(showing.id)
    found: dict[int, ContenderVersion] = {}
    for name, own in versions.items():
        for number, (version, trial_ids) in enumerate(own.items(), 1):
            label = name if version == latest[name] else f"{name} (version {number})"
            found |= dict.fromkeys(trial_ids, ContenderVersion(label, name, *version))
    return found


def version_notes(listed: Sequence[ContenderVersion]) -> list[str]:
    """Explain, in a sentence each, how the earlier versions differ."""
    current = {each.name: each for each in listed if each.current}
    notes = []
    for old in (each for each in listed if not each.current):
        new = current[old.name]
        served = f"was served by {old.served_model}, not by {new.served_model}"
        how = "had other settings" if old.fingerprint != new.fingerprint else served
        notes.append(f"{old.label} {how}. It has its own row, and its votes do not affect the recommendation.")
    return notes
