"""Usage: python -m benchmarks.accuracy FOLDER [--pairs 5] [--identical 100] [--only TEXT]

Records into FOLDER, carrying on where it left off, and prints Markdown tables. Needs the privilege
to trace, a C compiler and a quiet machine; perf is scored too where it is installed.
With `--clock instructions` it needs QEMU instead, and no quiet machine.
"""

import argparse
import sys
from itertools import pairwise
from pathlib import Path
from statistics import median

from benchmarks.accuracy import counted
from benchmarks.accuracy.cases import KINDS, REAL_KINDS, SIZES_PCT, Kind
from benchmarks.accuracy.measure import LIGHT, ROOT, Lab, build_program
from benchmarks.accuracy.score import (
    Score,
    compare_folders,
    first_on_cpu,
    has_oversized_path,
    latency_growth,
    perf_top_symbol,
    score,
    unexplained_share,
)
from kptiprof.tracer.backends.collector import TraceOptions
from kptiprof.tracer.errors import KptiprofError

LARGE_PCT = 10
# Recorded in emulated guests; see examples/kpti.
GUEST_PAIRS = {
    "KPTI (emulated)": ("examples/kpti/off.kprof", "examples/kpti/on.kprof"),
    "retpolines (emulated)": ("tests/data/read-off.kprof", "tests/data/read-retpoline.kprof"),
}


def print_table(heading: list[str], rows: list[list[str]]) -> None:
    print()
    for row in (heading, ["---"] * len(heading), *rows):
        print(f"| {' | '.join(row)} |")


def summary_row(name: str, scores: list[Score]) -> list[str]:
    def count(field: str) -> str:
        known = [getattr(each, field) for each in scores if getattr(each, field) is not None]
        return f"{sum(known)}/{len(known)}" if known else "not run"

    def middle(field: str) -> str:
        return f"{median(getattr(each, field) for each in scores):.0%}"

    ours = [*map(count, ("right_finding", "right_bucket", "right_path", "wrong_path", "oversized"))]
    ours += [middle("unexplained"), f"{max(each.unexplained for each in scores):.0%}"]
    return [name, *ours, count("perf_right"), count("latency_right"), middle("latency_unexplained")]


def print_planted(scores: list[Score]) -> None:
    columns = ["Right finding", "Right bucket", "Right path", "Wrong path", "Path above the loss"]
    columns += ["Unexplained", "Worst"]
    columns += ["`perf diff` right", "Latency right", "Latency unexplained"]
    large = [each for each in scores if each.planted_pct >= LARGE_PCT]
    by_size = [
        summary_row(f"{size}%", [each for each in scores if each.planted_pct == size])
        for size in sorted({each.planted_pct for each in scores})
    ]
    print_table(["Size", *columns], [*by_size, summary_row("All", scores)])
    kinds = dict.fromkeys(each.kind for each in large)
    if rows := [summary_row(kind, [each for each in large if each.kind == kind]) for kind in kinds]:
        print_table([f"Cause, {LARGE_PCT}% and more", *columns], rows)


def real_row(name: str, base: Path, new: Path) -> list[str]:
    comparison = compare_folders(base, new)
    ledger, verdict = comparison.phases[0], comparison.verdict
    return [
        name,
        f"{ledger.extra / ledger.base:+.0%}" + ("" if ledger.significant else ", in noise"),
        first_on_cpu(ledger),
        verdict.place or "none",
        ", ".join(verdict.mitigations) or "none",
        f"{unexplained_share(ledger):.0%}",
        (base.is_dir() and perf_top_symbol(base, new)) or "not run",
        f"{abs(1 - latency_growth(comparison)[1] / ledger.extra):.0%}",
    ]


