from tapbench.runs.stats import Spread, spread


def test_unknown_values_are_left_out_and_zero_is_kept():
    assert spread([100, None, 0, float("nan"), 20, float("inf")]) == Spread(3, 40, 20, 92, 0, 100)


def test_the_median_of_an_even_count_lies_between_the_middle_two():
    assert spread([4, 1, 2, 9]).median == 3


def test_one_value_is_its_own_spread():
    assert spread([7.5]) == Spread(1, 7.5, 7.5, 7.5, 7.5, 7.5)


def test_nothing_known_gives_no_spread():
    assert spread([None]) is None
