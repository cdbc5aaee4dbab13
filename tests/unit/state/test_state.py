from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kptiprof.analysis.state import MECHANISMS, changed_during_run, interpret, state_changes
from kptiprof.analysis.state.wording import KNOWN_FILES
from kptiprof.tracer.recording.manifest import HostSnapshots
from kptiprof.tracer.system.host import read_kernel_files, read_snapshot

FLAWS = "/sys/devices/system/cpu/vulnerabilities/"
CONDITIONAL = "Mitigation: Retpolines; IBPB: conditional; STIBP: disabled; RSB filling"
PRCTL = "Mitigation: Speculative Store Bypass disabled via prctl"


def snapshot(flags="fpu pcid", extra=(), **files):
    texts = {"meltdown": "Not affected", "spectre_v2": CONDITIONAL, "spec_store_bypass": PRCTL}
    return {
        **{FLAWS + name: text + "\n" for name, text in (texts | files).items() if text},
        "/proc/cpuinfo": f"model name\t: Test CPU\nflags\t\t: {flags}\n",
        **dict(extra),
    }


def changes(base, new):
    found = state_changes(interpret(base), interpret(new))
    return [(change.name, change.kind, change.mechanisms) for change in found]


@pytest.mark.parametrize(
    ("raw", "expected"),
    [
        (snapshot(), "off"),
        (snapshot("fpu pti"), "on"),
        (snapshot("fpu kaiser", meltdown=None), "on"),
        (snapshot(""), "unknown"),
        (snapshot("", meltdown="Vulnerable"), "off"),
        (snapshot(meltdown=None), "unknown"),
        (snapshot(meltdown="Mitigation: Something new"), "unknown"),
        (
            snapshot(extra={"/proc/cmdline": "nopti", "/sys/kernel/debug/x86/pti_enabled": "1"}),
            "on",
        ),
        (snapshot("", {"uname": "Linux\nn\n6.1\n#1\naarch64", "/proc/cmdline": "kpti=1"}), "on"),
        ({}, "unknown"),
    ],
)
def test_pti(raw, expected):
    assert interpret(raw).pti == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Vulnerable; IBRS_FW; PBRSB-eIBRS: Vulnerable; BHI: Retpoline", "none"),
        ("Mitigation: Enhanced / Automatic IBRS + Retpolines", "eibrs"),
        ("Mitigation: IBRS (kernel), IBPB", "ibrs"),
        ("Mitigation: Retpolines, RSB filling - vulnerable module loaded", "retpoline"),
        ("Mitigation: Future trampolines; IBPB: conditional", "unknown"),
        ("Mitigation", "unknown"),
        ("Mitigation: Indirect Branch Restricted Speculation, IBPB: conditional, IBRS_FW", "ibrs"),
        ("Mitigation: Basic IBRS, IBPB: conditional", "ibrs"),
        ("Mitigation: IBRS+IBPB", "ibrs"),
        ("Mitigation: Full generic retpoline + IBPB", "retpoline"),
    ],
)
def test_spectre_v2_fields_are_matched_whole(text, expected):
    assert interpret(snapshot(spectre_v2=text)).spectre_v2 == expected


def test_a_reworded_mechanism_is_unknown_not_off():
    state = interpret(snapshot(spectre_v2="Mitigation: Future trampolines; RSB filling"))
    assert (state.active, state.undetermined) == (
        {"rsb-fill"},
        {"retpoline", "lfence", "ibrs", "eibrs"},
    )


def test_a_legacy_switch_does_not_hide_enhanced_ibrs():
    switch = {"/sys/kernel/debug/x86/ibrs_enabled": "1"}
    state = interpret(snapshot(extra=switch, spectre_v2="Mitigation: Enhanced IBRS"))
    assert state.active == {"eibrs"}


def test_the_word_mitigation_alone_is_no_cost():
    raw = snapshot(
        spectre_v2="Vulnerable, IBPB: disabled, STIBP: disabled",
        l1tf="Mitigation: PTE Inversion; VMX: vulnerable",
        itlb_multihit="KVM: Mitigation: VMX disabled",
        mmio_stale_data="Mitigation: Clear CPU buffers; SMT vulnerable",
    )
    assert interpret(raw).active == set()


@pytest.mark.parametrize(
    ("task", "added"),
    [
        ({"Speculation_Store_Bypass": "thread vulnerable"}, set()),
        ({"SpeculationIndirectBranch": "conditional enabled"}, set()),
        ({"Speculation_Store_Bypass": "thread force mitigated"}, {"ssbd"}),
        ({"SpeculationIndirectBranch": "conditional disabled"}, {"ibpb"}),
    ],
)
def test_per_task_mechanisms_need_the_tasks_word(task, added):
    base, new = interpret(snapshot()), interpret(snapshot(), task)
    assert new.active == {"retpoline", "rsb-fill"} | added
    assert {key for change in state_changes(base, new) for key in change.mechanisms} == added


def test_hidden_fields_are_unknown_not_off():
    state = interpret(snapshot(spectre_v2="Vulnerable: eIBRS with unprivileged eBPF"))
    assert state.active == {"eibrs"}
    assert {"ibpb", "rsb-fill"} <= state.undetermined


def test_rewordings_are_no_change():
    old = "Mitigation: Full generic retpoline, IBPB: conditional, IBRS_FW, RSB filling"
    base = snapshot(spectre_v2=old, itlb_multihit="KVM: Mitigation: VMX disabled")
    new = snapshot(itlb_multihit="KVM: VMX disabled", tsa="Not affected")
    assert changes(base, new) == []


