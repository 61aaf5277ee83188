import math

import pytest

from tapbench.wire.jsontext import clean, dumps, loads, loads_clean, loads_verbatim


@pytest.mark.parametrize("number", [2**64, -(2**63) - 1, 731946028415500273918841, 10**400])
def test_big_integers_are_exact_both_ways(number):
    assert loads(f'{{"n":{number}}}') == {"n": number}
    assert dumps({"n": number, "é": [1.5, None]}) == f'{{"n":{number},"é":[1.5,null]}}'


def test_what_orjson_refuses_is_still_read():
    assert loads(b'\xef\xbb\xbf{"a":1}') == {"a": 1}
    assert math.isnan(loads("NaN"))
    assert loads(rb'"\ud83d"') == loads('"\ud83d"') == "\ud83d"
    assert loads(b'"a\xffb"') == "a\ufffdb"


@pytest.mark.parametrize("text", ["", "{", "{'a':1}", '"a\nb"', "[" * 10_000 + "]" * 10_000, '{"a":' * 100_000])
def test_bad_json_raises_a_value_error(text):
    with pytest.raises(ValueError):
        loads(text)


def test_whatever_is_read_can_be_written():
    deep = "[" * 1000 + '{"b":1,"a":"x"}' + "]" * 1000
    assert dumps(loads(deep)) == deep
    assert dumps(["\ud83d", float("inf")]).encode() == rb'["\ud83d",null]'


def test_cleaning_joins_pairs_and_replaces_lone_halves():
    assert clean("\ud83d" + "\udc1d é \udc1d") == "🐝 é \ufffd"
    assert loads_clean(rb'{"\ud83d":[{"a":"\ud83d"}]}') == {"\ufffd": [{"a": "\ufffd"}]}


def test_verbatim_numbers_come_back_as_written():
    text = "[1e400,0.10000000000000000001,1.0,1.50,1E2,-0,NaN,123456789012345678901234567890]"
    assert dumps(loads_verbatim(text)) == text
