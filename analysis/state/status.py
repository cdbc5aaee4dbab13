"""Decides, for each mechanism, whether it runs for one workload."""

from collections.abc import Mapping
from enum import StrEnum

from kptiprof.analysis.state.mechanisms import MECHANISMS
from kptiprof.analysis.state.wording import KNOWN_FILES, Reading, possible_tags


class Status(StrEnum):
    """From the weakest claim that a mechanism runs to the strongest."""

    OFF = "off"
    UNREPORTED = "not reported"  # its file is missing, as on a kernel older than the flaw
    ON_REQUEST = "on request only"  # for tasks that ask, and this one is not seen to
    UNKNOWN = "unknown"
    ATTEMPTED = "on, microcode unconfirmed"
    ON = "on"


RUNNING = (Status.ON, Status.ATTEMPTED)
IDLE = (Status.OFF, Status.UNREPORTED, Status.ON_REQUEST)
_STRENGTH = list(Status)
_MODES = {
    "verw-no-microcode": ("verw", Status.ATTEMPTED),
    "ibpb": ("ibpb", Status.UNKNOWN),  # early kernels do not say for which tasks
    "ibpb-cond": ("ibpb", Status.ON_REQUEST),
    "ibpb-always": ("ibpb", Status.ON),
    "stibp-cond": ("stibp", Status.ON_REQUEST),
    "stibp-always": ("stibp", Status.ON),
    "ssbd-prctl": ("ssbd", Status.ON_REQUEST),
    "ssbd-seccomp": ("ssbd", Status.ON_REQUEST),
    "ssbd-always": ("ssbd", Status.ON),
}
_HIDDEN = {
    "fields-hidden": ("ibpb", "stibp", "rsb-fill", "bhi-loop", "bhi-hw"),
    "mechanism-hidden": ("bp-hardening", "bhb"),
}
# spectre_v2 values, in the order in which one names the host where several apply.
SPECTRE_V2 = (
    *("eibrs", "retpoline", "lfence", "ibrs", "csv2", "bp-hardening"),
    *("count-cache-flush", "count-cache-disabled", "branch-serialisation", "expoline"),
)
# Other files only repeat what these say, so their silence leaves no doubt.
_HOME_FILE = dict.fromkeys(SPECTRE_V2, "spectre_v2") | {
    "tsx-off": "tsx_async_abort",
    "rfi-flush": "meltdown",
}
_POWER = ("rfi-flush", "stf-barrier", "link-stack-flush", *SPECTRE_V2[6:9])
_ONLY_ON = {"aarch64": ("bp-hardening", "bhb"), "ppc64": _POWER, "s390": ("expoline",)}
_PORTABLE = ("pti", "ssbd", "v1-barriers")


def mechanism_of(tag: str) -> str:
    return _MODES[tag][0] if tag in _MODES else tag


def _exists_on(key: str, arch: str) -> bool:
    if not arch or key in _PORTABLE:
        return True
    home = next((name for name, keys in _ONLY_ON.items() if key in keys), None)
    return arch.startswith(home or ("x86", "i686"))


def host_statuses(readings: Mapping[str, Reading], arch: str) -> dict[str, Status]:
    """What the vulnerability files alone say."""
    statuses = dict.fromkeys(MECHANISMS, Status.OFF)

    def claim(key: str, status: Status) -> None:
        if key in statuses and (status in RUNNING or _exists_on(key, arch)):
            statuses[key] = max(statuses[key], status, key=_STRENGTH.index)

    for file in KNOWN_FILES:
        reading = readings.get(file)
        for tag in reading.tags if reading else ():
            claim(*_MODES.get(tag, (tag, Status.ON)))
            for key in _HIDDEN.get(tag, ()):
                claim(key, Status.UNKNOWN)
        for tag in _left_open(file, reading):
            if _HOME_FILE.get(tag, file) == file:
                claim(mechanism_of(tag), Status.UNKNOWN if reading else Status.UNREPORTED)
    return statuses


def _left_open(file: str, reading: Reading | None) -> frozenset[str]:
    """The tags that a file neither states nor rules out."""
    if reading is None:
        return possible_tags(file)
    if not (reading.unrecognised or reading.verdict == "unknown"):
        return frozenset()
    if not reading.tags:
        return possible_tags(file)
    # Vendors reword the leading mechanism and keep the fields that follow it.
    unnamed = file == "spectre_v2" and reading.tags.isdisjoint(SPECTRE_V2)
    return frozenset(SPECTRE_V2 if unnamed else ())


def task_statuses(
    statuses: Mapping[str, Status], tags: frozenset[str], task: Mapping[str, str]
) -> dict[str, Status]:
    """Settles the per-task mechanisms from the workload's /proc/PID/status."""
    settled = dict(statuses)
    bypass = task.get("Speculation_Store_Bypass", "").strip()
    branch = task.get("SpeculationIndirectBranch", "").strip()
    filtered = task.get("Seccomp", "").strip() == "2"

    if bypass in ("thread mitigated", "thread force mitigated", "globally mitigated"):
        if "stf-barrier" not in tags:  # ppc64 reports its barrier in the same words
            settled["ssbd"] = Status.ON
    elif not bypass and filtered and "ssbd-seccomp" in tags:
        settled["ssbd"] = Status.UNKNOWN  # a filter may have opted out

    # "disabled" is said of the speculation, so it means that the mitigation is on.
    asked = branch in ("conditional disabled", "conditional force disabled")
    for key in ("ibpb", "stibp"):
        offered = settled[key] is Status.ON_REQUEST
        if asked and (offered or (key == "ibpb" and settled[key] is Status.UNKNOWN)):
            settled[key] = Status.ON
        elif offered and filtered and not branch:
            settled[key] = Status.UNKNOWN  # before Linux 5.11 the line does not exist
    return settled
