"""Votes written as scores."""

from tapbench.runs.stats import Vote


def score(a, b, wins, losses, ties=0):
    """Votes between two contenders, each on a task of its own."""
    choices = ["a"] * wins + ["b"] * losses + ["tie"] * ties
    return [Vote((a, b, task), a, b, choice) for task, choice in enumerate(choices)]
