"""perf's own tables, read for CPUs that this machine is not. No counter is opened for real."""

import shutil

import pytest

from kptiprof.tracer.backends.event_counts import choose_events, mitigation_events, over_all_cores
from kptiprof.tracer.backends.event_names import Counter, counters_for, counters_in
from kptiprof.tracer.capture.stream import Count
from kptiprof.tracer.errors import KptiprofError
from tests.support import require

GENERIC = ["cycles", "instructions", "dTLB-load-misses", "iTLB-load-misses", "branch-misses"]


@pytest.fixture(autouse=True)
def forgetting():
    counters_for.cache_clear()
    yield
    counters_for.cache_clear()


@pytest.fixture
def pretend(tmp_path, monkeypatch):
    require(shutil.which("perf"), "perf is not installed")
    pmu = tmp_path / "bus/event_source/devices/cpu"
    (pmu / "format").mkdir(parents=True)
    (pmu / "type").write_text("4\n")
    bits = {"event": "0-7,32-35", "umask": "8-15", "edge": "18", "inv": "23", "cmask": "24-31"}
    for name, where in bits.items():
        (pmu / "format" / name).write_text(f"config:{where}\n")
    monkeypatch.setenv("SYSFS_PATH", str(tmp_path))
    return lambda cpuid: monkeypatch.setenv("PERF_CPUID", cpuid)


@pytest.mark.parametrize(
    ("cpuid", "event", "config", "also"),
    [
        (
            "GenuineIntel-6-55-4",
            "dtlb_load_misses.walk_active",
            0x1001008,
            "itlb_misses.walk_active",
        ),
        ("AuthenticAMD-25-1-1", "ex_ret_near_ret_mispred", 0xC9, "l2_dtlb_misses"),
    ],
)
def test_the_mitigations_set_has_this_cpus_own_events(pretend, cpuid, event, config, also):
    pretend(cpuid)
    assert {event, also, "cycles"} <= set(mitigation_events())
    assert "dTLB-load-misses" not in mitigation_events()
    assert counters_for(event) == (Counter("user", 4, config), Counter("kernel", 4, config))


def test_terms_and_modifiers_are_perfs(pretend):
    pretend("GenuineIntel-6-55-4")
    raw = "cpu/event=0xc5,umask=8/k"
    assert choose_events(f"{raw}, task-clock,mitigations") == (raw, "task-clock", "mitigations")
    assert counters_for(raw) == (Counter("kernel", 4, 0x8C5),)
    assert counters_for("task-clock") == (Counter("all", 1, 1),)
    for text, words in (("ex_ret_near_ret_mispred", "does not know"), ("{a,b}", "not groups")):
        with pytest.raises(KptiprofError, match=words):
            choose_events(text)


def test_without_perf_the_generic_events_remain(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert mitigation_events() == GENERIC
    with pytest.raises(KptiprofError, match="perf is not installed"):
        choose_events("task-clock")


def test_the_two_kinds_of_core_of_one_cpu_add_up():
    rule = "-" * 60
    printed = "".join(
        f"{rule}\nperf_event_attr:\n  type  0 (PERF_TYPE_HARDWARE)\n  config  {config:#x} (x)\n"
        f"  {{ bp_addr, config1 }}   0x3\n  exclude_user   1\n{rule}\n"
        for config in (0x400000000, 0x400000000, 0xA00000000)
    )
    assert counters_in(printed) == tuple(Counter("kernel", 0, pmu << 32, 3) for pmu in (4, 10))
    parts = [Count("cycles", "user", 30, 100, 60), Count("cycles", "user", 10, 100, 20)]
    assert over_all_cores(parts) == [Count("cycles", "user", 40, 100, 80)]
