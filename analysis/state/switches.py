"""The switches that came before the vulnerability files: RHEL's in debugfs, Ubuntu's sysctls."""

from collections.abc import Mapping

from kptiprof.analysis.state.status import Status
from kptiprof.analysis.state.wording import Reading, read_file
from kptiprof.tracer.recording.manifest import Snapshot

SWITCHES = "/sys/kernel/debug/x86/"
# Each switch's name -> the mechanism that it sets.
MECHANISM_OF = {
    "pti_enabled": "pti",
    "ibrs_enabled": "ibrs",
    "retp_enabled": "retpoline",
    "ibpb_enabled": "ibpb",
    "ssbd_enabled": "ssbd",
}
# In the words that the same kernels' later builds put in the file spectre_v2.
_IBRS_MODES = {
    "1": "IBRS (kernel)",
    "2": "IBRS (kernel and user space)",
    "3": "Full retpoline and IBRS (user space)",
    "4": "Enhanced IBRS",
}


def switch(snapshot: Snapshot, name: str) -> str:
    return snapshot.get(f"{SWITCHES}{name}_enabled", "").strip()


def spectre_v2_by_switches(snapshot: Snapshot) -> Reading | None:
    """Only for a host without the file, which follows the switches and says more."""
    ibrs, retpolines = switch(snapshot, "ibrs"), switch(snapshot, "retp")
    if ibrs in _IBRS_MODES:
        text = f"Mitigation: {_IBRS_MODES[ibrs]}"
    elif retpolines == "1" and ibrs in ("", "0"):
        text = "Mitigation: Full retpoline"
    elif ibrs == "0" and retpolines in ("", "0") and _shows_retpolines(snapshot):
        text = "Vulnerable"
    else:
        return None
    return read_file("spectre_v2", text + ", IBPB" * (switch(snapshot, "ibpb") == "1"))


def _shows_retpolines(snapshot: Snapshot) -> bool:
    """RHEL's builds without that switch had none. Ubuntu's have no switch for it, or for KPTI."""
    return bool(switch(snapshot, "retp") or switch(snapshot, "pti"))


def statuses_by_switches(
    snapshot: Snapshot, statuses: Mapping[str, Status], has_file: bool
) -> dict[str, Status]:
    """What they add to `statuses`, which come from the file spectre_v2 or in place of it."""
    ibrs, ibpb = switch(snapshot, "ibrs"), switch(snapshot, "ibpb")
    found = {}
    if not has_file and ibrs in ("0", *_IBRS_MODES):
        found = dict.fromkeys(("stibp", "rsb-fill", "bhi-loop", "bhi-hw"), Status.UNREPORTED)
        if not _shows_retpolines(snapshot):
            found |= {"retpoline": Status.UNKNOWN, "rsb-fill": Status.UNKNOWN}
        if ibrs == "0":
            found["ibrs"] = Status.OFF
        found["ibpb"] = Status.UNKNOWN
    if ibpb == "2":  # in place of IBRS
        found |= {"ibpb-entry": Status.ON, "ibpb": Status.OFF}
    elif ibpb in ("0", "1") and (not has_file or statuses["ibpb"] is Status.UNKNOWN):
        found["ibpb"] = Status.ON if ibpb == "1" else Status.OFF
    return found
