"""Turns a raw snapshot into the state of a host."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from kptiprof.analysis.state.status import (
    RUNNING,
    SPECTRE_V2,
    Status,
    host_statuses,
    task_statuses,
)
from kptiprof.analysis.state.switches import spectre_v2_by_switches, statuses_by_switches, switch
from kptiprof.analysis.state.wording import Reading, read_file
from kptiprof.tracer.recording.manifest import Snapshot

if TYPE_CHECKING:
    from kptiprof.tracer.recording.archive import Recording

CPU = "/sys/devices/system/cpu/"
VULNERABILITIES = CPU + "vulnerabilities/"
# In a snapshot whose files were named by their words and order.
BY_WORDING = "named-by-wording"
_NOT_IN_OTHER = frozenset({"pti", "v1-barriers", "fields-hidden", "mechanism-hidden"})


@dataclass(frozen=True)
class FileSystem:
    folder: str
    mount_point: str
    type: str
    source: str
    options: str


@dataclass(frozen=True)
class HostState:
    """A host as one workload met it. None stands for a fact that was not recorded."""

    pti: str  # on, off or unknown
    spectre_v2: str
    other: tuple[str, ...]
    mechanisms: dict[str, Status]  # by key in MECHANISMS
    unrecognised: dict[str, str]  # the vulnerability files not wholly understood
    microcode: str | None  # "0x1, 0x2" where the CPUs differ
    hostname: str | None
    kernel: str | None
    kernel_build: str | None
    os: str | None
    cpu_model: str | None
    arch: str | None
    cmdline: str | None
    smt: str | None  # on or off
    online_cpus: str | None
    governor: str | None
    clocksource: str | None
    thp: str | None
    lockdown: str | None
    lustre: str | None
    boot_id: str | None
    virtual: bool | None
    emulated: bool  # True only where it is certain
    counts_instructions: bool  # its clock does, a nanosecond for each
    pcid: bool | None
    out_of_tree_modules: tuple[str, ...]
    file_systems: tuple[FileSystem, ...]
    vulnerabilities: dict[str, str]
    task_status: dict[str, str]
    raw: Snapshot

    @property
    def active(self) -> frozenset[str]:
        """The keys of the mechanisms that are known to cost this workload something."""
        return frozenset(key for key, status in self.mechanisms.items() if status in RUNNING)

    @property
    def is_reported(self) -> bool:
        """False for a kernel that says nothing of its mitigations, which may run all the same."""
        return bool(self.vulnerabilities) or "unknown" not in (self.pti, self.spectre_v2)

    @property
    def undetermined(self) -> frozenset[str]:
        """The keys of the mechanisms that may or may not run."""
        return frozenset(key for key, status in self.mechanisms.items() if status is Status.UNKNOWN)


def interpret(snapshot: Snapshot, task_status: Mapping[str, str] | None = None) -> HostState:
    def text(name: str) -> str | None:
        return snapshot.get(name, "").strip() or None

    files = {
        name.removeprefix(VULNERABILITIES): content.strip()
        for name, content in sorted(snapshot.items())
        if name.startswith(VULNERABILITIES)
    }
    readings = {name: read_file(name, content) for name, content in files.items()}
    if "spectre_v2" not in readings and (switched := spectre_v2_by_switches(snapshot)):
        readings["spectre_v2"] = switched
    tags = frozenset(tag for reading in readings.values() for tag in reading.tags)
    cpu = _fields(snapshot.get("/proc/cpuinfo", ""), ":")
    flags = cpu.get("flags", "").split()
    uname = dict(enumerate(snapshot.get("uname", "").split("\n")))
    arch = uname.get(4) or _guess_arch(cpu, tags)
    x86_flags = flags if arch.startswith(("x86", "i686")) else []
    model = _cpu_model(cpu)

    pti = _pti(snapshot, readings.get("meltdown"), x86_flags, arch)
    spectre_v2 = _spectre_v2(readings.get("spectre_v2"))
    statuses = host_statuses(readings, arch) | {"pti": Status(pti)}
    if spectre_v2 in statuses:
        statuses[spectre_v2] = Status.ON
    if not files and "spectre_v2" not in readings:
        statuses |= dict.fromkeys(_before_the_files(arch), Status.UNKNOWN)
    statuses |= statuses_by_switches(snapshot, statuses, "spectre_v2" in files)
    other = tags - _NOT_IN_OTHER - {spectre_v2}
    clock = text("/sys/devices/system/clocksource/clocksource0/current_clocksource")
    return HostState(
        pti=pti,
        spectre_v2=spectre_v2,
        other=tuple(sorted(other - {"verw-no-microcode"} if "verw" in other else other)),
        mechanisms=task_statuses(statuses, tags, task_status or {}),
        unrecognised={name: files[name] for name in files if readings[name].unrecognised},
        microcode=_tallied(text("microcode")) or cpu.get("microcode"),
        hostname=uname.get(1) or None,
        kernel=uname.get(2) or _word(text("/proc/version"), r"Linux version (\S+)"),
        kernel_build=uname.get(3) or None,
        os=_fields(text("/etc/os-release") or "", "=").get("pretty_name", "").strip("\"'") or None,
        cpu_model=model,
        arch=arch or None,
        cmdline=text("/proc/cmdline"),
        smt={"1": "on", "0": "off"}.get(text(CPU + "smt/active") or ""),
        online_cpus=text(CPU + "online"),
        governor=_tallied(text("governors")),
        clocksource=clock and clock.removesuffix("-early"),  # the TSC, in a boot's first second
        thp=_word(text("/sys/kernel/mm/transparent_hugepage/enabled"), r"\[(\w+)\]"),
        lockdown=_word(text("/sys/kernel/security/lockdown"), r"\[(\w+)\]"),
        lustre=_word(text("/sys/fs/lustre/version") or text("/proc/fs/lustre/version"), r"(\d\S*)"),
        boot_id=text("/proc/sys/kernel/random/boot_id"),
        virtual=_virtual(snapshot, x86_flags),
        # "QEMU Virtual CPU" proves nothing: KVM guests have that name too.
        emulated=text("KPTIPROF_GUEST") in ("tcg", "icount", "paced")
        or "QEMU TCG" in (model or ""),
        counts_instructions=text("KPTIPROF_GUEST") == "icount",
        pcid="pcid" in x86_flags if x86_flags else None,
        out_of_tree_modules=tuple(re.findall(r"(?m)^(\S+) \(\w*O", snapshot.get("modules", ""))),
        file_systems=_file_systems(snapshot),
        vulnerabilities=files,
        task_status=dict(task_status or {}),
        raw=snapshot,
    )


def run_state(recording: "Recording", run_index: int, node: int = 0) -> HostState | None:
    """One node's state as a run began, or None where it was not recorded."""
    for hosts in recording.hosts[run_index]:
        if hosts.node == node and (snapshot := hosts.before or hosts.after):
            # The task's status was read on the node that ran the command.
            task = dict(recording.manifest.runs[run_index].task_status) if node == 0 else {}
            if task and "ibpb" in recording.manifest.mitigate:
                # Before Linux 5.11 only prctl, which `record` checks, can confirm this.
                task.setdefault("SpeculationIndirectBranch", "conditional disabled")
            return interpret(snapshot, task)
    return None


