"""What a file that cannot be read seems to be, and how to get one that can."""

import re
from dataclasses import dataclass

LOOKED_AT = 1 << 16  # characters, from the start


@dataclass(frozen=True)
class Lookalike:
    sign: str  # a regular expression, in which ^ starts any line
    what: str
    cure: str


def _unread(sign: str, tool: str, metric: str) -> Lookalike:
    cure = f"Say which figure to take, as in: --metric '{metric}'"
    return Lookalike(sign, f"output of {tool}, for which kptiprof has no reader", cure)


def _part(sign: str, tool: str, first_line: str) -> Lookalike:
    return Lookalike(
        sign, f"only a part of {tool}'s output", f"Give its whole log, from {first_line} on."
    )


_AS_TEXT = "Save what it shows as plain text."
_NO_TEXT = (
    Lookalike(r"\A%PDF", "a PDF document", _AS_TEXT),
    Lookalike(r"\A(?:.PNG|.{6}(?:JFIF|Exif))", "a picture", _AS_TEXT),
    Lookalike(r"\A(?s:.{257})ustar", "a tar archive", "Unpack it, and give the files in it."),
    Lookalike(r"\A\x7fELF", "a program", "Run it with `kptiprof record`, or give what it printed."),
    Lookalike(r"\A\{\\rtf", "a word processor's document", _AS_TEXT),
    Lookalike(r"(?i)<!doctype html|<html\b|<table\b", "a web page", _AS_TEXT),
)
_KNOWN_TOOLS = (
    _part(r"Max (?:Write|Read): +\d|^ *(?:write|read)(?: +[\d.]+){7}", "IOR", "the line `IOR-...`"),
    Lookalike(
        r"(?:File|Directory) (?:creation|stat|removal) *:? +\d",
        "mdtest's table without the line `SUMMARY`, which says whether it holds rates or times",
        "Give its whole log, from the line `-- started at` on.",
    ),
    _part(r"Run status group \d|(?:read|write) ?: (?:IOPS|io)=", "fio", "its first line"),
    _part(r"Throughput Mi?B/s +: ", "elbencho", "the heading `OPERATION`"),
    _part(r"#bytes +#repetitions", "IMB", "the line `# Benchmarking`"),
    _part(r"\[SCORE.?\] Bandwidth", "IO500", "the first `[RESULT]`"),
    _part(r"\[[RW]\] +Avg: ", "lst", "a heading `[LNet ...]`"),
    _part(r"^HPL_Tflops=", "HPCC", "the line `Begin of Summary section`"),
    Lookalike(
        r'"(?:Writer|Reader) report"|"Throughput report',
        "IOzone's report for spreadsheets",
        "Give what IOzone printed before it.",
    ),
    Lookalike(
        r'"(?:first|last)_done"',
        "elbencho's JSON",
        "Give what elbencho printed, or its --resfile or --csvfile.",
    ),
    Lookalike(
        r"^\[(?:ior|mdtest)-(?:easy|hard)",
        "IO500's settings",
        "Give result.txt or result_summary.txt from its folder of results.",
    ),
    Lookalike(
        r"^(?:rw|readwrite|ioengine) ?=|^IOR START",
        "a benchmark's settings, not its output",
        "Run the benchmark, and give what it printed.",
    ),
)
_OTHER_TOOLS = (
    _unread(r"bytes .{0,60}copied, ", "dd", r"time:s=copied, ([\d.]+) s"),
    _unread(r"^ *Triad: +\d", "STREAM", r"triad:MB/s=Triad: +([\d.]+)"),
    _unread(r"T/V +N +NB +P +Q", "HPL", r"hpl:Gflop/s=^W[RC]\S+ .* (\S+)$"),
    _unread(r"# OSU MPI.{0,60}Bandwidth", "an OSU benchmark", r"bw:MB/s,last=^\d+ +([\d.]+)"),
    _unread(r"# OSU MPI", "an OSU benchmark", r"latency:us,first=^\d+ +([\d.]+)"),
    _unread(r"^sysbench \d", "sysbench", r"events:higher=total number of events: +(\d+)"),
    _unread(r"IO Summary: ", "Filebench", r"rate:ops/s=IO Summary:.* ([\d.]+) ops/s"),
    _unread(r"^Throughput [\d.]+ MB/sec", "dbench", r"rate:MB/s=^Throughput ([\d.]+)"),
    _unread(r"BYTE UNIX Benchmarks", "UnixBench", r"index:higher=Index Score\D*([\d.]+)"),
    _unread(r"seconds time elapsed", "perf stat", r"time:s=^([\d.]+) .*seconds time elapsed"),
)
_OTHER_INPUTS = (
    Lookalike(r"\A#!|^#SBATCH", "a script", "Give what it printed, such as slurm-JOB.out."),
    Lookalike(
        r"vulnerabilities/|^Vulnerability \w|^Architecture: ",
        "a host's state",
        "Give it to `kptiprof state --from`, or to `import` with --state.",
    ),
    Lookalike(
        r"^snapshot_time +\d|^avg-cpu: |^% time +seconds",
        "a monitor's counters, which say nothing of a benchmark's speed",
        "Run the benchmark with `kptiprof record`, or give what it printed.",
    ),
)
_PERF_SCRIPT = "Import perf.data, the output of `perf script`, or folded stacks."
_NEARLY_PROFILES = (
    Lookalike(
        r"(?s)<svg.{0,30000}?[Ff]lame ?[Gg]raph|speedscope\.app",
        "a flame graph",
        "Import the folded stacks that it was drawn from.",
    ),
    Lookalike(
        r"^Attach(?:ing|ed) \d+ probe|^@\w*\[.{0,200}\]: *\d*$",
        "bpftrace's output, without stacks",
        "Count stacks, as with `profile:hz:99 { @[comm, ustack, kstack] = count(); }`.",
    ),
    Lookalike(
        r"[ /-]\d+ +(?:\[\d+\] .{0,9})?\d+\.\d{6,9}: +(?:\d+ +)?[a-z][\w:/-]+:",
        "perf's or ftrace's events, without stacks",
        "Record with `perf record -g`, and run `perf script` with the fields ip and sym.",
    ),
    Lookalike(r"Percent\s.{0,20}Source code & Dis", "the output of `perf annotate`", _PERF_SCRIPT),
    Lookalike(r"^# Samples: .{0,20} of event", "a perf report with no rows", _PERF_SCRIPT),
    Lookalike(
        r"^Call Trace:|^\[<\w+>\] \w+\+0x|^#\d+ +0x[0-9a-f]+ in ",
        "a single stack, which has no weight",
        _PERF_SCRIPT,
    ),
    Lookalike(r"^[0-9a-f]{16} [Tt] \w", "a symbol table", _PERF_SCRIPT),
    Lookalike(r" : count +distribution", "a histogram from BCC", "Import the output of `profile`."),
)
_TABLE = Lookalike(
    r"(?i)(?:before|base)\w{0,9}.{0,60}[,;\t|].{0,60}(?:after|new)|^[| :]*-{3,}[ :]*\|",
    "a table of results",
    "Give it to `kptiprof diff --summary`.",
)
_BINARY = Lookalike(r"[\0-\x06][^\n]{0,20}[\0-\x06]", "a binary file", _AS_TEXT)


def instead_of_a_log(text: str) -> Lookalike | None:
    others = (*_OTHER_TOOLS, *_NEARLY_PROFILES, *_OTHER_INPUTS)
    return _first(text, (*_NO_TEXT, *_KNOWN_TOOLS, *others, _TABLE, _BINARY))


def instead_of_a_table(text: str) -> Lookalike | None:
    log = Lookalike(
        "|".join(each.sign for each in (*_KNOWN_TOOLS, *_OTHER_TOOLS)) + r"|\[RESULT\]|Iozone: ",
        "a benchmark's log",
        "Make a recording of each side's logs with `kptiprof import`, and give both to `diff`.",
    )
    json = Lookalike(r'\A\s*[\[{]\s*["{]', "JSON", "Save the table as CSV.")
    return _first(text, (*_NO_TEXT, log, *_OTHER_INPUTS, json, _BINARY))


def _first(text: str, kinds: tuple[Lookalike, ...]) -> Lookalike | None:
    start = text[:LOOKED_AT]
    return next((each for each in kinds if re.search(each.sign, start, re.MULTILINE)), None)
