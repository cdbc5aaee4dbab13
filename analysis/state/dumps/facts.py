"""Makes a snapshot of a dump's keys and values."""

import re
from collections.abc import Iterable

from kptiprof.analysis.state.dumps.entries import Pair, flaw_named
from kptiprof.analysis.state.dumps.refusals import several_hosts
from kptiprof.analysis.state.host import BY_WORDING, CPU, VULNERABILITIES
from kptiprof.analysis.state.switches import SWITCHES
from kptiprof.analysis.state.wording import read_file
from kptiprof.tracer.recording.manifest import Snapshot

_CPUINFO = ("flags", "model name", "microcode", "vendor_id", "cpu", "cpu implementer", "cpu part")
_OTHER_FILES = ("/proc/cmdline", "/proc/version", CPU + "smt/active", CPU + "online", BY_WORDING)
_THREADS, _ONLINE, _HYPERVISOR = "thread(s) per core", "on-line cpu(s) list", "hypervisor vendor"
# lscpu translates its keys, but not its values. Each fact is known by a part of its key, in any
# of those languages, and by the form of its value.
_FACTS = {
    "architecture": ("", r"x86_64|i[36]86|aarch64|ppc64(le)?|s390x|riscv64"),
    "flags": ("", r"fpu (vme|de|tsc) .*"),
    "model name": (
        r"^(?!bios).*(mod[eè][lm]|malli|модел|モデル名|型号名称|mô hình)",
        r".*[a-z]{2}.*",
    ),
    _THREADS: (
        r"thread|vláken|tråd|hilo|hari |dretva|スレッド|draden|wątk|tópico"
        r"|parçac|поток|tuyến|线程|執行緒",
        r"[1-9]\d?",
    ),
    _ONLINE: (
        r"^(?!.*(off|hors|fuera|отключ|неробоч|nieakt|inakt|离线))"
        r".*(on-?line|zapnut|tilkoblet|en l[ií]"
        r"|オンライン|aktywn|aktiva|çevrimiçi|робочих|trực tuyến|在线)",
        r"\d[\d,-]*",
    ),
    _HYPERVISOR: (
        r"h[iy]pervi[sz]|hipernadz|ハイパーバイザ|гипервиз|гіпервіз|超管理器|ảo hóa",
        r".+",
    ),
}
_FORMS = {
    fact: (re.compile(key), re.compile(value, re.IGNORECASE))
    for fact, (key, value) in _FACTS.items()
}
_LONGEST_KEY = 60


def snapshot_from(pairs: Iterable[Pair], source: str) -> Snapshot:
    snapshot: Snapshot = {}
    cpu: dict[str, str] = {}
    revisions = set()
    for key, value in pairs:
        if key.endswith("cpuinfo"):
            key, _, value = (part.strip() for part in value.partition(":"))
        elif flaw := flaw_named(key, value):
            key = VULNERABILITIES + flaw
        if key.startswith((VULNERABILITIES, SWITCHES)):
            _check_agreement(key, snapshot.setdefault(key, value), value, source)
        elif key in _OTHER_FILES:
            snapshot[key] = value
        elif key == "kernel.osrelease":
            cpu[key] = value
        elif value and len(key) <= _LONGEST_KEY:
            cpu.setdefault(_fact(" ".join(key.lower().split()), value), value)
            if key == "microcode":
                revisions.add(value)
    snapshot["microcode"] = "\n".join(sorted(revisions))
    return _of_cpu(cpu) | snapshot


def _check_agreement(key: str, first: str, later: str, source: str) -> None:
    """lscpu and sysfs punctuate one text differently."""
    name = key.rpartition("/")[2]
    if first != later and read_file(name, first) != read_file(name, later):
        raise several_hosts(f"{source} gives two values for {name}, as if from two hosts or boots.")


def _fact(key: str, value: str) -> str:
    if key in _CPUINFO or key in _FORMS:
        return key
    fitting = (
        f for f, (keys, form) in _FORMS.items() if keys.search(key) and form.fullmatch(value)
    )
    return next(fitting, key)


def _of_cpu(cpu: dict[str, str]) -> Snapshot:
    snapshot = {"/proc/cpuinfo": "".join(f"{key}: {cpu[key]}\n" for key in _CPUINFO if key in cpu)}
    if "architecture" in cpu or "kernel.osrelease" in cpu:
        release, arch = (cpu.get(key, "") for key in ("kernel.osrelease", "architecture"))
        snapshot["uname"] = f"\n\n{release}\n\n{arch}"
    if (threads := cpu.get(_THREADS, "")).isdecimal():
        snapshot[CPU + "smt/active"] = "0" if threads == "1" else "1"
    if _ONLINE in cpu:
        snapshot[CPU + "online"] = cpu[_ONLINE]
    if _HYPERVISOR in cpu:
        snapshot["/sys/hypervisor/type"] = cpu[_HYPERVISOR]
    return snapshot
