"""Usage: python -m benchmarks.accuracy FOLDER [--pairs 5] [--identical 100] [--only TEXT]

Records into FOLDER, carrying on where it left off, and prints Markdown tables. Needs the privilege
to trace, a C compiler and a quiet machine; perf is scored too where it is installed.
"""

import argparse
import sys
from itertools import pairwise
from pathlib import Path
from statistics import median

from benchmarks.accuracy.cases import KINDS, REAL_KINDS, SIZES_PCT
from benchmarks.accuracy.measure import ROOT, Lab
from benchmarks.accuracy.score import (
    Score,
    compare_folders,
    first_on_cpu,
    latency_growth,
    perf_top_symbol,
    score,
    unexplained_share,
)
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

    ours = [count("right_bucket"), count("right_path"), count("wrong_path"), middle("unexplained")]
    return [name, *ours, count("perf_right"), count("latency_right"), middle("latency_unexplained")]


def print_planted(scores: list[Score]) -> None:
    columns = ["Right bucket", "Right path", "Wrong path", "Unexplained"]
    columns += ["`perf diff` right", "Latency right", "Latency unexplained"]
    large = [each for each in scores if each.planted_pct >= LARGE_PCT]
    by_size = [
        summary_row(f"{size}%", [each for each in scores if each.planted_pct == size])
        for size in sorted({each.planted_pct for each in scores})
    ]
    print_table(["Size", *columns], [*by_size, summary_row(f"{LARGE_PCT}% and more", large)])
    kinds = dict.fromkeys(each.kind for each in large)
    print_table(
        [f"Cause, {LARGE_PCT}% and more", *columns],
        [summary_row(kind, [each for each in large if each.kind == kind]) for kind in kinds],
    )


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


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--pairs", type=int, default=5, help="plain and traced runs a side")
    parser.add_argument("--identical", type=int, default=100, help="comparisons with no change")
    parser.add_argument("--only", default="", help="the kinds whose name holds this text")
    parser.add_argument("--sizes", type=int, nargs="+", default=SIZES_PCT, help="in percent")
    parser.add_argument("--light", action="store_true", help="record as `record --light` does")
    parser.add_argument("--each", action="store_true", help="print every case")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    lab = Lab(options.folder.resolve(), options.pairs, options.light)

    kinds = [kind for kind in KINDS if options.only in kind.name]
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

    scores = [score(lab.folder, kind, size) for kind in kinds for size in options.sizes]
    if options.each:
        print(*scores, sep="\n")
    if scores:
        print_planted(scores)
    print_real(lab.folder, real)
    if options.identical:
        print_identical(lab.folder, options.identical)


if __name__ == "__main__":
    main()
