import pytest

from tapbench.bench.matching import matches, mentions

DAY = {"date": "2026-03-09"}


@pytest.mark.parametrize(
    ("matcher", "text", "found"),
    [
        (1250, "It costs $1,250.00.", True),
        (1250, "1\u202f250 €", True),
        (1250, "EUR1\xa0250", True),
        (1250, "$1{,}250$", True),
        (1250, "twelve hundred and fifty", True),
        (1250, "one thousand, two hundred fifty", True),
        (1250, "11250 or 1250.5", False),
        (1250, "1.250,00 €", True),
        (1250, "1.250 kg", False),
        (10, "on March 10, 10 Mar, Mar 9-10 and the 10th of March", False),
        (10, "In March 10 were sold", True),
        (10, "10 may be left", True),
        (10, "March: 10", True),
        (27, "9 March 27 min", True),
        (3, "**Three** of them", True),
        (3, "twenty-three", False),
        (3, "on 2026-03-03 at 3:03, in 1.3.3", False),
        (3, "1. a\n2. b\n3. c", False),
        (13, "−13°C", False),
        (13, "from 10-13°C", True),
        (2.5, "2.50 km", True),
        ("didn't work", "It DID NOT work", True),
        ("can't", "I can’t", True),
        ("max_size", "`MAX\\_SIZE`", True),
        ("fog", "_fog_", True),
        ("café", "Cafe", True),
        ("up", "upon a cup", False),
        ("東京", "今日は東京です", True),
        (DAY, "Monday, March 9th", True),
        (DAY, "the ninth", False),
        (DAY, "9 Mar. 2026", True),
        (DAY, "2026-03-09T10:00", True),
        (DAY, "03/09/2026", True),
        (DAY, "March 9, 2025", False),
        (DAY, "19 March or March 19", False),
        ({"not": {"any": ["rain", "snow"]}}, "Snow!", False),
    ],
)
def test_a_fact_is_found_however_it_is_worded(matcher, text, found):
    assert mentions(matcher, text) is found


@pytest.mark.parametrize(
    ("matcher", "value", "fits"),
    [
        ("Oslo", " oslo", True),
        ("Oslo", "Oslo, Norway", False),
        ({"has": "Oslo"}, "Oslo, Norway", True),
        ({"equals": "Oslo"}, "oslo", False),
        (5, 5.0, True),
        (5, "5", True),
        (1, True, False),
        ({"min": 1, "max": 5}, 6, False),
        ({"min": "2026-03-01"}, "2026-03-09", True),
        ({"min": 1}, None, False),
        ({"matches": "."}, None, False),
        (["a", "b"], ["b", "a"], False),
        ({"some": {"fields": {"n": 2}}}, [{"n": 1}, {"n": 2, "m": 3}], True),
    ],
)
def test_an_argument_is_compared_whole(matcher, value, fits):
    assert matches(matcher, value) is fits