@pytest.mark.parametrize(
    ("file", "was", "now"),
    [
        ("vmscape", "Vulnerable", "Mitigation: IBPB before exit to userspace"),
        ("itlb_multihit", "KVM: Mitigation: VMX disabled", "KVM: Mitigation: Split huge pages"),
        ("mmio_stale_data", "Vulnerable", "Mitigation: Clear CPU buffers; SMT vulnerable"),
        ("l1tf", "Mitigation: PTE Inversion; VMX: vulnerable", "Mitigation: VMX: cache flushes"),
        ("spectre_v2", f"{CONDITIONAL}; BHI: Vulnerable", f"{CONDITIONAL}; BHI: Retpoline"),
    ],
)
def test_a_changed_line_is_listed_though_no_mechanism_shows_it(file, was, now):
    base = snapshot(**{file: was})
    assert changes(base, snapshot(**{file: now})) == [(file, "mitigation", ("unrecognised",))]
    beside_kpti = changes(base, snapshot("fpu pcid pti", **{file: now}))
    assert beside_kpti == [("KPTI", "mitigation", ("pti",)), (file, "mitigation", ())]


def test_unknown_files_and_phrases_are_never_hidden():
    assert changes(snapshot(), snapshot(novel="Mitigation: Fences")) == [
        ("novel", "mitigation", ("unrecognised",))
    ]
    assert changes(snapshot(), snapshot(novel="Not affected")) == [("novel", "mitigation", ())]
    assert changes(snapshot(), snapshot(spectre_v2=CONDITIONAL + "; XYZ: on")) == [
        ("spectre_v2", "mitigation", ("unrecognised",))
    ]


def test_command_lines():
    def booted(cmdline, flags="fpu pcid"):
        return snapshot(flags, {"/proc/cmdline": cmdline})

    base = booted("virtme.exec=`YQ==` quiet pti=off init=/a")
    new = booted("virtme.exec=`Yg==` quiet pti=on init=/b", "fpu pcid pti")
    assert changes(base, new) == [("KPTI", "mitigation", ("pti",))]
    assert changes(booted("ro"), booted("ro pti=on")) == [
        ("mitigation parameters", "mitigation", ())
    ]
    assert changes(booted("ro"), booted("ro idle=poll")) == [
        ("kernel command line", "unrelated", ())
    ]


def test_microcode_is_a_cause_only_on_the_same_cpu():
    base, new = (snapshot(extra={"microcode": text}) for text in ("0x1 4\n", "0x1 2\n0x2 2\n"))
    assert interpret(new).microcode == "0x1, 0x2"
    assert changes(base, new) == [("microcode", "microcode", ("microcode",))]
    new["/proc/cpuinfo"] = new["/proc/cpuinfo"].replace("Test", "Other")
    assert {kind for _, kind, _ in changes(base, new)} == {"unrelated"}


def test_file_systems():
    def mounted(device):
        return snapshot(extra={"mount:/a b/c": f"30 1 0:9 / /a\\040b rw shared:1 - {device}"})

    lustre = mounted("lustre mgs@tcp:/fs rw,flock")
    assert interpret(lustre).file_systems[0].mount_point == "/a b"
    assert changes(lustre, mounted("tmpfs tmpfs rw")) == [("file system", "unrelated", ())]
    assert changes(lustre, mounted("lustre mgs@tcp:/fs rw")) == [("mount options", "unrelated", ())]


def test_a_switch_flipped_during_a_run():
    before, after = (snapshot(extra={"/sys/kernel/debug/x86/pti_enabled": v}) for v in "01")
    [change] = changed_during_run(HostSnapshots(before=before, after=after))
    assert (change.name, change.base, change.new) == ("KPTI", "off", "on")
    assert changed_during_run(HostSnapshots(before=before, after={})) == []


def test_emulation_is_claimed_only_when_certain():
    assert interpret({"KPTIPROF_GUEST": "tcg"}).emulated
    assert interpret({"/proc/cpuinfo": "model name : QEMU TCG CPU version 2.5+"}).emulated
    assert not interpret({"/proc/cpuinfo": "model name : QEMU Virtual CPU version 2.5+"}).emulated


NAMES = [FLAWS + name for name in sorted(KNOWN_FILES)] + ["uname", "/proc/cpuinfo", "mount:/"]


@given(*[st.dictionaries(st.sampled_from(NAMES), st.text() | st.just(CONDITIONAL))] * 2)
def test_any_text_is_interpreted(base, new):
    assert changes(base, base) == []
    assert all(set(keys) <= set(MECHANISMS) for _, _, keys in changes(base, new))


def test_snapshot_of_many_cpus_is_small_and_keeps_no_addresses(tmp_path):
    (tmp_path / "proc").mkdir()
    blocks = (f"processor\t: {n}\nmicrocode\t: 0x{1 + (n == 255)}\n\n" for n in range(256))
    (tmp_path / "proc/cpuinfo").write_text("".join(blocks))
    (tmp_path / "proc/modules").write_text("lustre 9 0 - Live 0xffc0 (OE)\nxfs 9 1 - Live 0xffc1\n")
    (tmp_path / "proc/cmdline").write_text("ro -- --for-init\n")
    assert read_kernel_files(tmp_path) == {
        "/proc/cmdline": "ro",
        "/proc/cpuinfo": "processor\t: 0\nmicrocode\t: 0x1",
        "microcode": "0x1 255\n0x2 1\n",
        "modules": "lustre (OE)\nxfs",
    }


def test_snapshot_of_this_host(monkeypatch):
    monkeypatch.setenv("KPTIPROF_GUEST", "tcg")
    monkeypatch.setenv("TOKEN", "not-for-recordings")
    raw = read_snapshot([Path("/proc/not/made/yet")])
    state = interpret(raw)
    assert [mount.type for mount in state.file_systems] == ["proc"]
    assert state.emulated
    assert state.kernel in raw["/proc/version"]
    assert "not-for-recordings" not in str(raw)
