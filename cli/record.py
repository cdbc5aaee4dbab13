"""`kptiprof record`: runs a command and records where its time goes."""

import math
import os
import re
import shlex
import stat
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import click

from kptiprof.analysis.render.prose.losses import describe_losses
from kptiprof.analysis.text import counted, duration
from kptiprof.cli.cluster_options import ClusterOptions, cluster_options
from kptiprof.cli.output import force_option, tell
from kptiprof.cli.until import precision_of, report_precision, until_options
from kptiprof.cli.workload_options import WorkloadOptions, workload_options
from kptiprof.tracer.capture.spool import tidy_abandoned_spools
from kptiprof.tracer.files.output import numbered
from kptiprof.tracer.recording.manifest import Run
from kptiprof.tracer.recording.nodes import node_set
from kptiprof.tracer.session.recorder import Outcome, record
from kptiprof.tracer.system.workload import TASK_MITIGATIONS

_BAR_CELLS = 20


def _mitigations(_context: click.Context, _option: click.Parameter, text: str) -> tuple[str, ...]:
    names = {name.strip().lower() for name in text.split(",")} - {""}
    if unknown := names - set(TASK_MITIGATIONS):
        raise click.BadParameter(
            f"{', '.join(sorted(unknown))} cannot be set per task; choose from "
            f"{', '.join(TASK_MITIGATIONS)}. The others need a reboot or a guest."
        )
    return tuple(sorted(names))


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("-o", "--output", type=Path, metavar="FILE", help="[default: NAME-DATE-TIME.kprof]")
@force_option
@click.option("--label", default="", help="A name for this state, shown in reports.")
@click.option(
    "--repeat",
    type=click.IntRange(min=1),
    metavar="N",
    help="Make N pairs of a plain and a traced run. Intervals need 2; use 5 or more.",
)
@click.option(
    "--mitigate",
    default="",
    callback=_mitigations,
    metavar="ssbd,ibpb",
    help="Turn these per-task mitigations on for the workload.",
)
@click.option(
    "--raw",
    is_flag=True,
    help="Write a folder of raw captures, for `kptiprof import` to pack. Quick in a guest.",
)
@click.option(
    "--pid",
    "pids",
    multiple=True,
    type=click.IntRange(1, 2**31 - 1),
    metavar="PID",
    help="In place of a command: record this running process and its descendants.",
)
@click.option(
    "--duration",
    "duration_s",
    type=click.FloatRange(0.01, 1e6),
    metavar="SECONDS",
    help="In place of a command: record --pid, or else the whole machine, for this long.",
)
@until_options
@cluster_options
@workload_options
def command(
    output: Path | None,
    force: bool,
    label: str,
    repeat: int | None,
    mitigate: tuple[str, ...],
    raw: bool,
    pids: tuple[int, ...],
    duration_s: float | None,
    until: float | None,
    time_limit: float | None,
    cluster: ClusterOptions,
    workload: WorkloadOptions,
) -> int:
    """Run COMMAND and record where its time goes. Exits with COMMAND's status.

    \b
    Example:
      kptiprof record --repeat 5 -o before.kprof -- mpirun -np 8 ior -w -r -t 4k
      kptiprof record --clients 'c[1-9]' --mds m1 --oss 'o[1-8]' -- mpirun ior
      kptiprof record --duration 60 -o mds.kprof
    """
    precision, extender = precision_of(until, time_limit), None
    if pids or duration_s is not None:
        if precision:
            raise click.UsageError("--until needs a command, whose figures it can follow.")
        _check_watching(workload, repeat, mitigate, duration_s)
        plan = workload.plan_with_any_target(repeat, mitigate, label)
        plan = replace(plan, pids=pids, duration_s=duration_s)
    else:
        plan = workload.plan(repeat=repeat, mitigate=mitigate, label=label)
    if precision:
        from kptiprof.analysis.runs.precision import PairCounter
        from kptiprof.analysis.stats.stopping import FEWEST_TRIALS

        plan = replace(plan, repeat=repeat or FEWEST_TRIALS)
        extender = PairCounter(precision, plan.metric_patterns)
    plan = cluster.added_to(plan, workload)
    path = output or _fresh_name(label or Path(*plan.command[:1]).name)
    if plan.user and plan.command:
        tell(f"running the command as {plan.user.name}; --user root runs it as root")
    if plan.cluster.through_slurm and not cluster.clients:
        tell(
            f"recording the allocation's nodes, {node_set(plan.cluster.clients)}; --local would not"
        )
    if plan.repeat and plan.command and _stdin_is_a_pipe():
        tell("warning: stdin is a pipe, so only the first run can read it; use `< FILE` for all")
    progress = _ProgressLines()
    for spool in tidy_abandoned_spools(path.parent):
        packing = f"kptiprof import {shlex.quote(str(spool))} -o FILE"
        tell(f"an earlier recording was cut off: `{packing}` packs its runs; then delete it")
    outcome = record(plan, path, force, progress.show, raw, output is None, extender)
    report_precision(precision if not outcome.exit_code else None)
    _summarise(outcome, outcome.renamed or path, raw, progress.told)
    return outcome.exit_code


