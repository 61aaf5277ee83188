import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tapbench.record import locks


def test_a_lock_has_one_holder_and_is_free_afterwards(database):
    with locks.holding(database, "a") as first, locks.holding(database, "a") as second:
        assert (first, second, locks.is_held(database, "a"), locks.is_held(database, "b")) == (True, False, True, False)
    assert not locks.is_held(database, "a")


def take(database):
    with locks.holding(database, "a") as taken:
        return taken


@pytest.mark.parametrize("finds_it_free", [take, lambda database: not locks.is_held(database, "a")])
def test_asking_whether_a_lock_is_held_does_not_count_as_holding_it(database, finds_it_free):
    done = threading.Event()

    def ask():
        while not done.wait(0.001):
            locks.is_held(database, "a")

    take(database)
    with ThreadPoolExecutor() as pool:
        pool.submit(ask)
        found = {finds_it_free(database) for _ in range(5000)}
        done.set()
    assert found == {True}
