"""What a reader must know before trusting the figures."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from kptiprof.analysis.ledger.matrix import Matrix
from kptiprof.analysis.ledger.profiles import Weights
from kptiprof.analysis.ledger.workload import WorkloadAccount
from kptiprof.analysis.render.prose.clocks import clock_notes
from kptiprof.analysis.render.prose.losses import describe_losses
from kptiprof.analysis.render.prose.nodes import node_notes
from kptiprof.analysis.render.prose.phases import phase_notes
from kptiprof.analysis.render.prose.probes import probe_notes
from kptiprof.analysis.render.prose.tracing_cost import cost_notes
from kptiprof.analysis.results.comparison import Comparison, has_stacks, sampled_events
from kptiprof.analysis.runs.differences import changes_within
from kptiprof.analysis.runs.gaps import backends_of
from kptiprof.analysis.runs.sides import Side, identity
from kptiprof.analysis.runs.spans import RUN_UNIT, shared_unit
from kptiprof.analysis.runs.throughput import WALL_TIME, Throughput, timing_runs
from kptiprof.analysis.runs.trials import by_boot
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.stacks.frames import MERGED_FRAME
from kptiprof.analysis.stacks.pruning import LEAST_SHARE
from kptiprof.analysis.state import MECHANISMS
from kptiprof.analysis.state.fleet import changes_during_runs
from kptiprof.analysis.state.names import brief
from kptiprof.analysis.text import counted, listed
from kptiprof.tracer.recording.gaps import describe
from kptiprof.tracer.recording.manifest import SHARES, Capture, Run
from kptiprof.tracer.recording.nodes import node_set

_ESTIMATED_COUNTS = (
    "Syscall counts are estimates from 0.5% of the time, and rare calls may be missing."
)
_POLLED = (
    "Threads were polled once a slice: their times are the kernel's own totals, and where they "
    "waited is a sample."
)
_FEWEST_SAMPLES = 100
_CHANGED_WORK = 0.05


def side_notes(side: Side) -> list[str]:
    runs = [record.run for record in side.runs]
    return gap_notes(runs) + _run_notes(side) + describe_losses(runs)


def gap_notes(runs: Sequence[Run]) -> list[str]:
    backends = backends_of(runs)
    notes = []
    if len(backends) > 1:
        notes.append(
            f"The runs were traced by different back ends ({listed(backends)}), whose own costs "
            "differ. Buckets and paths may differ for that alone; record all with one --backend."
        )
    lacking: dict[str, set[str]] = defaultdict(set)
    for capture in (each for run in runs for each in run.captures if each.unmeasured):
        light = "--budget" if "syscalls" in capture.shed else "--light"
        lacking[light if capture.light else capture.backend].update(capture.unmeasured)
    notes += [f"Not measured by {name}: {describe(own)}." for name, own in lacking.items()]
    return notes


def _run_notes(side: Side) -> list[str]:
    notes = []
    if excluded := [record for record in side.runs if record.failure]:
        notes.append(
            f"{len(excluded)} of {counted(len(side.runs), 'run')} left out of the statistics. "
            f"{excluded[0].failure}"
        )
    if side.cold:
        notes.append(
            f"The first run of {counted(len(side.cold), 'recording')} is unlike the later ones, as "
            "with a cold cache, and is left out. --prepare can start every run alike."
        )
    notes += probe_notes(side.traced)
    notes += [_ESTIMATED_COUNTS] * any(record.pool.windows for record in side.traced)
    notes += [_POLLED] * any(each.polled for record in side.traced for each in record.run.captures)
    notes += [note for record in side.usable for each in record.results for note in each.warnings]
    notes += node_notes(side)
    during = [
        f"{name} on {brief(node_set(nodes))}" if nodes else name
        for recording in side.recordings
        for name, nodes in changes_during_runs(recording).items()
    ]
    if during:
        notes.append(f"The state changed during a run: {listed(list(dict.fromkeys(during)))}.")
    if side.duplicates:
        notes.append(f"Copies of one recording count once: {listed(side.duplicates)} left out.")
    if mixed := _mixed_states(side):
        notes.append(f"Its runs differ among themselves, in {listed(mixed)}.")
    if any(record.run.output_cut_bytes for record in side.usable if record.run.wall_s):
        notes.append("The middle of a very long output was not kept.")
    return list(dict.fromkeys(notes))


def _mixed_states(side: Side) -> list[str]:
    names = [change.title for change in changes_within(side)]
    return list(dict.fromkeys(names + ["their command"] * (len(side.commands) > 1)))


def merging_notes(merged: int) -> list[str]:
    return [
        f"{merged:,} stacks end in callees that each hold under {LEAST_SHARE:.2%} of the time, "
        f"shown together as {MERGED_FRAME}. Their callers' times are exact, and "
        "`flamegraph --format folded` keeps every stack."
    ] * bool(merged)


def profile_notes(own: Weights) -> list[str]:
    notes = [
        "An imported profile holds stacks alone. Not measured: wall time, throughput, waiting, "
        "syscall counts, faults, switches and function times."
    ]
    if not own.sees_kernel:
        notes.append("No frame is known to be the kernel's, so its part is unmeasured.")
    elif not own.sees_exit:
        notes.append(
            "These stacks have no addresses. If a timer took them, the cost of leaving the kernel "
            "shows in the user function that made the syscall. `perf script` prints addresses."
        )
    if own.sampling.unit == SHARES:
        notes.append(
            "This profile holds only shares, which say where time moved and not whether it grew. "
            "`perf report --stdio` prints the total above its table."
        )
    return notes + merging_notes(own.merged_stacks)


def merged_notes(accounts: list[WorkloadAccount]) -> list[str]:
    by_recording = {each.span.record.recording: each.merged_stacks for each in accounts}
    return merging_notes(sum(by_recording.values()))


def account_notes(accounts: list[WorkloadAccount]) -> list[str]:
    notes = merged_notes(accounts)
    if any(each.only_launchers for each in accounts):
        notes.append(
            "Only the launcher was traced: its ranks ran on other nodes, or under a daemon. Name "
            "their nodes with --clients."
        )
    has_workload = any(len(each.threads) for each in accounts)
    if has_workload and sum(each.samples for each in accounts) / len(accounts) < _FEWEST_SAMPLES:
        notes.append(
            f"Runs have fewer than {_FEWEST_SAMPLES} on-CPU samples each, so the split of CPU time "
            "is rough. Run for longer, or raise --frequency."
        )
    return notes


def ledger_obstacle(base: Side, new: Side) -> str | None:
    """Why the two sides' stacks cannot be compared."""
    for side in (base, new):
        if not side.traced:
            return f"{side.name} has no usable traced run, so there is no ledger."
        if not has_stacks(side):
            return f"{side.name} has a run with no samples, so there is no ledger."
    events = sampled_events(base, new)
    if len(events) > 1:
        cure = "the same privilege" if ":u" in "".join(events) else "--without cycles"
        return (
            f"The runs were sampled on different events ({listed(events)}), which put the "
            f"same cost in different places, so there is no ledger. Record with {cure}."
        )
    return None


