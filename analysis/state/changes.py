"""What differs between two states, and which of it concerns mitigations."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from kptiprof.analysis.state.cmdline import split_parameters
from kptiprof.analysis.state.host import FileSystem, HostState, interpret
from kptiprof.analysis.state.mechanisms import MECHANISMS
from kptiprof.analysis.state.names import brief, roles_title
from kptiprof.analysis.state.status import IDLE, Status, mechanism_of
from kptiprof.analysis.state.switches import MECHANISM_OF, SWITCHES
from kptiprof.analysis.state.wording import KNOWN_FILES, read_file
from kptiprof.tracer.recording.manifest import HostSnapshots

Kind = Literal["mitigation", "microcode", "unrelated"]

_UNRELATED = {
    "hostname": "host",
    "kernel": "kernel",
    "cpu_model": "CPU",
    "arch": "architecture",
    "os": "operating system",
    "lustre": "Lustre version",
    "governor": "CPU governor",
    "clocksource": "clock source",
    "thp": "transparent huge pages",
    "virtual": "virtual machine",
    "emulated": "emulation",
    "counts_instructions": "instruction clock",
}
# Mount options that name an instance, not a behaviour.
_INSTANCE_OPTIONS = ("lowerdir", "upperdir=", "workdir=", "clientaddr=", "mountport=", "fd=")
_UNRECOGNISED = ("unrecognised",)
_MODEL_NOISE = re.compile(r"(?i)\((?:R|TM)\)|\b(?:CPU|Processor|\d+-Core)\b|@ [\d.]+ ?GHz")


@dataclass(frozen=True)
class StateChange:
    """`mechanisms` holds keys of MECHANISMS. It is empty where no mitigation's cost can change."""

    name: str
    base: str
    new: str
    kind: Kind
    mechanisms: tuple[str, ...] = ()
    # In a recording of several nodes: those that it concerns, as a node set, and their roles.
    nodes: str = ""
    roles: tuple[str, ...] = ()

    @property
    def title(self) -> str:
        where = f" on {brief(self.nodes)}" * bool(self.nodes)
        return self.name + where + f" ({roles_title(self.roles)})" * bool(self.roles)


def state_changes(base: HostState, new: HostState) -> list[StateChange]:
    """Mitigations first, then microcode, then everything else."""
    changes = [*_mechanism_changes(base, new), *_unrecognised_changes(base, new)]
    changes += _cpu_changes(base, new)
    if not changes:
        changes += _settings_without_effect(base, new)
    changes += list(_changes_without_a_name(base, new, changes))
    changes += _unrelated_changes(base, new)
    order = ("mitigation", "microcode", "unrelated")
    return sorted(changes, key=lambda change: order.index(change.kind))


def changed_during_run(hosts: HostSnapshots) -> list[StateChange]:
    if not hosts.before or not hosts.after or hosts.before == hosts.after:
        return []
    before, after = interpret(hosts.before), interpret(hosts.after)
    changes = state_changes(before, after)
    if _differ(before.boot_id, after.boot_id):
        changes.append(StateChange("boot", str(before.boot_id), str(after.boot_id), "unrelated"))
    return changes


def _differ(base: object, new: object) -> bool:
    return base is not None and new is not None and base != new


def _shown(value: object) -> str:
    return ("yes" if value else "no") if isinstance(value, bool) else str(value)


def _mechanism_changes(base: HostState, new: HostState) -> Iterator[StateChange]:
    if base.is_reported != new.is_reported:
        sides = ["reported" if state.is_reported else "unknown" for state in (base, new)]
        yield StateChange("mitigation state", sides[0], sides[1], "mitigation", _UNRECOGNISED)
    for key, mechanism in MECHANISMS.items():
        was, now = base.mechanisms[key], new.mechanisms[key]
        if was is now or {was, now} == {Status.OFF, Status.UNREPORTED}:
            continue
        involved = () if was in IDLE and now in IDLE else (key,)
        yield StateChange(mechanism.name, was.value, now.value, "mitigation", involved)


def _unrecognised_changes(base: HostState, new: HostState) -> Iterator[StateChange]:
    for file in sorted(base.vulnerabilities.keys() | new.vulnerabilities.keys()):
        texts = [state.vulnerabilities.get(file) for state in (base, new)]
        was, now = (read_file(file, text) if text is not None else None for text in texts)
        unread = [reading.unrecognised if reading else () for reading in (was, now)]
        if unread[0] != unread[1] or (was != now and file not in KNOWN_FILES):
            shown = [Status.UNREPORTED.value if text is None else text for text in texts]
            involved = _UNRECOGNISED if any(unread) else ()
            yield StateChange(file, shown[0], shown[1], "mitigation", involved)


