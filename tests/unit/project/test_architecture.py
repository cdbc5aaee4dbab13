"""The packages stay small, and commands load only the libraries that they need.

import-linter holds the layers, by the contracts in pyproject.toml.
"""

import subprocess
import sys

import pytest

from tests.support import ROOT


@pytest.mark.parametrize("package", ["analysis", "tracer"])
def test_a_package_can_be_taken_in_at_a_glance(package):
    entries = {path.name for path in (ROOT / package).iterdir()} - {"__pycache__", "bin"}
    assert len(entries) <= 16


def test_record_loads_no_large_library_before_the_workload_runs():
    script = "import sys, kptiprof.cli.main, kptiprof.cli.record; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "pandas", "pyarrow", "scipy"} & set(loaded)


def test_only_a_page_loads_the_plotting_library():
    script = "import sys, kptiprof.cli.diff, kptiprof.cli.report; print(*sys.modules)"
    assert "matplotlib" not in subprocess.check_output([sys.executable, "-c", script], text=True)
