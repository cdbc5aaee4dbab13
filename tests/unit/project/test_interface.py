"""Programs written against a release keep working: see Compatibility in docs/api.md."""

import pytest

from tests import interface


@pytest.fixture(scope="module")
def current(tmp_path_factory):
    return interface.current(tmp_path_factory.mktemp("interface"))


def test_nothing_released_is_gone(current):
    assert sorted(interface.released() - current) == []


def test_all_that_is_offered_is_listed(current):
    assert sorted(current - interface.released()) == [], "run `python -m tests.interface`"
