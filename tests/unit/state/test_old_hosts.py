"""RHEL 7's switches, and kernels from before the vulnerability files."""

import pytest

from kptiprof.analysis.state import interpret, state_changes
from kptiprof.tracer.system.host import read_kernel_files

SWITCHES = "/sys/kernel/debug/x86/"
CPU = {"/proc/cpuinfo": "model name\t: Xeon\nflags\t\t: fpu pcid\n"}


def switched(**values):
    return interpret(CPU | {f"{SWITCHES}{name}_enabled": f"{n}\n" for name, n in values.items()})


@pytest.mark.parametrize(
    ("values", "pti", "spectre_v2", "active"),
    [
        ({"pti": 1, "ibrs": 1}, "on", "ibrs", {"pti", "ibrs"}),
        ({"pti": 0, "ibrs": 2, "retp": 0}, "off", "ibrs", {"ibrs", "ibrs-user"}),
        ({"pti": 1, "ibrs": 0, "retp": 1}, "on", "retpoline", {"pti", "retpoline"}),
        ({"pti": 0, "ibrs": 3, "retp": 1}, "off", "retpoline", {"retpoline", "ibrs-user"}),
        ({"pti": 0, "ibrs": 4}, "off", "eibrs", {"eibrs"}),
        ({"pti": 0, "ibrs": 0, "retp": 0}, "off", "none", set()),
        ({"pti": "x", "ibrs": 9}, "unknown", "unknown", set()),
    ],
)
def test_the_switches_alone_give_the_state(values, pti, spectre_v2, active):
    state = switched(**values)
    assert (state.pti, state.spectre_v2, state.active) == (pti, spectre_v2, active)


def test_a_switch_that_moved_names_its_mechanism():
    for before, after, moved in ((0, 1, "ibrs"), (1, 2, "ibrs-user")):
        (change,) = state_changes(switched(pti=1, ibrs=before), switched(pti=1, ibrs=after))
        assert change.mechanisms == (moved,)


def test_the_switches_are_recorded(tmp_path):
    (folder := tmp_path / SWITCHES[1:]).mkdir(parents=True)
    for name in ("pti", "retp"):
        (folder / f"{name}_enabled").write_text("1\n")
    assert interpret(read_kernel_files(tmp_path)).active == {"pti", "retpoline"}


def test_a_silent_kernel_is_unknown_not_safe(cli, tmp_path):
    (tmp_path / "old").write_text("Architecture:  x86_64\nFlags:         fpu vme pcid\n")
    state = cli("state", "--from", tmp_path / "old", "--json").json
    assert (state["pti"], state["spectre_v2"]) == ("unknown", "unknown")
    assert {"pti", "ibrs", "retpoline"} <= {
        each["key"] for each in state["mechanisms"] if each["status"] == "unknown"
    }
    assert "does not report" in cli("state", "--from", tmp_path / "old").out


def test_silent_kernels_clear_no_mitigation(cli, tmp_path):
    (tmp_path / "old").write_text("/proc/version:Linux version 3.10.0-693.el7.x86_64\n")
    for count in (100, 200):
        (tmp_path / "stacks").write_text(f"a;b {count}\n")
        output = tmp_path / f"{count}.kprof"
        cli("import", "--state", tmp_path / "old", tmp_path / "stacks", "-o", output)
    diff = cli("diff", tmp_path / "100.kprof", tmp_path / "200.kprof", "--json").json
    assert "none can be ruled out" in diff["verdict"]["text"]


@pytest.mark.parametrize("prefix", ["", SWITCHES, f"oss1: {SWITCHES}"])
def test_pasted_switches_are_read(cli, tmp_path, prefix):
    (tmp_path / "dump").write_text(f"{prefix}pti_enabled:1\n{prefix}ibrs_enabled:1\n")
    assert cli("state", "--from", tmp_path / "dump", "--json").json["active"] == ["ibrs", "pti"]
