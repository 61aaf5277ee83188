"""Seeded simulations. The tests run small ones; run as a module, it prints the figures in the docs."""

import random
from itertools import combinations, product
from math import log, log10
from statistics import fmean, median

from tapbench.runs.stats import Vote, compare, rate, recommend, standings

SIZES = {
    "equal": lambda rng, i: 8,
    "uneven": lambda rng, i: min(1 + int(rng.lognormvariate(1.2, 1)), 60),
    "one giant": lambda rng, i: 3 if i else 60,
}


def cluster_chance(rng, truth, correlation):
    """A conversation's own rate, drawn so that any two of its turns have this correlation."""
    if correlation == 0:
        return truth
    if correlation == 1:
        return float(rng.random() < truth)
    scale = 1 / correlation - 1
    return rng.betavariate(truth * scale, (1 - truth) * scale)


def turns(rng, chance, size):
    return sum([rng.random() < chance for _ in range(size)]), size


def rate_coverage(runs, clusters, sizes, correlation, truth):
    """The share of intervals that hold the truth, and their mean width."""
    rng = random.Random(f"{clusters} {sizes} {correlation} {truth}")
    found = [
        rate([turns(rng, cluster_chance(rng, truth, correlation), SIZES[sizes](rng, i)) for i in range(clusters)])
        for _ in range(runs)
    ]
    return fmean(r.low <= truth <= r.high for r in found), fmean(r.high - r.low for r in found)


def comparisons(runs, clusters, sizes, correlation, contender, baseline):
    """Each model has its own good and bad conversations, which is the hard case: pairing cancels nothing."""
    rng = random.Random(f"{clusters} {sizes} {correlation} {contender} {baseline}")

    def pair(size):
        return tuple(turns(rng, cluster_chance(rng, truth, correlation), size) for truth in (contender, baseline))

    return [compare([pair(SIZES[sizes](rng, i)) for i in range(clusters)]) for _ in range(runs)]


def called(found, *verdicts):
    return fmean(comparison.verdict in verdicts for comparison in found)


def vote_series(rng, odds, length, raters=1):
    """Each answer gets a quality, and every pair on the task is rated by it, so the votes on a task are correlated.

    Gumbel noise makes the chance of a win follow Bradley-Terry with these odds. A rater errs one time in ten when
    there are several.
    """
    votes = []
    while len(votes) < length:
        task = len(votes)
        quality = {name: log(own) - log(rng.expovariate(1)) for name, own in odds.items()}
        for (a, b), _ in product(combinations(odds, 2), range(raters)):
            slip = raters > 1 and rng.random() < 0.1
            votes.append(Vote(task, a, b, "a" if (quality[a] > quality[b]) != slip else "b"))
    return votes[:length]


def first_winners(runs, odds, length, raters=1, every=1):
    """For each series, the first winner named and the votes that it took, or None."""
    rng = random.Random(f"{odds} {length} {raters}")
    found = []
    for _ in range(runs):
        votes = vote_series(rng, odds, length, raters)
        looks = ((recommend(votes[:n]).winner, n) for n in range(every, length + 1, every))
        found.append(next((look for look in looks if look[0]), None))
    return found


def equals(count):
    return dict.fromkeys("ABCD"[:count], 1)


def strength_coverage(runs, odds, tasks):
    """The lowest share, among the contenders, of Bradley-Terry intervals that hold the truth."""
    rng = random.Random(f"{odds} {tasks}")
    truth = {name: 1000 + 400 * (log10(own) - fmean(map(log10, odds.values()))) for name, own in odds.items()}
    held = dict.fromkeys(odds, 0)
    for _ in range(runs):
        for row in standings(vote_series(rng, odds, tasks * len(odds) * (len(odds) - 1) // 2)):
            held[row.contender] += row.strength.low <= truth[row.contender] <= row.strength.high
    return min(held.values()) / runs


def print_rates(runs):
    print("clusters  lowest coverage  mean width: equal, uneven, one giant")
    for clusters in (1, 2, 5, 10, 30, 100):
        cells = {
            sizes: [rate_coverage(runs, clusters, sizes, *c) for c in product((0, 0.3, 0.7, 1), (0.5, 0.8, 0.97))]
            for sizes in SIZES
        }
        lowest = min(coverage for own in cells.values() for coverage, _ in own)
        widths = ", ".join(f"{fmean(width for _, width in own):.2f}" for own in cells.values())
        print(f"{clusters:8}  {lowest:15.1%}  {widths}")


def print_comparisons(runs):
    print("clusters  equal models called different  50% against 85% called worse: equal, uneven, one giant")
    for clusters in (5, 10, 20, 50):
        cells = product(SIZES, (0, 0.3, 1), (0.5, 0.85))
        false = max(called(comparisons(runs, clusters, s, c, p, p), "worse", "better") for s, c, p in cells)
        power = ", ".join(f"{called(comparisons(runs, clusters, s, 0.3, 0.5, 0.85), 'worse'):.0%}" for s in SIZES)
        print(f"{clusters:8}  {false:29.1%}  {power}")


def print_votes(runs):
    for count, raters in ((2, 1), (3, 1), (4, 1), (2, 3)):
        named = fmean(map(bool, first_winners(runs, equals(count), 100, raters)))
        print(f"{count} equal contenders, {raters} rating a pair: a winner within 100 votes in {named:.1%}")
    for count in (2, 3):
        found = first_winners(runs, equals(count) | {"A": 4}, 200, every=5)
        took = [look[1] for look in found if look and look[0] == "A"]
        print(f"best of {count} wins 80%: named within 200 votes in {len(took) / runs:.1%}, median {median(took):.0f}")
    for tasks in (10, 30, 100):
        covered = strength_coverage(runs, {"A": 4, "B": 2, "C": 1, "D": 1}, tasks)
        print(f"Bradley-Terry, 4 contenders, {tasks} tasks: lowest coverage {covered:.1%}")


if __name__ == "__main__":
    for table in (print_rates, print_comparisons, print_votes):
        table(1000)
        print()