def _stdin_is_a_pipe() -> bool:
    return stat.S_ISFIFO(os.fstat(0).st_mode)


def _check_watching(
    workload: WorkloadOptions,
    repeat: int | None,
    mitigate: tuple[str, ...],
    duration_s: float | None,
) -> None:
    if workload.argv:
        raise click.UsageError("Give a command, or --pid or --duration, but not both.")
    if mitigate:
        raise click.UsageError("--mitigate can be applied only to a command that kptiprof starts.")
    if repeat and duration_s is None:
        raise click.UsageError("With --pid, --repeat needs --duration.")
    if duration_s is not None and math.isnan(duration_s):
        raise click.UsageError("--duration must be a number of seconds.")


def _fresh_name(name: str) -> Path:
    stem = re.sub(r"[^\w.]+", "-", name).strip("-.")[:60] or "recording"
    stem += time.strftime("-%Y%m%d-%H%M%S")
    return next(path for path in numbered(Path(f"{stem}.kprof")) if not os.path.lexists(path))


class _ProgressLines:
    """A line per run, since a redrawn bar would tangle with the workload's own output."""

    def __init__(self) -> None:
        self._start_ns = time.monotonic_ns()
        self.told: set[str] = set()

    def show(self, finished: list[Run], planned: int, traced: bool) -> None:
        if planned == 1:
            return
        # At once, so that a long series that cannot be right can be stopped.
        for warning in finished[-1].warnings if finished else ():
            if warning not in self.told:
                self.told.add(warning)
                tell(f"warning: {warning}")
        done = len(finished)
        bar = ("#" * (_BAR_CELLS * done // planned)).ljust(_BAR_CELLS, ".")
        line = f"[{bar}] run {done + 1} of {planned}, {'traced' if traced else 'plain'}"
        if done:
            left_ns = (time.monotonic_ns() - self._start_ns) / done * (planned - done)
            line += f"; about {duration(left_ns)} left"
        tell(line)


def _absences(outcome: Outcome) -> dict[str, list[str]]:
    first: dict[int, str] = {}
    for number, run in enumerate(outcome.runs, 1):
        for absence in run.absent:
            is_back = all(each.node != absence.node for each in outcome.runs[-1].absent)
            when = f"run {number}, which was made again" if is_back else f"run {number} on"
            first.setdefault(absence.node, f"missing from {when}: {absence.reason}")
    names = defaultdict(list)
    for node, reason in first.items():
        names[reason].append(outcome.nodes[node].name)
    return names


def _summarise(outcome: Outcome, path: Path, raw: bool, told: set[str]) -> None:
    runs = outcome.runs
    if failed := [run for run in runs if run.exit_code and not run.partial]:
        tell(
            f"{len(failed)} of {counted(len(runs), 'run')} failed (status {failed[0].exit_code}); "
            "failed runs are recorded, but kept out of the statistics"
        )
    for note in describe_losses(runs):
        if note not in told:
            tell(f"warning: {note}")
    for reason, names in _absences(outcome).items():
        tell(f"warning: {node_set(names)} {reason}")
    if outcome.deleted_runs:
        lost = counted(outcome.deleted_runs, "finished run")
        tell(f"warning: the output's folder was emptied meanwhile, and {lost} with it")
    state = "a partial recording of " if outcome.partial else ""
    traced = sum(bool(node.roles) for node in outcome.nodes)
    nodes = f" on {traced:,} nodes" if traced > 1 else ""
    tell(f"wrote {state}{counted(len(runs), 'run')}{nodes} to {path}")
    name = shlex.quote(str(path))
    if raw:
        tell(f"next: `kptiprof import {name} -o FILE`")
    else:
        tell(f"next: `kptiprof report {name}`, or `kptiprof diff BASE {name}`")
