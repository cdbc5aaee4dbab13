"""Redacts a host's snapshot."""

import re

from kptiprof.analysis.runs.redaction.aliases import Aliases
from kptiprof.analysis.state.cmdline import split_parameters
from kptiprof.analysis.state.fleet import is_identity
from kptiprof.analysis.state.host import CPU, interpret
from kptiprof.analysis.state.switches import SWITCHES
from kptiprof.tracer.recording.manifest import Snapshot

_KEPT = (
    *(CPU, SWITCHES, "/sys/devices/system/clocksource/", "/sys/kernel/mm/", "/sys/hypervisor/type"),
    *("/sys/kernel/security/lockdown", "/sys/fs/lustre/version", "/proc/fs/lustre/version"),
    *("/sys/class/dmi/id/sys_vendor", "KPTIPROF_GUEST", "microcode", "governors", "modules"),
)
_BOOT_ID = "/proc/sys/kernel/random/boot_id"
_CPU_FACTS = re.compile(
    r"(?im)^(?:model|cpu|vendor_id|flags|features|bugs|microcode|stepping).*\n?"
)
_HARMLESS_VALUE = re.compile(r"\d+(?:\.\d+)?[kKmMgG]?")


def redact_snapshot(snapshot: Snapshot, aliases: Aliases) -> Snapshot:
    state = interpret(snapshot)
    kept = {name: text for name, text in snapshot.items() if name.startswith(_KEPT)}
    kept["/proc/cpuinfo"] = "".join(_CPU_FACTS.findall(snapshot.get("/proc/cpuinfo", "")))
    kept[_BOOT_ID] = aliases.tag("boot", state.boot_id or "")
    kernel, build = (
        aliases.without_names(text or "") for text in (state.kernel, state.kernel_build)
    )
    if "uname" in snapshot:
        host = aliases.host(state.hostname or "")
        kept["uname"] = "\n".join(("Linux", host, kernel, build, state.arch or ""))
    elif kernel:
        kept["/proc/version"] = f"Linux version {kernel}"
    if state.os:
        kept["/etc/os-release"] = f'PRETTY_NAME="{aliases.free_text(state.os)}"'
    if state.cmdline:
        mitigation, rest = split_parameters(state.cmdline)
        # Never empty, which would read as unknown.
        others = (_parameter(word, state.hostname or "", aliases) for word in rest)
        kept["/proc/cmdline"] = " ".join(["redacted", *mitigation, *others])
    for mount in state.file_systems:
        source = mount.source
        source = source if source in (mount.type, "none") else aliases.tag("device", source)
        options = ",".join(_option(each, aliases) for each in mount.options.split(","))
        point = aliases.path(mount.mount_point)
        line = f"0 0 0:0 / {point} {options} - {mount.type} {source} {options}"
        kept[f"mount:{aliases.path(mount.folder)}"] = line
    return {name: text for name, text in kept.items() if text}


def _option(option: str, aliases: Aliases) -> str:
    name, _, value = option.partition("=")
    if not re.fullmatch(r"[\w-]+", name):  # the rest of a value that had a comma in it
        return aliases.tag("option", option)
    if not value or (_HARMLESS_VALUE.fullmatch(value) and not re.search("user|[ug]id|group", name)):
        return aliases.without_words(option)
    return f"{name}={aliases.tag('value', value)}"


def _parameter(word: str, host: str, aliases: Aliases) -> str:
    name, equals, _ = word.partition("=")
    named = f"{aliases.without_names(name)}=" if equals and re.fullmatch(r"[\w.-]+", name) else ""
    # Shaped like a UUID if it only identifies its node, which then still compares with its peers.
    return named + aliases.tag("value", word) + "-0000" * is_identity(word, host)
