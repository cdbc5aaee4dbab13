"""The settings that take a mechanism's cost away, where this CPU and kernel offer them."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from kptiprof.analysis.results.estimate.likely import Range
from kptiprof.analysis.state import HostState
from kptiprof.analysis.state.cmdline import split_parameters
from kptiprof.analysis.state.wording import read_file

TURN_OFF, CHEAPER_FORM, PER_TASK, PCID = "turn-off", "cheaper-form", "per-task", "pcid"
_ALL = Range(1.0, 1.0)
# No recording shows what a form that is not running would cost, so these are assumed.
_MUCH, _MOST = Range(0.3, 0.9), Range(0.6, 1.0)


@dataclass(frozen=True)
class Lever:
    kind: str
    mechanisms: tuple[str, ...]  # keys of MECHANISMS, whose cost it takes away
    parameters: tuple[str, ...] = ()
    flaws: tuple[str, ...] = ()  # the vulnerability files whose protection it changes
    instead: tuple[str, ...] = ()  # the mechanisms that then run
    saves: Range = _ALL  # of their cost
    removes: tuple[str, ...] = ()  # the boot parameters that must go


_BRANCHES = ("retpoline", "lfence", "ibrs", "ibrs-user", "eibrs")
# The kernel drops these together with its defence of indirect branches.
_WITH_BRANCHES = ("rsb-fill", "ibpb", "stibp", "its-thunks", "call-depth")
_POWER_BRANCHES = ("count-cache-flush", "link-stack-flush", "branch-serialisation")
# A mechanism -> the parameter that ends it, and the file that reports it.
_OFF = {
    "pti": ("pti=off", "meltdown"),
    "bhi-loop": ("spectre_bhi=off", "spectre_v2"),
    "bhi-hw": ("spectre_bhi=off", "spectre_v2"),
    "retbleed-unret": ("retbleed=off", "retbleed"),
    "call-depth": ("retbleed=off", "retbleed"),
    "srso-safe-ret": ("spec_rstack_overflow=off", "spec_rstack_overflow"),
    "its-thunks": ("indirect_target_selection=off", "indirect_target_selection"),
    "v1-barriers": ("nospectre_v1", "spectre_v1"),
    "gds-microcode": ("gather_data_sampling=off", "gather_data_sampling"),
    "srbds-microcode": ("srbds=off", "srbds"),
    "bhb": ("nospectre_bhb", "spectre_v2"),
    "rfi-flush": ("no_rfi_flush", "meltdown"),
    "stf-barrier": ("no_stf_barrier", "spec_store_bypass"),
    **dict.fromkeys(("bp-hardening", "expoline", *_POWER_BRANCHES), ("nospectre_v2", "spectre_v2")),
}
# Any one of these keeps VERW running. Each file's parameter has its name.
_CLEAR_BUFFERS = ("mds", "tsx_async_abort", "mmio_stale_data", "reg_file_data_sampling", "tsa")
_IBPB_ON_ENTRY = {
    "retbleed": ("unret", "retbleed-unret"),
    "spec_rstack_overflow": ("safe-ret", "srso-safe-ret"),
}
_FOR_TASKS = {
    "spec_store_bypass_disable=prctl": ("spec_store_bypass", ("ssbd",)),
    "spectre_v2_user=prctl": ("spectre_v2", ("ibpb", "stibp")),
}
_FIRST_WITH_STUFFING = (6, 2)


def booted_with(host: HostState) -> list[str]:
    return split_parameters(host.cmdline or "")[0]


def levers_for(host: HostState, keys: Collection[str]) -> list[Lever]:
    """For those of these mechanisms that run there."""
    keys = [key for key in keys if key in host.active]
    found = (*_turning_off(host, keys), *_for_tasks(host, keys), *_cheaper(host, keys))
    return [_replacing(lever, host) for lever in dict.fromkeys(found)]


def together(levers: Collection[Lever]) -> Lever:
    def joined(field: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(item for each in levers for item in getattr(each, field)))

    return Lever(
        TURN_OFF,
        joined("mechanisms"),
        joined("parameters"),
        joined("flaws"),
        removes=joined("removes"),
    )


def other_form(host: HostState, faster: HostState) -> Lever | None:
    """Where the faster side guards against the same flaws, and its boot parameters say how."""
    gone, came = host.active - faster.active, faster.active - host.active
    here, there = booted_with(host), booted_with(faster)
    flaws = [
        name
        for name, text in host.vulnerabilities.items()
        if text != faster.vulnerabilities.get(name)
    ]
    is_guarded = all(
        faster.vulnerabilities.get(name, "").startswith("Mitigation") for name in flaws
    )
    if not (gone and came and is_guarded and set(here) != set(there)):
        return None
    added, removed = (
        [w for w in own if w not in other] for own, other in ((there, here), (here, there))
    )
    return Lever(
        CHEAPER_FORM,
        tuple(sorted(gone)),
        tuple(added),
        tuple(flaws),
        tuple(sorted(came)),
        removes=tuple(removed),
    )


def pcid_lever(host: HostState) -> Lever | None:
    """An emulator has no PCID to offer. Nor has a CPU that does not show it to its own kernel."""
    if host.pcid is not False or "pti" not in host.active or host.emulated:
        return None
    if "nopcid" in booted_with(host):
        return Lever(PCID, ("pti",), removes=("nopcid",))
    return Lever(PCID, ("pti",)) if host.virtual and _is_intel(host) else None


def _replacing(lever: Lever, host: HostState) -> Lever:
    names = {word.partition("=")[0] for word in lever.parameters}
    old = (word for word in booted_with(host) if word.partition("=")[0] in names)
    return replace(lever, removes=tuple(old))


def _reporting(host: HostState, files: Collection[str], *tags: str) -> tuple[str, ...]:
    """The files that name any of these."""
    texts = host.vulnerabilities
    return tuple(
        f for f in files if f in texts and not read_file(f, texts[f]).tags.isdisjoint(tags)
    )


def _turning_off(host: HostState, keys: list[str]) -> Iterator[Lever]:
    if branches := [key for key in keys if key in _BRANCHES]:
        along = [key for key in _WITH_BRANCHES if key in host.active]
        its = ("indirect_target_selection",) * ("its-thunks" in along)
        flaws = ("spectre_v2", *_reporting(host, ["retbleed"], "ibrs", "eibrs", "call-depth"), *its)
        parameters = ("spectre_v2=off", *(f"{name}=off" for name in its))
        yield Lever(TURN_OFF, (*branches, *along), parameters, flaws)
        keys = [key for key in keys if key not in along]
    if "verw" in keys:
        files = tuple(f for f in _CLEAR_BUFFERS if "Clear" in host.vulnerabilities.get(f, ""))
        yield Lever(TURN_OFF, ("verw",), tuple(f"{name}=off" for name in files), files)
    if "ibpb-entry" in keys:
        files = _reporting(host, _IBPB_ON_ENTRY, "ibpb-entry")
        yield Lever(TURN_OFF, ("ibpb-entry",), tuple(f"{name}=off" for name in files), files)
    for key in (key for key in keys if key in _OFF and _can_turn_off(host, key)):
        parameter, file = _OFF[key]
        if key == "pti" and (host.arch == "aarch64" or _version(host) < (4, 15)):
            parameter = "kpti=0" if host.arch == "aarch64" else "nopti"
        alike = tuple(each for each in keys if _OFF.get(each) == _OFF[key])
        yield Lever(TURN_OFF, alike, (parameter,), (file,))


def _can_turn_off(host: HostState, key: str) -> bool:
    """Only a host's own kernel sets the microcode's switches, and firmware may lock them."""
    is_locked = "locked" in host.vulnerabilities.get(_OFF[key][1], "")
    return not (key.endswith("-microcode") and (host.virtual or is_locked))


def _for_tasks(host: HostState, keys: list[str]) -> Iterator[Lever]:
    is_filtered = host.task_status.get("Seccomp", "").strip() == "2"
    for parameter, (file, family) in _FOR_TASKS.items():
        if not (own := tuple(key for key in family if key in keys)):
            continue
        imposed = ("ssbd-always", "ibpb-always", "stibp-always", *["ssbd-seccomp"] * is_filtered)
        if _reporting(host, [file], *imposed):
            yield Lever(PER_TASK, own, (parameter,), (file,))
        elif _reporting(host, [file], "ssbd-prctl", "ssbd-seccomp", "ibpb-cond", "stibp-cond"):
            yield Lever(PER_TASK, own, flaws=(file,))


def _cheaper(host: HostState, keys: list[str]) -> Iterator[Lever]:
    def form(key: str, parameters: str, file: str, instead: str, saves: Range) -> Lever:
        words, keys = tuple(parameters.split()), tuple(instead.split())
        return Lever(CHEAPER_FORM, (key,), words, (file,), keys, saves)

    is_forced = any(re.match("spectre_v2=(?!auto|on)", word) for word in booted_with(host))
    has_eibrs = "ibrs_enhanced" in _cpu_words(host, "flags")
    for key in (key for key in keys if key in ("retpoline", "ibrs")):
        if has_eibrs and is_forced:
            # Without retpolines, such a CPU may need a loop on each syscall that costs as much.
            saves = Range(0.0, 1.0) if "bhi" in _cpu_words(host, "bugs") else _MOST
            yield form(key, "spectre_v2=auto", "spectre_v2", "eibrs", saves)
        elif key == "ibrs" and host.vulnerabilities.get("retbleed") == "Not affected":
            yield form(key, "spectre_v2=retpoline", "spectre_v2", "retpoline", _MUCH)
        elif key == "ibrs" and _is_intel(host) and _version(host) >= _FIRST_WITH_STUFFING:
            words = "spectre_v2=retpoline retbleed=stuff"
            yield form(key, words, "retbleed", "retpoline call-depth", _MUCH)
    files = _reporting(host, _IBPB_ON_ENTRY, "ibpb-entry") if "ibpb-entry" in keys else ()
    if files and not _is_intel(host):
        words = " ".join(f"{file}={_IBPB_ON_ENTRY[file][0]}" for file in files)
        instead = " ".join(_IBPB_ON_ENTRY[file][1] for file in files)
        yield form("ibpb-entry", words, files[0], instead, _MUCH)


def _cpu_words(host: HostState, field: str) -> list[str]:
    found = re.search(rf"(?m)^{field}\s*:(.*)", host.raw.get("/proc/cpuinfo", ""))
    return found[1].split() if found else []


def _is_intel(host: HostState) -> bool:
    return _cpu_words(host, "vendor_id") == ["GenuineIntel"]


def _version(host: HostState) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d{1,4}", host.kernel or "")[:2]))