def _changes_without_a_name(
    base: HostState, new: HostState, others: list[StateChange]
) -> Iterator[StateChange]:
    """Files that say something else now, although no mechanism's status shows it."""
    named = {change.name for change in others}
    # They are suspects only for want of any other: `mitigations=off` changes several at once.
    suspect = () if changed_mechanisms(others) else _UNRECOGNISED
    for file in sorted(base.vulnerabilities.keys() & new.vulnerabilities.keys() - named):
        texts = base.vulnerabilities[file], new.vulnerabilities[file]
        if texts[0] == texts[1]:
            continue
        was, now = (read_file(file, text) for text in texts)
        moved = MECHANISMS.keys() & map(mechanism_of, was.tags ^ now.tags)
        if any(MECHANISMS[key].name in named for key in moved):
            continue
        # Later kernels add fields, so only one that takes another's place is a change.
        gone, come = (
            {
                field[:3] if file == "spectre_v2" else ""  # there, each has a subject of its own
                for field in one.costless - other.costless
                if "inversion" not in field and not ("smt" in field and "SMT" in named)
            }
            for one, other in ((was, now), (now, was))
        )
        if was.verdict != now.verdict or was.tags != now.tags or gone & come:
            yield StateChange(file, *texts, "mitigation", suspect if was.tags == now.tags else ())


def _cpu_model(state: HostState) -> str | None:
    """Without the words that inxi leaves out."""
    return state.cpu_model and " ".join(_MODEL_NOISE.sub("", state.cpu_model).split())


def _cpu_changes(base: HostState, new: HostState) -> Iterator[StateChange]:
    """On one CPU model these are set to mitigate. Between models they come with the hardware."""
    same_cpu = not _differ(_cpu_model(base), _cpu_model(new))
    facts: tuple[tuple[str, Kind, object, object], ...] = (
        ("microcode", "microcode", base.microcode, new.microcode),
        ("smt", "mitigation", base.smt, new.smt),
        ("pcid", "mitigation", base.pcid, new.pcid),
    )
    for key, kind, was, now in facts:
        if _differ(was, now):
            change = (MECHANISMS[key].name, _shown(was), _shown(now))
            yield (
                StateChange(*change, kind, (key,))
                if same_cpu
                else StateChange(*change, "unrelated")
            )


def _settings_without_effect(base: HostState, new: HostState) -> Iterator[StateChange]:
    """Settings that differ although the kernel reports the same mechanisms."""
    for name in sorted(base.raw.keys() & new.raw.keys()):
        was, now = base.raw[name].strip(), new.raw[name].strip()
        if name.startswith(SWITCHES) and was != now:
            switch = name.removeprefix(SWITCHES)
            involved = (MECHANISM_OF[switch],) if switch in MECHANISM_OF else _UNRECOGNISED
            yield StateChange(switch, was, now, "mitigation", involved)
    if base.cmdline is not None and new.cmdline is not None:
        old, current = split_parameters(base.cmdline)[0], split_parameters(new.cmdline)[0]
        if sides := _only_on_each_side(old, current):
            possible = tuple(key for key in MECHANISMS if key in base.undetermined)
            yield StateChange("mitigation parameters", *sides, "mitigation", possible)


def _unrelated_changes(base: HostState, new: HostState) -> Iterator[StateChange]:
    facts = {name: (getattr(base, key), getattr(new, key)) for key, name in _UNRELATED.items()}
    if _cpu_model(base) == _cpu_model(new):
        del facts["CPU"]
    if base.kernel == new.kernel:
        facts["kernel build"] = (base.kernel_build, new.kernel_build)
    if not _differ(base.smt, new.smt):
        facts["online CPUs"] = (base.online_cpus, new.online_cpus)
    for name, (was, now) in facts.items():
        if _differ(was, now):
            yield StateChange(name, _shown(was), _shown(now), "unrelated")

    lists: dict[str, tuple[Iterable[str], Iterable[str]]] = {}
    if base.cmdline is not None and new.cmdline is not None:
        lists["kernel command line"] = (
            split_parameters(base.cmdline)[1],
            split_parameters(new.cmdline)[1],
        )
    if "modules" in base.raw and "modules" in new.raw:
        lists["out-of-tree modules"] = (base.out_of_tree_modules, new.out_of_tree_modules)
    if base.file_systems and new.file_systems:
        mounts = (set(map(_device, base.file_systems)), set(map(_device, new.file_systems)))
        if mounts[0] != mounts[1]:
            shown = [", ".join(sorted(side)) for side in mounts]
            yield StateChange("file system", shown[0], shown[1], "unrelated")
        else:
            lists["mount options"] = (_mount_options(base), _mount_options(new))
    for name, (old, current) in lists.items():
        if sides := _only_on_each_side(old, current):
            yield StateChange(name, *sides, "unrelated")


def _device(mount: FileSystem) -> str:
    return mount.type if mount.source in (mount.type, "none") else f"{mount.type} ({mount.source})"


def _mount_options(state: HostState) -> list[str]:
    several = len({mount.type for mount in state.file_systems}) > 1
    return [
        f"{mount.type}:{option}" if several else option
        for mount in state.file_systems
        for option in mount.options.split(",")
        if not option.startswith(_INSTANCE_OPTIONS)
    ]


def _only_on_each_side(base: Iterable[str], new: Iterable[str]) -> tuple[str, str] | None:
    was, now = set(base), set(new)
    if was == now:
        return None
    return " ".join(sorted(was - now)) or "(none)", " ".join(sorted(now - was)) or "(none)"


def changed_mechanisms(changes: Iterable[StateChange]) -> list[str]:
    return list(dict.fromkeys(key for change in changes for key in change.mechanisms))


def changed_nodes(changes: Iterable[StateChange]) -> str:
    """Those whose mechanisms changed; empty outside a cluster."""
    return ",".join(dict.fromkeys(each.nodes for each in changes if each.mechanisms and each.nodes))