def comparison_notes(comparison: Comparison) -> list[str]:
    base, new, throughput = comparison.base, comparison.new, comparison.throughput
    notes = clock_notes(base, new)
    notes += filter(None, [ledger_obstacle(base, new)])
    notes += gap_notes([record.run for record in base.traced + new.traced])
    notes += _sample_size_notes(base, new, throughput, bool(comparison.verdict.more_runs))
    notes += _method_notes(base, new)
    if unmatched := comparison.unmatched:
        notes.append(f"Only one side has {listed(unmatched)}.")
    if matrix := comparison.phases[0].matrix if comparison.phases else None:
        notes += account_notes(matrix.everyone)
        if unseen := listed(unmeasured_thunks(base, new)):
            notes.append(f"{unseen} thunks are unmeasured: samples show their time in the callers.")
        if moved := listed([phase.name for phase in comparison.phases if phase.only_moved]):
            notes.append(
                f"The ledger does not close for {moved}: some call paths grew by far more than was "
                "lost, and others shrank to match, so none is called a finding. Sampling in step "
                "with a loop does that, and so do functions that a new kernel has renamed."
            )
        notes += _unit_notes(base, new, throughput) + time_limit_notes(matrix)
    before, after = _run_notes(base), _run_notes(new)
    for side, own, other in ((base, before, after), (new, after, before)):
        notes += [f"{'Both sides' if note in other else side.name}: {note}" for note in own]
    changes = [abs(row.loss_pct) for row in comparison.figures if row.significant]
    changes = changes or [abs(each.cost_pct) for each in comparison.verdict.findings]
    notes += cost_notes(comparison.tracing_costs, max(changes, default=None))
    notes += describe_losses(record.run for record in base.runs + new.runs)
    return list(dict.fromkeys(notes + phase_notes(comparison.splits)))