def _before_the_files(arch: str) -> tuple[str, ...]:
    """Vendors shipped these in January 2018, weeks before their kernels reported them."""
    if arch.startswith("ppc"):
        return ("rfi-flush",)
    return ("retpoline", "ibrs", "ibpb") if arch.startswith(("x86", "i686")) or not arch else ()


def _fields(text: str, separator: str) -> dict[str, str]:
    """The first value of each key."""
    pairs = (line.partition(separator) for line in reversed(text.splitlines()))
    return {key.strip().lower(): value.strip() for key, _, value in pairs if value.strip()}


def _word(text: str | None, pattern: str) -> str | None:
    found = re.search(pattern, text or "")
    return found[1] if found else None


def _tallied(tally: str | None) -> str | None:
    return ", ".join(re.findall(r"(?m)^\S+", tally or "")) or None


def _cpu_model(cpu: Mapping[str, str]) -> str | None:
    if name := cpu.get("model name") or cpu.get("cpu"):
        return " ".join(name.split())
    if "cpu part" in cpu:
        return f"implementer {cpu.get('cpu implementer', '?')}, part {cpu['cpu part']}"
    return cpu.get("vendor_id")


def _guess_arch(cpu: Mapping[str, str], tags: frozenset[str]) -> str:
    if "S390" in cpu.get("vendor_id", "") or "expoline" in tags:
        return "s390x"
    if cpu.get("cpu", "").startswith("POWER") or tags & {"rfi-flush", "stf-barrier"}:
        return "ppc64"
    if "cpu implementer" in cpu or tags & {"csv2", "bp-hardening", "mechanism-hidden"}:
        return "aarch64"
    if "fpu" in cpu.get("flags", "").split() or tags & {"retpoline", "lfence", "ibrs", "eibrs"}:
        return "x86_64"
    return ""


