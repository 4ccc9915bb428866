"""A quick part of what `python -m fuzzing` does."""

import pytest
from fuzzing.readers import FUZZERS, outcome


@pytest.mark.parametrize("name", FUZZERS)
def test_damaged_files_give_a_result_or_a_message(name):
    outcomes = {outcome(name, seed) for seed in range(60 if name == "seg" else 150)}
    assert "read" in outcomes and len(outcomes) > 1
