from collections import Counter

from tests.replay.ablate.simulate import noisy, searched


def test_one_part_among_64_is_found_in_at_most_46_requests_wherever_it_is():
    for planted in range(64):
        search, ending, asked = searched(lambda kept, planted=planted: planted in kept, max_requests=60)
        assert (search.kept, ending, search.confirmed) == ((planted,), "minimal", True)
        assert len(asked) <= 46
        assert asked.count(((planted,), True)) == 10


def test_parts_that_are_needed_together_are_all_kept():
    for needed in ({0, 63}, {31, 32}, {5, 6}, {3, 20, 41}):
        search, ending, _ = searched(needed.issubset)
        assert (set(search.kept), ending) == (needed, "minimal")


def test_of_two_parts_that_each_suffice_one_is_kept():
    assert searched(lambda kept: bool(kept & {7, 50}))[0].kept == (7,)


def test_a_behaviour_that_needs_no_part_keeps_none():
    search, ending, _ = searched(lambda kept: True)
    assert (search.kept, ending, search.confirmed) == ((), "minimal", True)


def test_a_behaviour_that_does_not_reproduce_costs_ten_requests():
    _, ending, asked = searched(lambda kept: False, count=2)
    assert (ending, asked) == ("not-reproduced", [((0, 1), False)] * 10)


def test_a_noisy_model_gives_the_planted_part_nearly_always_and_a_wrong_result_is_seldom_confirmed():
    results = [(seed % 64, searched(noisy(seed, seed % 64, 0.7, 0.1))[0]) for seed in range(300)]
    assert sum(search.kept == (planted,) for planted, search in results) >= 285
    assert sum(search.confirmed and planted not in search.kept for planted, search in results) <= 1


def test_a_result_that_luck_chose_is_refuted_by_fresh_samples_and_the_search_goes_on():
    luck = iter([True, True, True, True])
    search, ending, asked = searched(lambda kept: 0 in kept or (not kept and next(luck, False)), count=4)
    assert ((), True) in asked
    assert (search.kept, ending, search.confirmed) == ((0,), "minimal", True)


def test_the_limit_is_never_passed_and_the_best_so_far_holds_the_cause():
    sizes = []
    for limit in range(1, 45):
        search, _, asked = searched(lambda kept: 40 in kept, max_requests=limit)
        assert len(asked) <= limit
        assert 40 in search.kept
        sizes.append(len(search.kept))
    assert sizes == sorted(sizes, reverse=True)
    assert (sizes[0], sizes[9], sizes[-1]) == (64, 32, 1)


def test_a_steady_candidate_is_never_sampled_more_than_three_times():
    _, _, asked = searched({3, 20, 41}.issubset)
    assert max(Counter(candidate for candidate, fresh in asked if not fresh).values()) == 3


def test_a_part_without_which_the_server_fails_is_kept_as_undecided():
    search, ending, _ = searched(lambda kept: 9 in kept if 2 in kept else None, count=16)
    assert (search.kept, search.undecided, ending) == ((2, 9), [2], "minimal")


def test_neighbours_that_the_server_takes_only_together_go_together():
    search, _, _ = searched(lambda kept: 0 in kept if (1 in kept) == (2 in kept) else None, count=4)
    assert search.kept == (0,)


def test_a_server_that_only_fails_is_not_said_to_lack_the_behaviour():
    _, ending, asked = searched(lambda kept: None)
    assert (ending, len(asked)) == ("target-failed", 6)
