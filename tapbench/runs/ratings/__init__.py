"""People's ratings of answers. The terminal, the web page and the bot all call these functions.

A `Pair` holds nothing that tells who answered, not even a trial's id. Names come only from `reveal`, which notes who
saw them, so that whether a rating was blind is found out here and never taken on a caller's word.
"""

from tapbench.runs.ratings.pairs import Identity, Pair, get_pair, next_pair, reveal, waiting
from tapbench.runs.ratings.scores import AFTER_REVEAL, score_exchange, score_side, score_trial
from tapbench.runs.ratings.votes import CHOICES, default_rater, undo, vote, vote_on_trials

__all__ = [
    "AFTER_REVEAL",
    "CHOICES",
    "Identity",
    "Pair",
    "default_rater",
    "get_pair",
    "next_pair",
    "reveal",
    "score_exchange",
    "score_side",
    "score_trial",
    "undo",
    "vote",
    "vote_on_trials",
    "waiting",
]
