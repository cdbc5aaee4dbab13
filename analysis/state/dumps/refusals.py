"""Says what a file that holds no state seems to be."""

import re

from kptiprof.tracer.errors import KptiprofError

CURE = (
    "Give the output of `lscpu` (util-linux 2.34 or later) or of\n"
    "`grep . /sys/devices/system/cpu/vulnerabilities/* /proc/cpuinfo`."
)
_PACKED = (b"\x1f\x8b", b"\xfd7zXZ", b"BZh", b"\x28\xb5\x2f\xfd")
_LOOKALIKES = {
    r"Spectre V[12] ?:|page tables? isolation": "the kernel's log, which tells only of the boot",
    r"Spectre and Meltdown mitigation detection|CVE-20\d\d-\d+": (
        "spectre-meltdown-checker's output, without what the running kernel reports"
    ),
    r"^(?:CPU|System): *$|^CPU: .*(?:Info|Topology|speed)": "inxi's output without `-Ca`",
    r"^CONFIG_\w+=": "a kernel's configuration, which does not say what runs",
    r"BOOT_IMAGE=|GRUB_CMDLINE|(?:^| )(?:mitigations=|nopti\b)": (
        "a kernel command line, which asks for mitigations but does not say what runs"
    ),
    r"^(?:kernel|vm|net)\.[\w.]+ = ": "sysctl's output, from a kernel that has no switches there",
    r"No such file|Permission denied|not found": "a command's complaint",
    r"^ *(?:CPU\(s\):|# ?CPU,Core|CPU +NODE +SOCKET)": "a part of lscpu's output",
    r"^Linux \S+ \d+\.\d+": "uname's output",
    r"\bspectre_v2\b": "a list of the files' names, without what they hold",
}
_LINES_LOOKED_AT = 5000


def several_hosts(problem: str) -> KptiprofError:
    return KptiprofError(problem, "Give one host at a time.")


def no_state(data: bytes, lines: list[str], source: str) -> KptiprofError:
    if data.startswith(_PACKED):
        return KptiprofError(f"{source} is compressed.", "Unpack it first.")
    text = "\n".join(line[:300] for line in lines[:_LINES_LOOKED_AT])
    seems = next((name for form, name in _LOOKALIKES.items() if re.search(form, text, re.M)), "")
    guess = f" It seems to be {seems}." if seems else " It is empty." * (not lines)
    return KptiprofError(f"{source} lists no CPU vulnerabilities.{guess}", CURE)
