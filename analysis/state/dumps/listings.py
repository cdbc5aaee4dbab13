"""Reads lscpu, sysctl and any listing of sysfs: each text follows its name, at once or later."""

import fnmatch
import re

from kptiprof.analysis.state.dumps.entries import NAME, VERDICT, Pair, entry_in, file_name
from kptiprof.analysis.state.dumps.lines import unwrapped
from kptiprof.analysis.state.dumps.nameless import names_by_wording
from kptiprof.analysis.state.dumps.refusals import CURE
from kptiprof.analysis.state.host import BY_WORDING, VULNERABILITIES
from kptiprof.analysis.state.switches import MECHANISM_OF, SWITCHES
from kptiprof.analysis.state.wording import KNOWN_FILES
from kptiprof.tracer.errors import KptiprofError

_HEADER = re.compile(r"==> (.+) <==")
_SETTING = re.compile(r"([\w.-]+) = (.*)")
_GLOB = re.compile(r"(?<![^/ ])(?:spectre|\*_enabled)[\w*?]*(?= |$)")
_BRACES = re.compile(r"\{([\w,]{1,500})\}(\w{0,20})")
_BARE_NAME = re.compile(r"\W{0,8}([a-z]\w{1,40})\W{0,8}")
_KERNEL_LOG = re.compile(r"^\[ *\d+\.\d+\] |^\[\w{3} \w{3} |\bkernel: |Spectre V[12] ?: |^MDS: ")


def key_of(name: str) -> str:
    return (SWITCHES if name in MECHANISM_OF else VULNERABILITIES) + name


def listing_pairs(lines: list[str], source: str) -> list[Pair]:
    reader = _Listing()
    lines = [line for line in lines if not _KERNEL_LOG.search(line)]
    for line in unwrapped(lines):
        reader.feed(line.strip())
    reader.name_values()
    if reader.has_nameless and not any(key.startswith(VULNERABILITIES) for key, _ in reader.pairs):
        raise KptiprofError(
            f"{source} has values without their file names, as `cat` prints them, "
            "and their words do not tell which is which.",
            CURE,
        )
    return reader.pairs


class _Listing:
    def __init__(self) -> None:
        self.pairs: list[Pair] = []
        self.has_nameless = False
        self._file = ""  # from the heading that head and tail print
        self._names: list[str] = []  # that wait for their texts
        self._values: list[str] = []
        self._before = ""

    def feed(self, line: str) -> None:
        if VERDICT.match(line) or (line.isdecimal() and self._wants_a_number()):
            if not (self._names or self._values) and (bare := _BARE_NAME.fullmatch(self._before)):
                self._names = [bare[1]]  # a file that is newer than we are
            self._values.append(line)
            return
        self._before = line
        if self._values:
            self.name_values()
        entry, header = entry_in(line), _HEADER.fullmatch(line)
        if self._file == "/proc/cmdline" and not header:  # its words are files' names too
            self._add_other(line, header)
        elif entry and entry[1]:
            self.pairs.append((key_of(entry[0]), entry[1]))
            self._names = []
        elif not self._note_names(line):
            self._add_other(line, header)

    def _wants_a_number(self) -> bool:
        return bool(self._names) and self._names[0] in MECHANISM_OF

    def _note_names(self, line: str) -> bool:
        """Those of a heading, of the command that was typed, or of what `ls` printed."""
        if line.startswith(("cat: ", "head: ", "tail: ")):  # so that one has no text
            missing = set(map(file_name, NAME.finditer(line)))
            self._names = [name for name in self._names if name not in missing]
            return True
        if re.search(r"(?i)^(?:\S*cpuinfo:)?(?:bugs|flags)\s*:|\bfpu\b|BOOT_IMAGE|cmdline:", line):
            return False
        known = sorted(KNOWN_FILES | MECHANISM_OF.keys() - {"ssbd_enabled"})
        line = _BRACES.sub(lambda at: " ".join(name + at[2] for name in at[1].split(",")), line)
        names = [file_name(found) for found in NAME.finditer(line)]
        names = names or [n for glob in _GLOB.findall(line) for n in fnmatch.filter(known, glob)]
        is_command = bool(re.search(r"\bcat ", line))
        if is_command and not names:
            self._names.sort()  # `cat *` after `ls`, which prints in columns
        self._names = names if is_command and names else [*self._names[-50:], *names]
        if names:
            self._file = ""
        return bool(names)

    def _add_other(self, line: str, header: re.Match[str] | None) -> None:
        if header:
            self._file = header[1]
        elif found := re.fullmatch(r"(?:.*\bcat )?(/(?:proc|sys)/[\w/]+)", line):
            self._file = found[1]
        elif self._file:
            self.pairs.append((self._file, line))
            self._file = self._file if self._file.endswith("cpuinfo") else ""
        elif setting := _SETTING.fullmatch(line):
            self.pairs.append((setting[1], setting[2]))
        else:
            key, _, value = line.partition(":")
            self.pairs.append((key.strip(), value.strip()))

    def name_values(self) -> None:
        names, values = self._names, self._values
        self._names, self._values = [], []
        if len(values) == 1 and names and NAME.search(self._before):
            names = names[-1:]  # the earlier ones had no text
        if len(names) == len(values):
            self.pairs += zip(map(key_of, names), values, strict=True)
        elif values and (named := names_by_wording(values)):
            self.pairs += [(key_of(name), text) for name, text in named.items()]
            self.pairs.append((BY_WORDING, "yes"))
        else:
            self.has_nameless |= bool(values)
