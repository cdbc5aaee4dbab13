"""The options that say how a workload is run and traced, for every command that runs one."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from kptiprof.cli.numbers import number_that
from kptiprof.tracer.backends.choice import BACKENDS, LIBBPF
from kptiprof.tracer.backends.collector import (
    DEFAULT_FREQUENCY_HZ,
    DEFAULT_SLICE_MS,
    FAST_PATHS,
    LIGHT_FREQUENCY_HZ,
    LIGHT_SLICE_MS,
    MOST_SERVER_SAMPLES,
    TraceOptions,
)
from kptiprof.tracer.backends.event_counts import choose_events
from kptiprof.tracer.backends.probing import AUTOMATIC, NO_PACKS, choose_probes
from kptiprof.tracer.session.runs import Plan
from kptiprof.tracer.system.privilege import workload_user

Decorator = Callable[[Callable[..., int]], Callable[..., int]]


@dataclass(frozen=True)
class WorkloadOptions:
    argv: tuple[str, ...]
    prepare: str | None
    metric: tuple[str, ...]
    results: tuple[Path, ...]
    user: str | None
    quiet: bool
    light: bool
    budget: float | None
    user_stacks: bool
    frequency: int
    slice_ms: int
    map_entries: int | None
    without: tuple[str, ...]
    probes: str
    probe: tuple[str, ...]
    kernel_threads: bool | None
    backend: str | None
    count: str | None

    def plan(self, repeat: int | None, mitigate: tuple[str, ...], label: str) -> Plan:
        if not self.argv:
            raise click.UsageError("Give the command to run after `--`.")
        return self.plan_with_any_target(repeat, mitigate, label)

    def plan_with_any_target(
        self, repeat: int | None, mitigate: tuple[str, ...], label: str
    ) -> Plan:
        cheaper = "--light" if self.light else "--budget" if self.budget else None
        is_other_backend = self.backend not in (None, LIBBPF)
        if cheaper and is_other_backend:
            raise click.UsageError(
                f"{cheaper} needs kptiprof's own collector: leave out --backend."
            )
        if self.user_stacks and (cheaper or is_other_backend):
            raise click.UsageError(
                "--user-stacks needs kptiprof's own collector on every syscall: leave out "
                f"{cheaper or '--backend'}."
            )
        if self.metric:
            from kptiprof.analysis.benchmarks.patterns import parse_patterns

            parse_patterns(self.metric)
        return Plan(
            command=self.argv,
            repeat=repeat,
            prepare=self.prepare,
            mitigate=mitigate,
            label=label,
            metric_patterns=self.metric,
            result_files=self.results,
            user=workload_user(self.user),
            quiet=self.quiet,
            trace=TraceOptions(
                self.frequency,
                self.slice_ms,
                self.map_entries,
                self.without,
                choose_probes(self.probes, self.probe, self.kernel_threads),
                events=choose_events(self.count),
                backend=self.backend or LIBBPF,
                may_fall_back=self.backend is None and not (cheaper or self.user_stacks),
                light=self.light,
                user_stacks=self.user_stacks,
                budget_pct=self.budget,
                frequency_was_chosen=_was_given("frequency"),
            ),
        )


def _was_given(option: str) -> bool:
    context = click.get_current_context(silent=True)
    return bool(context and context.get_parameter_source(option) is ParameterSource.COMMANDLINE)


def _unless_light(usual: object, light: object) -> Callable[[], object]:
    def default() -> object:
        context = click.get_current_context(silent=True)
        return light if context and context.params.get("light") is True else usual

    return default


_OPTIONS = (
    click.option(
        "--prepare", metavar="CMD", help="A shell command to run, untimed, before each run."
    ),
    click.option(
        "--metric",
        multiple=True,
        metavar="NAME=REGEX",
        help="Read a figure from the output of a benchmark that kptiprof does not know.",
    ),
    click.option(
        "--results",
        multiple=True,
        type=Path,
        metavar="FILE",
        help="A file that the benchmark writes its figures to, in place of printing them.",
    ),
    click.option("--user", metavar="NAME", help="As root, run the command as this user."),
    click.option("-q", "--quiet", is_flag=True, help="Record the command's output, but hide it."),
    click.option(
        "--light",
        is_flag=True,
        is_eager=True,
        help="Sample less, poll threads, probe no function, and count syscalls 0.5% of the time.",
    ),
    click.option(
        "--budget",
        callback=number_that(lambda pct: 0.1 <= pct <= 100, "a percentage from 0.1 to 100", "%"),
        metavar="PCT",
        help="Let tracing take at most this much of each node's CPU time, by shedding probes.",
    ),
    click.option(
        "--user-stacks",
        is_flag=True,
        help="Find which of the application's functions make the syscalls, for --by call-site.",
    ),
    click.option(
        "--probes",
        default=_unless_light(AUTOMATIC, NO_PACKS),
        metavar="PACK[:SET],...",
        help="Probe packs, such as lustre:full, vfs or none. [default: auto, those detected]",
    ),
    click.option(
        "--probe",
        multiple=True,
        metavar="MODULE:FUNCTION",
        help="Count and time this kernel function too. Both parts may be globs.",
    ),
    click.option(
        "--kernel-threads/--no-kernel-threads",
        default=None,
        help="Follow kernel threads. [default: where Lustre, NFS, GPFS or ZFS is found]",
    ),
    click.option(
        "--backend",
        type=click.Choice(list(BACKENDS)),
        help="What traces. [default: the first of these that works]",
    ),
    click.option(
        "--count",
        metavar="EVENT,...",
        help="Events that perf names, `mitigations` for this CPU's TLB and branch events, or none. "
        "[default: cycles, instructions and misses, given a PMU]",
    ),
    click.option(
        "--frequency",
        type=click.IntRange(1, 20000),
        default=_unless_light(DEFAULT_FREQUENCY_HZ, LIGHT_FREQUENCY_HZ),
        show_default=f"{DEFAULT_FREQUENCY_HZ}; with --light, {LIGHT_FREQUENCY_HZ}",
        metavar="HZ",
        help=f"Samples per second and CPU. By default, {MOST_SERVER_SAMPLES:,} in all on a server.",
    ),
    click.option(
        "--slice-ms",
        type=click.IntRange(5, 10000),
        default=_unless_light(DEFAULT_SLICE_MS, LIGHT_SLICE_MS),
        show_default=f"{DEFAULT_SLICE_MS}; with --light, {LIGHT_SLICE_MS}",
        metavar="MS",
        help="Length of a time slice.",
    ),
    click.option(
        "--map-entries",
        type=click.IntRange(1, 1 << 20),
        metavar="N",
        help="Distinct samples, waits and stacks per slice. [default: by CPU count]",
    ),
    click.option(
        "--without",
        multiple=True,
        type=click.Choice(FAST_PATHS),
        metavar="FEATURE",
        help=f"Do not use this kernel feature: {', '.join(FAST_PATHS)}.",
    ),
    click.argument("argv", nargs=-1, type=click.UNPROCESSED, metavar="-- COMMAND..."),
)


def option_group(name: str, kind: type, options: Sequence[Decorator]) -> Decorator:
    """Adds the options to a command, and passes them to it as `name`, in the dataclass `kind`."""

    def decorate(function: Callable[..., int]) -> Callable[..., int]:
        @functools.wraps(function)
        def gathered(**given: Any) -> int:
            ours = {field.name: given.pop(field.name) for field in fields(kind)}
            return function(**{name: kind(**ours)}, **given)

        decorated: Callable[..., int] = gathered
        for option in reversed(options):
            decorated = option(decorated)
        return decorated

    return decorate


workload_options = option_group("workload", WorkloadOptions, _OPTIONS)
