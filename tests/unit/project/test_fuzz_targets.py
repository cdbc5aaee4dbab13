"""Fuzzing runs outside CI, so this keeps its targets in step with the parsers."""

import pytest

from tests.fuzz.target import FAMILIES, targets_of


@pytest.mark.parametrize("family", FAMILIES)
def test_every_target_accepts_its_seeds(family):
    targets = targets_of(family)
    assert len({target.name for target in targets}) == len(targets)
    for target in targets:
        assert target.seeds, target.name
        for seed in target.seed_bytes:
            target.parse(seed)
