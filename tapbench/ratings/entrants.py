"""Who the standings are about. A name whose settings or served model changed is more than one entrant."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from tapbench.store.ratings import Showing


@dataclass(frozen=True, slots=True)
class Entrant:
    label: str
    """The contender's name; for an earlier version of it, the name and a number."""
    name: str
    fingerprint: str
    served_model: str | None

    @property
    def current(self) -> bool:
        return self.label == self.name


def entrants(showings: Sequence[Showing]) -> dict[int, Entrant]:
    """Each trial's entrant, from trials in time order. One that names no model is taken to have had the last seen."""
    models = {(s.contender, s.fingerprint): s.served_model for s in reversed(showings) if s.served_model}
    versions: defaultdict[str, dict[tuple[str, str | None], list[int]]] = defaultdict(dict)
    latest = {}
    for showing in showings:
        name, fingerprint = showing.contender, showing.fingerprint
        if showing.served_model:
            models[name, fingerprint] = showing.served_model
        latest[name] = fingerprint, models.get((name, fingerprint))
        versions[name].setdefault(latest[name], []).append(showing.id)
    found: dict[int, Entrant] = {}
    for name, own in versions.items():
        for number, (version, trial_ids) in enumerate(own.items(), 1):
            label = name if version == latest[name] else f"{name} (version {number})"
            found |= dict.fromkeys(trial_ids, Entrant(label, name, *version))
    return found


def changes(listed: Sequence[Entrant]) -> list[str]:
    """A sentence for each earlier version."""
    current = {entrant.name: entrant for entrant in listed if entrant.current}
    notes = []
    for old in (entrant for entrant in listed if not entrant.current):
        new = current[old.name]
        served = f"was served by {old.served_model}, not by {new.served_model}"
        how = "had other settings" if old.fingerprint != new.fingerprint else served
        notes.append(f"{old.label} {how}. It is counted apart, and its votes do not decide the best.")
    return notes