def _pti(snapshot: Snapshot, meltdown: Reading | None, x86_flags: list[str], arch: str) -> str:
    if (setting := switch(snapshot, "pti")) in ("0", "1"):
        return "on" if setting == "1" else "off"
    if (meltdown and "pti" in meltdown.tags) or {"pti", "kaiser"} & set(x86_flags):
        return "on"
    if arch.startswith(("ppc", "s390")):
        return "off"
    if meltdown is None or meltdown.unrecognised:
        return "unknown"
    # "Not affected" is answered without looking at PTI, which can be forced on.
    if meltdown.verdict == "vulnerable" or x86_flags:
        return "off"
    forced = re.findall(r"(?:^|\s)kpti=(\S+)", snapshot.get("/proc/cmdline", ""))
    if arch == "aarch64" and forced:
        return {"1": "on", "on": "on", "0": "off", "off": "off"}.get(forced[-1], "unknown")
    return "unknown"


def _spectre_v2(reading: Reading | None) -> str:
    if reading is None:
        return "unknown"
    if mechanism := next((name for name in SPECTRE_V2 if name in reading.tags), None):
        return mechanism
    if reading.unrecognised or "mechanism-hidden" in reading.tags or reading.verdict == "unknown":
        return "unknown"
    return "not-affected" if reading.verdict == "notaffected" else "none"


def _virtual(snapshot: Snapshot, x86_flags: list[str]) -> bool | None:
    if "hypervisor" in x86_flags or {"KPTIPROF_GUEST", "/sys/hypervisor/type"} & set(snapshot):
        return True
    if snapshot.get("/sys/class/dmi/id/sys_vendor", "").strip() == "QEMU":
        return True
    return False if x86_flags else None


def _file_systems(snapshot: Snapshot) -> tuple[FileSystem, ...]:
    found = []
    for name, line in snapshot.items():
        mount, _, device = (part.split(" ") for part in line.partition(" - "))
        if name.startswith("mount:") and len(mount) >= 6 and len(device) >= 3:
            options = ",".join(dict.fromkeys(f"{mount[5]},{device[2].strip()}".split(",")))
            point, source = _unescape(mount[4]), _unescape(device[1])
            found.append(FileSystem(name.removeprefix("mount:"), point, device[0], source, options))
    return tuple(found)


def _unescape(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), field)


def cpu_count(state: HostState) -> int | None:
    ranges = re.findall(r"(\d{1,6})(?:-(\d{1,6}))?", state.online_cpus or "")
    return sum(int(last or first) - int(first) + 1 for first, last in ranges) or None
