"""Dumps of a host's state, and the kernel's texts in a snapshot."""

from unittest.mock import patch

from msgspec import json

from kptiprof.analysis.state import dumps, interpret, state_changes
from tests.fuzz.target import Target
from tests.state_dumps import FLAWS, LAYOUTS, USUAL

FEW = {name: USUAL[name][:40] for name in ("meltdown", "spectre_v1")} | {"meltdown": "Vulnerable"}
NAMELESS = "Mitigation: PTI\nMitigation: Load fences\nVulnerable\n"
SWITCHES = "n1: kernel.ibrs_enabled = 1\nn1: $ cat /sys/kernel/debug/x86/{pti,ibpb}_enabled\n1\n2\n"
BATCH = '[{"CVE":"CVE-2017-5715","VULNERABLE":false,"INFOS":"IBRS mitigates the vulnerability"}]'
SNAPSHOT = {
    f"{FLAWS}spectre_v2": USUAL["spectre_v2"],
    "/proc/cpuinfo": "model name: Xeon\nflags: fpu pti",
    "/proc/cmdline": 'ro pti=on "a b"',
    "uname": "Linux\nn1\n6.1\n#1\nx86_64",
    "mount:/a": "1 2 0:3 / /a\\040b rw - lustre m@tcp:/f rw",
    "/sys/kernel/debug/x86/ibpb_enabled": "2",
    "/sys/devices/system/cpu/online": "0-3",
}
KNOWN = interpret(SNAPSHOT)


def dump(data):
    # Telling the encoding is a library's work, and would take most of the time.
    with patch.object(dumps, "decoded", lambda data: data.decode(errors="replace")):
        json.encode(dumps.read_dump(data, "input"))  # as a recording will


def snapshot(data):
    texts = data.decode(errors="replace").split("\f")
    state_changes(KNOWN, interpret(dict(zip(SNAPSHOT, texts, strict=False))))


def seeds(*layouts):
    return [LAYOUTS[name](FEW) for name in layouts]


TARGETS = [
    Target(
        "listing",
        dump,
        [*seeds("echo and cat", "markdown", "braces"), NAMELESS, SWITCHES],
        ["==> ", " <==", "/proc/cpuinfo", "cat: ", "> ", "spectre_v*"],
        400,
    ),
    Target("lscpu", dump, seeds("lscpu-fr", "lscpu-json"), ["children", "x86_64", "[["], 600),
    Target("inxi", dump, seeds("inxi-40"), ["\x0312", "\x03", "smt: enabled", "Kernel: 6"], 400),
    Target("checker", dump, [*seeds("checker"), BATCH], ["PTI enabled and active:"], 600),
    Target("snapshot", snapshot, ["\f".join(SNAPSHOT.values())], most_bytes=400),
]