def _method_notes(base: Side, new: Side) -> list[str]:
    notes = []
    if {identity(each) for each in base.recordings} & {identity(each) for each in new.recordings}:
        notes.append("The sides share a recording, which hides any difference between them.")
    settings: dict[str, Callable[[Capture], object]] = {
        "--light": lambda capture: capture.light,
        "sampling frequency": lambda capture: capture.frequency_hz,
        "function probes": lambda capture: sum(bool(each.mechanism) for each in capture.points),
        "fallbacks": lambda capture: frozenset(capture.fallbacks),
    }
    captures = [
        [record.capture for record in side.traced if record.capture] for side in (base, new)
    ]
    differing = [
        name for name, of in settings.items() if {*map(of, captures[0])} != {*map(of, captures[1])}
    ]
    if differing and all(captures):
        notes.append(
            f"The sides were traced differently, in {listed(differing)}. What is left of the "
            "probes' cost then differs too, and shows in `unexplained`."
        )
    return notes


def time_limit_notes(matrix: Matrix) -> list[str]:
    """`matrix` is that of the whole run."""
    work, wall = (matrix.compare(of) for of in (lambda a: a.span.work, lambda a: a.span.wall_ns))
    change = abs(work.extra / work.base)
    if change < _CHANGED_WORK or abs(wall.extra / wall.base) > change / 4:
        return []
    fixed = matrix.compare(
        lambda a: sum(ns for (_, path), ns in a.entries.items() if frames.UNSTAFFED_FRAME in path)
    )
    if abs(fixed.extra) < _CHANGED_WORK * abs(matrix.compare(lambda a: a.total_ns).extra):
        return []
    return [
        "The runs were time-limited. In the whole run's ledger, fixed costs such as start-up are "
        "spread over the work done, and so seem to change; a phase's ledger leaves them out."
    ]


def _sample_size_notes(
    base: Side, new: Side, throughput: list[Throughput], is_advised: bool
) -> list[str]:
    notes = []
    runs = timing_runs(base, new)
    if min(map(len, runs)) < 2:
        notes.append("One run on a side gives no intervals. Record with --repeat 5 for them.")
    if throughput and any(record.run.traced for side in runs for record in side):
        notes.append(
            "Without plain runs on both sides, throughput includes the probes' cost and nothing "
            "checks the ledger. --repeat makes plain runs."
        )
    boots = {record.boot for side in runs for record in side}
    if min(map(len, runs)) > 1 and len(boots) > 1 and not by_boot(*runs):
        notes.append("A side has only one boot, so variation from boot to boot is unmeasured.")
    figures = [row for row in throughput if row.headline]
    if not is_advised and (unclear := [row for row in figures if row.runs_needed]):
        row = max(unclear, key=lambda row: abs(row.loss_pct))
        notes.append(f"About {row.runs_needed} {row.trial}s a side would settle {row.name}.")
    if odd := [row.name for row in figures if row.base_outliers or row.new_outliers]:
        notes.append(
            f"Some runs are outliers in {listed(odd)}; they stay in the means. Other load or a "
            "cold cache can do that: see --prepare."
        )
    return notes


def unmeasured_thunks(base: Side, new: Side) -> list[str]:
    """The names of the running mechanisms whose thunks never show in samples."""
    active = {key for side in (base, new) if side.state for key in side.state.active}
    return [
        MECHANISMS[key].name
        for key in sorted(active)
        if not MECHANISMS[key].sampled and frames.THUNKS in MECHANISMS[key].buckets
    ]


def _unit_notes(base: Side, new: Side, throughput: list[Throughput]) -> list[str]:
    if shared_unit(base.usable + new.usable) != RUN_UNIT:
        return []
    wall = next((row for row in throughput if row.name == WALL_TIME), None)
    others = [row for row in throughput if row.headline and row is not wall and row.significant]
    if wall and others and abs(wall.loss_pct) < max(abs(row.loss_pct) for row in others) / 4:
        return [
            "The figures moved but the wall time hardly did, as when a run is time-limited. The "
            "ledger is per run; give the work done with --metric NAME:work=REGEX."
        ]
    return []
