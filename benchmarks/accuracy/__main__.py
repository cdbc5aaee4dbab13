"""Usage: python -m benchmarks.accuracy FOLDER [PART...] [--only TEXT] [--each]

Records into FOLDER, carrying on where it left off, and prints Markdown tables. It needs perf and a
C compiler, and leaves out the workloads that are not installed. The parts:

  planted      causes of known size, in guests on the instruction clock
  mitigations  real retpolines, return thunks and KPTI, in such guests
  estimates    `estimate` on those guests with the mitigation on, against the measured loss
  timed        causes of 3% on this machine, which needs the privilege to trace
  sweeps       real SSBD and IBPB on this machine
  nulls        comparisons with no mitigation at work, on this machine
"""

import argparse
import math
from itertools import product
from pathlib import Path

from benchmarks.accuracy import counted, nulls, timed
from benchmarks.accuracy.cases import (
    BOOTS,
    CAUSES,
    MITIGATIONS,
    SIZES_PCT,
    TIMED_KPTI,
    WORKLOADS,
    Cause,
    causes_for,
)
from benchmarks.accuracy.lab import Lab, build_programs
from benchmarks.accuracy.score import COLUMNS, Score, compare_folders, score, summary
from benchmarks.tables import print_table
from kptiprof.analysis.results.estimate.bounds import estimate_cost

_COUNTED = "\nThese figures are from instruction counts in an emulated guest, not from timings."
_LEAST_PCT = 2


def print_by(title: str, field: str, scores: list[Score]) -> None:
    keys = dict.fromkeys(getattr(each, field) for each in scores)
    rows = [[str(key), *summary([s for s in scores if getattr(s, field) == key])] for key in keys]
    print_table([title, *COLUMNS], [*rows, ["All", *summary(scores)]])


def planted(options: argparse.Namespace) -> list[Score]:
    scores = []
    for name, command in WORKLOADS.items():
        if options.only in name and counted.is_installed(command):
            counted.record_planted(options.folder, name)
            for cause, size in product(causes_for(name), SIZES_PCT):
                sides = counted.base_name(cause), f"{cause}-{size}"
                base, new = (options.folder / name / side for side in sides)
                scores.append(score(base, new, CAUSES[cause], (name, cause), size))
    print(_COUNTED)
    print_by("Size, %", "size_pct", scores)
    for field in ("workload", "cause"):
        large = [each for each in scores if each.size_pct >= _LEAST_PCT]
        print_by(f"{field.capitalize()}, {_LEAST_PCT}% and more", field, large)
    return scores


def mitigations(options: argparse.Namespace) -> list[Score]:
    scores = []
    for name, own in MITIGATIONS.items():
        if options.only in name:
            counted.record_mitigation(options.folder, name)
            off, on = (options.folder / name / state for state in (counted.OFF, counted.ON))
            cause = Cause(own.bucket, "", own.perf_symbol)
            cases = (case for case in own.cases if (on / case).exists())
            scores += [score(off / case, on / case, cause, (case, name)) for case in cases]
    print(_COUNTED)
    print_table(
        ["Mitigation", "Workload", "Loss", "First finding", "Named", "Unexplained", "`perf diff`"],
        [
            [
                *(each.cause, each.workload, f"{each.measured_pct:.1f}%"),
                *(each.first.partition(" ")[0] or "none", ", ".join(each.named) or "none"),
                *(f"{each.unexplained:.0%}", "right" if each.perf_right else "wrong"),
            ]
            for each in scores
        ],
    )
    return scores


def estimates(options: argparse.Namespace) -> None:
    rows = []
    for name, own in BOOTS.items():
        counted.record_mitigation(options.folder, name)
        off, on = (options.folder / name / state for state in (counted.OFF, counted.ON))
        for case in (case for case in own.cases if (on / case).exists()):
            comparison = compare_folders(off / case, on / case)
            loss, total = comparison.phases[0], estimate_cost(comparison.new).total
            ratio = total.upper_ns / total.lower_ns if total.lower_ns else math.inf
            rows.append(
                [
                    *(name, case, f"{100 * loss.extra / loss.new:.2f}%"),
                    f"{total.lower_pct:.2f}% to {total.upper_pct:.2f}%",
                    "yes" if total.lower_ns <= loss.extra <= total.upper_ns else "no",
                    f"{ratio:.1f}",
                ]
            )
    print(f"{_COUNTED} Those of `{TIMED_KPTI}` are an emulator's timings.")
    print_table(["Mitigation", "Workload", "Measured", "Estimate", "Holds", "Upper / lower"], rows)


def timed_causes(options: argparse.Namespace) -> list[Score]:
    scores = timed.score_tries(Lab(timed.PAIRS), options.folder / "timed", options.tries)
    print_by(f"Cause of {timed.SIZE_PCT}%", "cause", scores)
    print(f"\nThe longest try recorded for {timed.longest_try_s(options.folder / 'timed'):.0f} s.")
    return scores


def sweeps(options: argparse.Namespace) -> None:
    timed.print_sweeps(options.folder / "sweeps", 3)


def null_comparisons(options: argparse.Namespace) -> None:
    count = options.nulls // len(nulls.KINDS)
    nulls.record_nulls(Lab(1), options.folder / "nulls", count)
    nulls.print_nulls(options.folder / "nulls", count)


PARTS = {
    "planted": planted,
    "mitigations": mitigations,
    "estimates": estimates,
    "timed": timed_causes,
    "sweeps": sweeps,
    "nulls": null_comparisons,
}


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("parts", nargs="*", metavar="PART", help="by default, all")
    parser.add_argument("--only", default="", help="the workloads or mitigations with this text")
    parser.add_argument("--tries", type=int, default=10, help="for `timed`")
    parser.add_argument("--nulls", type=int, default=200, help="comparisons")
    parser.add_argument("--each", action="store_true", help="print every case")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    options.folder.mkdir(parents=True, exist_ok=True)
    build_programs()
    for name in options.parts or PARTS:
        scores = PARTS[name](options)
        if options.each and scores:
            print(*scores, sep="\n")


if __name__ == "__main__":
    main()
