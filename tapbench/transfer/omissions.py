"""What an export could not write."""

from collections import Counter
from dataclasses import dataclass, field

from tapbench.store.bodies import DamagedBody

DAMAGED = "damaged"


@dataclass(frozen=True, slots=True)
class Omissions:
    left_out: Counter[str] = field(default_factory=Counter)
    """Counts by the reason."""
    damaged: set[int] = field(default_factory=set)
    """The exchanges of which a stored body could not be read."""

    def skip(self, damage: DamagedBody) -> None:
        """Count one row as left out because of the damage."""
        self.left_out[DAMAGED] += 1
        self.damaged.add(damage.exchange_id)
