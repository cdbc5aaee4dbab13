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


# What fuzzing has found. Each is now refused with a message.
FOUND = [
    ("options/nodes", "c[0-407407407]"),
    ("options/sweep-file", '{"x":' + "[" * 4000),
]


@pytest.mark.parametrize(("name", "text"), FOUND, ids=[name for name, _ in FOUND])
def test_inputs_that_once_crashed_or_hung(name, text):
    family, _, own = name.partition("/")
    (target,) = (each for each in targets_of(family) if each.name == own)
    with pytest.raises(target.refusals):
        target.parse(text.encode())
