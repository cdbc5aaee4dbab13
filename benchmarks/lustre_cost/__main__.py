"""Usage: python -m benchmarks.lustre_cost [--rounds 3] [--only PATTERN]

Boots a Lustre in one guest, and runs mdtest and 4 KiB IOR with the whole node traced in each way.
It needs a Lustre in KPTIPROF_LUSTRE_KERNEL and KPTIPROF_LUSTRE_SETUP; see docs/platforms.md.
"""

import argparse
import json
import sys
from collections import defaultdict
from statistics import median

from benchmarks.lustre_cost.inside import PLAIN
from benchmarks.one_guest_lustre import run_on_lustre, supplied_guest
from benchmarks.tables import print_table


def show(lines: str) -> None:
    runs = defaultdict(list)
    for run in map(json.loads, lines.splitlines()):
        runs[run["way"]].append(run)
    paces = {
        way: {name: median(1 / run["rates"][name] for run in own) for name in own[0]["rates"]}
        for way, own in runs.items()
    }
    plain = paces.pop(PLAIN)

    def share(way: str, part: str, whole: str) -> float:
        return median(run.get(part, 0) / run.get(whole, 1) for run in runs[way])

    rows = [
        [name, *(f"{own[name] / plain[name] - 1:+.1%}" for own in paces.values())] for name in plain
    ]
    rows.append(["Probe hits for each RPC", *(f"{share(w, 'hits', 'rpcs'):.1f}" for w in paces)])
    own_use = (f"{share(way, 'collector_ns', 'traced_ns'):.2%}" for way in paces)
    print_table(["Instructions added", *paces], [*rows, ["The collector, of one core", *own_use]])


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", default="", help="the ways of tracing whose name matches")
    options = parser.parse_args()
    inside = [sys.executable, "-m", "benchmarks.lustre_cost.inside", options.rounds, options.only]
    show(run_on_lustre(supplied_guest("icount"), list(map(str, inside))))


if __name__ == "__main__":
    main()
