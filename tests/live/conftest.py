import itertools

import pytest

from kptiprof.tracer.session.checks import TRACING, run_checks
from tests.support import require


@pytest.fixture(scope="session")
def machine_checks():
    return {check.name: check for check in run_checks()}


@pytest.fixture
def can_trace(machine_checks, tmp_path, monkeypatch):
    """Also moves into an empty folder."""
    require(machine_checks[TRACING].status == "yes", machine_checks[TRACING].detail)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def needs_mitigation(machine_checks):
    """A CPU or kernel without a per-task switch is no fault of the set-up, so CI may skip too."""

    def check(name):
        found = machine_checks[f"--mitigate {name}"]
        if found.status != "yes" or "always" in found.detail or "globally" in found.detail:
            pytest.skip(found.detail)

    return check


@pytest.fixture
def record(can_trace, cli, tmp_path):
    """Records `OPTION... -- COMMAND...`, which must succeed, and returns the file."""
    numbers = itertools.count()

    def run(*arguments):
        path = tmp_path / f"{next(numbers)}.kprof"
        outcome = cli("record", "-o", path, *arguments)
        assert outcome.status == 0, outcome.err
        return path

    return run
