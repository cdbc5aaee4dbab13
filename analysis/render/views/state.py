"""A host's state, and what a reader would get wrong about it."""

from kptiprof.analysis.render.blocks import Block, Heading, Paragraph, Style, Table, View
from kptiprof.analysis.state.host import BY_WORDING, HostState
from kptiprof.analysis.state.mechanisms import MECHANISMS
from kptiprof.analysis.state.status import RUNNING, Status
from kptiprof.analysis.state.switches import SWITCHES
from kptiprof.analysis.text import listed

_SHOWN = (*RUNNING, Status.UNKNOWN, Status.ON_REQUEST)
_STYLES: dict[Status, Style] = {Status.UNKNOWN: "yellow", Status.ON_REQUEST: "dim"}


def state_view(state: HostState, notes: list[str]) -> View:
    running = [each.name for key, each in MECHANISMS.items() if key in state.active - {"pti"}]
    lead = "Also running" if state.pti == "on" else "Running"
    rest = f"{lead}: {listed(running)}." if running else "No other mitigation is seen to run."
    if not running and not state.is_reported:
        rest = "This kernel does not report its other mitigations."

    table = Table("Mechanism", "State", "Paid on", "Cost lands in")
    for wanted in _SHOWN:
        for key, mechanism in MECHANISMS.items():
            if state.mechanisms[key] is wanted:
                cells = (mechanism.name, wanted.value, mechanism.paid, ", ".join(mechanism.places))
                table.add(*cells, style=_STYLES.get(wanted, ""))
    facts = Table("", "")
    for name, value in _facts(state):
        if value:
            facts.add(name, value)
    body: list[Block] = [table, Heading("Host"), facts] if facts.rows else [table]
    answer = Paragraph(f"KPTI is {state.pti}. {rest}", "bold")
    return View("kptiprof state", [answer], {"State": body}, notes)


def state_notes(state: HostState) -> list[str]:
    """What a reader would otherwise get wrong about this host."""
    notes = []
    if state.emulated:
        notes.append("This CPU is emulated. Its timings say nothing about hardware.")
    if not state.is_reported and state.spectre_v2 == "unknown":
        notes.append(
            "There are no vulnerability files, as on kernels before early 2018. Unknown does not "
            "mean unaffected, nor off. On RHEL 6 and 7, root can read the switches in "
            f"{SWITCHES} once debugfs is mounted; elsewhere see `dmesg | grep -i isolation`."
        )
    elif not state.vulnerabilities:
        notes.append("There are no vulnerability files, so this comes from the kernel's switches.")
    if BY_WORDING in state.raw:
        notes.append("The lines had no file names, so they were named by their words and order.")
    if state.pti == "unknown" and state.is_reported:
        notes.append(_why_pti_is_unknown(state))
    if state.pti == "on" and state.pcid is False:
        notes.append("Without PCID, KPTI empties the TLB at every kernel entry and exit.")
    if Status.ON_REQUEST in state.mechanisms.values():
        seccomp = " or run under seccomp, as most containers do" * ("ssbd-seccomp" in state.other)
        notes.append(
            f"Mechanisms on request cost only the tasks that ask for them{seccomp}. "
            "`kptiprof record --mitigate ssbd,ibpb` asks."
        )
    if Status.ATTEMPTED in state.mechanisms.values():
        notes.append(
            "VERW runs, but the kernel sees no microcode for it. It is costly only if that "
            "microcode is loaded after all, as it may be beneath a guest."
        )
    notes += [
        f"Samples cannot see {mechanism.name} itself: its time shows in the functions around it."
        for key, mechanism in MECHANISMS.items()
        if key in state.active and not mechanism.sampled
    ]
    if "," in (state.microcode or ""):
        notes.append("The CPUs do not all run the same microcode.")
    elif state.microcode and state.virtual:
        notes.append("A guest's microcode revision may be made up by its hypervisor.")
    missing = [MECHANISMS[k].name for k, s in state.mechanisms.items() if s is Status.UNREPORTED]
    if missing and state.vulnerabilities:
        notes.append(f"No file reports on {listed(missing)}. Older kernels have fewer files.")
    notes += [
        f'kptiprof does not know all of what {file} says: "{text}".'
        for file, text in state.unrecognised.items()
    ]
    return notes


def _why_pti_is_unknown(state: HostState) -> str:
    if state.arch == "aarch64":
        return "arm64 can force KPTI on without reporting it. Check `dmesg | grep -i isolation`."
    return (
        "KPTI can be forced on without the meltdown file saying so. On x86, add /proc/cpuinfo "
        "or lscpu's Flags line to settle it."
    )


def _facts(state: HostState) -> list[tuple[str, str | None]]:
    machine = "emulated" if state.emulated else "virtual machine" if state.virtual else None
    return [
        ("Name", state.hostname),
        ("CPU", ", ".join(filter(None, (state.cpu_model, state.arch, machine)))),
        ("Microcode", state.microcode),
        ("Online CPUs", state.online_cpus),
        ("SMT", state.smt),
        ("PCID", None if state.pcid is None else "yes" if state.pcid else "no"),
        ("Governor", state.governor),
        ("Kernel", ", ".join(filter(None, (state.kernel, state.os)))),
        ("Command line", state.cmdline),
        ("Lustre", state.lustre),
        *(
            ("File system", f"{mount.type} on {mount.mount_point} ({mount.source})")
            for mount in {mount.mount_point: mount for mount in state.file_systems}.values()
        ),
    ]
