import pytest

from tapbench.output.text import with_full_stop


@pytest.mark.parametrize("sentence", ["It failed.", "Is it up?", "Stop!", "No such flag. (Did you mean --db?)"])
def test_a_sentence_with_an_ending_is_left_as_it_is(sentence):
    assert with_full_stop(sentence) == sentence


@pytest.mark.parametrize(("sentence", "ended"), [("It failed", "It failed."), ("It failed (500)", "It failed (500).")])
def test_any_other_sentence_gets_a_full_stop(sentence, ended):
    assert with_full_stop(sentence) == ended
