"""What the default probe packs cost a benchmark. Run it on a node with the file system mounted.

    probe_cost.py record FOLDER ROUNDS COMMAND...
    probe_cost.py show FOLDER...

Each round runs the command in three ways, in random order: plain, traced with no function probes,
and traced with the default packs. Figures are ratios within a round.
"""

import math
import random
import sys
from collections import defaultdict
from pathlib import Path

from kptiprof.tracer.backends.collector import TraceOptions
from kptiprof.tracer.backends.probing import AUTOMATIC, NO_PACKS, choose_probes
from kptiprof.tracer.capture.spool import Spool, SpooledPlan
from kptiprof.tracer.recording.manifest import Manifest
from kptiprof.tracer.session.runs import Plan, run_once, timestamp
from kptiprof.tracer.system.interrupts import catching_interrupts
from kptiprof.tracer.version import VERSION

PLAIN = "plain"
CONTRASTS = {
    "the packs, against tracing without them": (AUTOMATIC, NO_PACKS),
    "all tracing, against none": (AUTOMATIC, PLAIN),
}


def record(folder: Path, rounds: int, command: list[str]) -> None:
    folder.mkdir()
    spool = Spool(folder)
    manifest = Manifest(written_by=VERSION, created=timestamp(), source="libbpf", command=command)
    spool.begin(SpooledPlan(manifest, 3 * rounds))
    with catching_interrupts() as interrupts:
        for number in range(rounds):
            for way in random.sample([PLAIN, NO_PACKS, AUTOMATIC], 3):
                trace = TraceOptions(probing=choose_probes(NO_PACKS if way == PLAIN else way))
                plan = Plan(tuple(command), quiet=True, trace=trace)
                raw = run_once(plan, number, way != PLAIN, interrupts)
                if raw is None or interrupts.received:
                    return
                spool.add(raw)


def show(folders: list[Path]) -> None:
    # Imported here, since a guest takes minutes to load them.
    from scipy.stats import ttest_1samp

    from kptiprof.analysis.runs.sides import Side
    from kptiprof.analysis.runs.throughput import metrics_of
    from kptiprof.tracer.capture.packing import pack

    times: dict[str, dict[tuple[int, int], dict[str, float]]] = defaultdict(
        lambda: defaultdict(dict)
    )
    for each in Side.of("", [pack(Spool(folder)) for folder in folders]).usable:
        way = PLAIN if each.capture is None else AUTOMATIC if each.capture.points else NO_PACKS
        for name, metric in metrics_of(each).items():
            if metric.headline and metric.value:
                time = metric.value if metric.unit == "s" else 1 / metric.value
                times[name][id(each.recording), each.run.pair][way] = time
    whole = {name: [r for r in rounds.values() if len(r) == 3] for name, rounds in times.items()}
    whole = {name: rounds for name, rounds in whole.items() if len(rounds) > 1}
    if not whole:
        sys.exit(
            "No figure has two whole rounds with function probes attached. Record a known "
            "benchmark on a node that has kprobes, with the file system mounted."
        )
    for title, (slower, faster) in CONTRASTS.items():
        print(f"Extra time from {title} (geometric mean, 95% interval)")
        for name, rounds in whole.items():
            logs = [math.log(r[slower] / r[faster]) for r in rounds]
            low, high = map(math.expm1, ttest_1samp(logs, 0).confidence_interval())
            mean = math.expm1(sum(logs) / len(logs))
            print(f"  {name:24} {mean:+6.1%}  {low:+.1%} to {high:+.1%}  ({len(logs)} rounds)")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["record", folder, rounds, *command] if command:
            record(Path(folder), int(rounds), command)
        case ["show", *folders] if folders:
            show([Path(folder) for folder in folders])
        case _:
            sys.exit(__doc__)
