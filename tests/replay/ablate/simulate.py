"""Searches against simulated models. Run as a module, it prints the figures in docs/replay.md."""

import asyncio
import random
import statistics

from replay.ablate.minimise import Search


def searched(gives, count=64, max_requests=200):
    """The search, how it ended, and each candidate that it sampled with whether that was to confirm."""
    asked = []

    async def sample(candidate, fresh):
        asked.append((candidate, fresh))
        return gives(set(candidate))

    search = Search(count, max_requests, sample)
    return search, asyncio.run(search.run()), asked


def noisy(seed, needed, with_it, without_it):
    chance = random.Random(seed)
    return lambda kept: chance.random() < (with_it if needed in kept else without_it)


if __name__ == "__main__":
    for rates in ((1, 0), (0.9, 0), (0.7, 0.1), (0.5, 0.1), (0.3, 0)):
        results = [(seed % 64, searched(noisy(seed, seed % 64, *rates))[0]) for seed in range(1000)]
        exact = sum(search.kept == (planted,) for planted, search in results)
        wrong = sum(search.confirmed and planted not in search.kept for planted, search in results)
        requests = statistics.median(search.requests for _, search in results)
        print(f"| {rates[0]:.0%} | {rates[1]:.0%} | {exact} | {wrong} | {requests:.0f} |")
