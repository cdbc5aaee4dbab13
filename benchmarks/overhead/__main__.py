"""Usage: python -m benchmarks.overhead [--rounds 9] [--pairs 30] [--seconds 30] [--only PATTERN]
                                   [--clock instructions]

Run as root on a quiet machine. The tracers take turns in random order within each round, and only
the ratios carry over to another machine. Tracers and benchmarks that are missing are left out.
On the instruction clock it runs in a guest, needs no quiet, and one round will do.
"""

import argparse
import random
import re
import sys
import tempfile
from pathlib import Path
from statistics import median

import numpy as np
from scipy.stats import binom

from benchmarks.open_mpi import ONE_RANK
from benchmarks.overhead import own_use
from benchmarks.overhead.tracers import (
    DEFAULT,
    FLOOR,
    LIGHT,
    OFFCPUTIME,
    SYSCOUNT,
    UNTRACED,
    Tracer,
    beside,
    installed_tracers,
)
from benchmarks.overhead.workloads import Workload, build_loops, installed_workloads, loop_figures
from benchmarks.tables import print_table
from kptiprof.tracer.guests import Guest, fetched_kernel, run_in_guest

# Costs of a percent or so, which need many more rounds than the rest.
SMALL_COSTS = ((LIGHT, "null syscall"), (LIGHT, "4 KiB read"), (DEFAULT, "IOR 1 MiB"))
_RESAMPLES = 2000


def take_turns(workload: Workload, tracers: list[Tracer], rounds: int) -> dict[str, list[str]]:
    outputs: dict[str, list[str]] = {tracer.name: [] for tracer in tracers}
    for _ in range(rounds):
        for tracer in random.sample(tracers, len(tracers)):
            command = workload.command
            output = beside(tracer, command) if workload.is_bystander else tracer.run(command)
            outputs[tracer.name].append(output)
    return outputs


def share_of_peer(plain: list[float], own: list[float], peer: list[float]) -> str:
    """Each round is compared within itself. The 95% interval comes from resampling the rounds."""
    added = np.array([own, peer]) - plain
    share = np.divide(*np.median(added, axis=1))
    drawn = np.random.default_rng(0).integers(len(plain), size=(_RESAMPLES, len(plain)))
    low, high = np.percentile(np.divide(*np.median(added[:, drawn], axis=2)), [2.5, 97.5])
    return f"{share:.2f} ({low:.2f} to {high:.2f})" if len(plain) > 1 else f"{share:.2f}"


def compare_tracers(workloads: list[Workload], tracers: list[Tracer], rounds: int) -> None:
    rows, ratios = [], []
    for workload in workloads:
        outputs = take_turns(workload, tracers, rounds)
        paces = {name: [*map(workload.ns_per_op, own)] for name, own in outputs.items()}
        plain = paces.pop(UNTRACED)
        added = (np.median(np.subtract(own, plain)) for own in paces.values())
        rows.append([workload.name, f"{median(plain):,.0f}", *(f"{ns:+,.0f}" for ns in added)])
        shares = [
            share_of_peer(plain, paces[DEFAULT], paces[peer])
            if {DEFAULT, peer} <= paces.keys()
            else "not run"
            for peer in (SYSCOUNT, FLOOR, OFFCPUTIME)
        ]
        ratios.append([workload.name, *shares])
    print_table(["ns per operation", *(tracer.name for tracer in tracers)], rows)
    print_table(["kptiprof adds, as a share of", SYSCOUNT, FLOOR, OFFCPUTIME], ratios)


def median_change(before: list[float], after: list[float]) -> str:
    """Of the pairs, with the 95% interval that the sign test gives."""
    changes = sorted(100 * (new / old - 1) for old, new in zip(before, after, strict=True))
    edge = max(int(binom.ppf(0.025, len(changes), 0.5)) - 1, 0)
    return f"{median(changes):+.1f}% ({changes[edge]:+.1f} to {changes[-1 - edge]:+.1f})"


def interruption_factor(output: str) -> float:
    figures = loop_figures(output)
    return figures["ns"] / figures["steady_ns"]


def measure_small_costs(workloads: list[Workload], tracers: list[Tracer], pairs: int) -> None:
    by_name, rows = {tracer.name: tracer for tracer in tracers}, []
    for workload in workloads:
        for name in (name for name, on in SMALL_COSTS if on == workload.name and name in by_name):
            sides = take_turns(workload, [by_name[UNTRACED], by_name[name]], pairs).values()
            whole = median_change(*([*map(workload.ns_per_op, side)] for side in sides))
            interruptions = ""
            if name == LIGHT:
                interruptions = median_change(*([*map(interruption_factor, s)] for s in sides))
            rows.append([f"{name}, {workload.name}", whole, interruptions])
    print_table([f"Median of {pairs} pairs", "Time added", "In interruptions"], rows)


def print_own_use(loops: str, seconds: float) -> None:
    print(f"\n--help takes {own_use.seconds_to_help():.2f} s.")
    print(f"From `kptiprof record` to the workload's start: {own_use.seconds_to_start():.2f} s.")
    thirds = [f"{mb:.1f} MB, {share:.2%}" for mb, share in own_use.collector_use(loops, seconds)]
    print(f"The collector's memory and share of a core, by thirds: {'; '.join(thirds)}.")


def again_in_a_guest() -> int:
    guest = Guest(fetched_kernel("6.1"), accelerator="icount", cpus=1, timeout_s=7200)
    command = [sys.executable, "-m", "benchmarks.overhead", *sys.argv[1:], "--clock=real"]
    return run_in_guest(guest, command, env=ONE_RANK, follow=sys.stdout.write).status


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--rounds", type=int, default=9, help="of every tracer on every workload")
    parser.add_argument("--pairs", type=int, default=30, help="for each of the small costs")
    parser.add_argument("--seconds", type=float, default=30, help="to watch the collector for")
    parser.add_argument("--only", default="", help="the workloads whose name matches")
    parser.add_argument("--tracers", default="", help="those whose name matches")
    parser.add_argument("--clock", choices=["real", "instructions"], default="real")
    options = parser.parse_args()
    if options.clock == "instructions":
        sys.exit(again_in_a_guest())
    with (
        tempfile.TemporaryDirectory() as tools,
        tempfile.TemporaryDirectory(dir="/dev/shm") as data,
    ):
        loops = build_loops(Path(tools))
        workloads = installed_workloads(loops, Path(data))
        workloads = [each for each in workloads if re.search(options.only, each.name)]
        wanted = f"{UNTRACED}|{options.tracers}"
        tracers = [each for each in installed_tracers(loops) if re.search(wanted, each.name)]
        if options.rounds:
            compare_tracers(workloads, tracers, options.rounds)
        if options.pairs:
            measure_small_costs(workloads, tracers, options.pairs)
        if options.seconds:
            print_own_use(loops, options.seconds)


if __name__ == "__main__":
    main()
