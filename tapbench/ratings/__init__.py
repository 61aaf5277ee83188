"""People's ratings of answers. The terminal, the web page and the bot all call these functions.

A `Pair` holds nothing that tells who answered, not even a trial's id. Code that shows a name records who saw it.
Whether a rating was blind is worked out from those records, and is never passed in by a caller.
"""

from tapbench.ratings.notes import note_on_exchange, note_on_pair, note_on_trial
from tapbench.ratings.pairs import (
    Identity,
    Pair,
    get_pair,
    names_shown,
    next_pair,
    reveal,
    verdicts_shown,
    waiting,
)
from tapbench.ratings.scores import AFTER_REVEAL, score_exchange, score_side, score_trial
from tapbench.ratings.votes import CHOICES, default_rater, filled_form, latest_vote, undo, vote, vote_on_trials

__all__ = [
    "AFTER_REVEAL",
    "CHOICES",
    "Identity",
    "Pair",
    "default_rater",
    "filled_form",
    "get_pair",
    "latest_vote",
    "names_shown",
    "next_pair",
    "note_on_exchange",
    "note_on_pair",
    "note_on_trial",
    "reveal",
    "score_exchange",
    "score_side",
    "score_trial",
    "undo",
    "verdicts_shown",
    "vote",
    "vote_on_trials",
    "waiting",
]
