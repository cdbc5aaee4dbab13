"""Where test data lives, and when a missing requirement may skip a test."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
EXAMPLES = ROOT / "examples"
DATA = ROOT / "tests/data"
SHARED = Path(os.environ.get("KPTIPROF_SHARED", ROOT.parent / "shared"))


def shared(relative):
    """Public data that is kept beside the project, not in it."""
    path = SHARED / relative
    if not path.exists():
        pytest.skip(f"the public data {path} is not here", allow_module_level=True)
    return path


def require(condition, reason):
    """Skips without `condition`, except in CI, which must not pass by skipping."""
    if condition:
        return
    if os.environ.get("CI"):
        pytest.fail(f"CI must run this test: {reason}")
    pytest.skip(reason)


def most_callers_inside(recording, function):
    """The most calls of a probed function that were under way as a time slice ended."""
    rows = recording.table("functions").to_pandas().query("function == @function")
    return (rows["entries"] - rows["returns"]).groupby(rows["slice"]).sum().cumsum().max()


def calls_by_node(recording, name="getitimer"):
    """How often each node made a syscall, over all runs."""
    rows = recording.table("syscalls").to_pandas().query("name == @name")
    counts = rows.groupby("node")["count"].sum()
    return {recording.manifest.nodes[node].name: count for node, count in counts.items()}
