"""Three indirect calls of known frequency, under retpolines, on the instruction clock."""

import pytest

from benchmarks.indirect_calls.recording import (
    INDIRECT,
    calls_of,
    line_of,
    plain_cpu_ns,
    record_forms,
)
from benchmarks.servers.planting import headers_for
from tests.guest.kernels import SUPPLIED, kernel_for
from tests.support import require

pytestmark = pytest.mark.skipif(bool(SUPPLIED), reason="it needs the headers of Debian's kernel")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    kernel, made = kernel_for("6.1"), tmp_path_factory.mktemp("dispatch")
    require(headers_for(kernel).exists(), "the guest kernel's headers are not installed")
    record_forms(kernel, made, [INDIRECT, "direct"], reads=1000, repeat=2)
    return made


def test_the_sites_are_ranked_with_their_lines_and_targets(folder, cli):
    options = "--by=indirect-call", f"--debuginfo={folder}", "--json"
    rows = cli("report", folder / f"{INDIRECT}.kprof", *options).json["indirect_calls"][:3]
    assert [(row["caller"], row["kind"], row["module"]) for row in rows] == [
        (name, "call", INDIRECT) for name in ("first", "second", "third")
    ]
    shares = [row["ns"] / sum(each["ns"] for each in rows) for row in rows]
    assert shares == pytest.approx([0.6, 0.3, 0.1], abs=0.08)
    for row in rows:
        assert row["line"].endswith(f"/{INDIRECT}.c:{line_of(row['caller'])}")
    first, second, third = ({t["name"]: t["share"] for t in row["targets"]} for row in rows)
    assert first == pytest.approx({"add": 1})
    assert second == pytest.approx({"flip": 2 / 3, "shift": 1 / 3}, abs=0.15)
    assert third.keys() == {"add", "flip", "shift", "twice"}
    assert [row["conversion"]["form"] for row in rows[:2]] == ["INDIRECT_CALL_1", "INDIRECT_CALL_2"]


def test_converting_the_first_wins_what_was_predicted(folder):
    won_ns = plain_cpu_ns(folder, INDIRECT) - plain_cpu_ns(folder, "direct")
    assert calls_of(folder, INDIRECT)[0].conversion.gain.extra == pytest.approx(won_ns, rel=0.25)
    assert "first" not in [row.caller for row in calls_of(folder, "direct")]
