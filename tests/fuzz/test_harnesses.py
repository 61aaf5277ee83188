import pytest

from tests.fuzz import importers, journal, wire


@pytest.mark.parametrize(("module", "count"), [(wire, 32), (journal, 6), (importers, 21)])
def test_each_fuzzer_starts_from_inputs_that_keep_its_promises(tmp_path, module, count):
    with module.harness(tmp_path) as (check, seeds):
        for seed in (*seeds, b""):
            check(seed)
    assert len(seeds) == count