def print_real(folder: Path, names: list[str]) -> None:
    pairs = {name.upper(): (folder / name / "off", folder / name / "on") for name in names}
    pairs |= {name: (ROOT / off, ROOT / on) for name, (off, on) in GUEST_PAIRS.items()}
    print_table(
        [
            *("Mitigation", "Time per op", "First on-CPU bucket", "Verdict's place", "Named"),
            *("Unexplained", "`perf diff` top symbol", "Latency unexplained"),
        ],
        [real_row(name, *pair) for name, pair in pairs.items() if pair[0].exists()],
    )


def print_identical(folder: Path, count: int) -> None:
    files = sorted((folder / "identical").glob("*.kprof"))[: count + 1]
    comparisons = [compare_folders(*pair) for pair in pairwise(files)]
    paths = sum(any(path.significant for path in each.phases[0].paths) for each in comparisons)
    figures = sum(bool(each.throughput[0].significant) for each in comparisons)
    blamed = sum(bool(each.verdict.mitigations) for each in comparisons)
    print(
        f"\nOf {len(comparisons)} comparisons of identical workloads, {paths} name a significant "
        f"path, {figures} find a change in throughput, and {blamed} blame a mitigation."
    )


def print_retpolines(folder: Path) -> None:
    rows = []
    for frequency_hz in counted.FREQUENCIES_HZ:
        place = folder / counted.RETPOLINES / str(frequency_hz)
        comparison = compare_folders(place / "off.kprof", place / "retpoline.kprof")
        ledger, named = comparison.phases[0], ", ".join(comparison.verdict.mitigations)
        loss, unexplained = f"{ledger.extra / ledger.base:+.1%}", f"{unexplained_share(ledger):.0%}"
        oversized = "yes" if has_oversized_path(ledger) else "no"
        rows.append([str(frequency_hz), loss, named or "none", unexplained, oversized])
    print_table(["Hz", "Instructions per op", "Named", "Unexplained", "Path above the loss"], rows)


def count_instructions(lab: Lab, kinds: list[Kind], options: argparse.Namespace) -> None:
    print("These figures are from instruction counts in an emulated guest, not from timings.")
    if kinds:
        counted.record_planted(lab, [kind.name for kind in kinds], options.sizes)
        score_planted(lab.folder, kinds, options)
    if options.only in counted.RETPOLINES:
        counted.record_retpolines(lab)
        print_retpolines(lab.folder)


def score_planted(folder: Path, kinds: list[Kind], options: argparse.Namespace) -> None:
    scores = [score(folder, kind, size) for kind in kinds for size in options.sizes]
    if options.each:
        print(*scores, sep="\n")
    if scores:
        print_planted(scores)


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--pairs", type=int, default=5, help="plain and traced runs a side")
    parser.add_argument("--identical", type=int, default=100, help="comparisons with no change")
    parser.add_argument("--only", default="", help="the kinds whose name holds this text")
    parser.add_argument("--sizes", type=int, nargs="+", default=SIZES_PCT, help="in percent")
    parser.add_argument("--light", action="store_true", help="record as `record --light` does")
    parser.add_argument("--clock", choices=("real", "instructions"), default="real")
    parser.add_argument("--each", action="store_true", help="print every case")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    folder, trace = options.folder.resolve(), LIGHT if options.light else TraceOptions()
    lab = Lab(folder, options.pairs, build_program(folder), trace)

    kinds = [kind for kind in KINDS if options.only in kind.name]
    if options.clock == "instructions":
        count_instructions(lab, kinds, options)
        return
    real = [name for name in REAL_KINDS if options.only in name]
    for kind in kinds:
        print(kind.name, file=sys.stderr)
        lab.record_kind(kind, options.sizes)
    for name in list(real):
        try:
            lab.record_real(name)
        except KptiprofError as error:
            print(f"{name} is left out. {error.problem}", file=sys.stderr)
            real.remove(name)
    if options.identical:
        lab.record_identical(options.identical)

    score_planted(lab.folder, kinds, options)
    print_real(lab.folder, real)
    if options.identical:
        print_identical(lab.folder, options.identical)


if __name__ == "__main__":
    main()
